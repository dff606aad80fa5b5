"""The Tour page."""

from cpviz.dashboard.pages.tour import show_tour
from cpviz.dashboard.shell import page

with page("tour", without=["weather", "alpha"]) as choices:
    show_tour(choices)
