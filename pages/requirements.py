"""The Requirements page."""

from cpviz.dashboard.pages.requirements import show_requirements
from cpviz.dashboard.shell import page

with page("requirements", without=["weather", "alpha"]) as choices:
    show_requirements(choices)
