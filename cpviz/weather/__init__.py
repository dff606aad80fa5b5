"""Seeded fog, rain, snow, night, drawings and sensor noise, made from the picture alone."""

from cpviz.weather.conditions import BANK, KINDS, SEVERITIES, Weather
from cpviz.weather.effects import RENDERER_VERSION, apply_weather

__all__ = ["BANK", "KINDS", "RENDERER_VERSION", "SEVERITIES", "Weather", "apply_weather"]
