"""The Data page."""

from cpviz.dashboard.pages.data import show_data
from cpviz.dashboard.shell import page

with page("data", without=["task", "weather", "mode", "alpha"]) as choices:
    show_data(choices)
