"""Seeded fog, rain, snow and night, drawn from the picture alone."""

from cpviz.weather.conditions import KINDS, SEVERITIES, Weather
from cpviz.weather.effects import RENDERER_VERSION, apply_weather

__all__ = ["KINDS", "RENDERER_VERSION", "SEVERITIES", "Weather", "apply_weather"]
