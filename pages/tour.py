"""The Tour page."""

from cpviz.ui.shell import page
from cpviz.ui.tour_page import show_tour

with page("tour", without=["task", "weather", "alpha"]) as choices:
    show_tour(choices)
