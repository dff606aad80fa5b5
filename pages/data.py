"""The Data page."""

from cpviz.ui.data_page import show_data
from cpviz.ui.shell import page

with page("data", without=["task", "weather", "mode", "alpha"]) as choices:
    show_data(choices)
