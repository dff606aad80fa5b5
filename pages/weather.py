"""The Weather page."""

from cpviz.ui.shell import page
from cpviz.ui.weather_page import show_weather

with page("weather", without=["weather"]) as choices:
    show_weather(choices)
