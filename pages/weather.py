"""The Weather page."""

from cpviz.dashboard.pages.weather import show_weather
from cpviz.dashboard.shell import page

with page("weather", without=["weather"]) as choices:
    show_weather(choices)
