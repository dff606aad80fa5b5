"""The Inspect page, and the dashboard's entry point."""

from cpviz.dashboard.pages.inspect import show_inspect
from cpviz.dashboard.shell import page

with page("inspect", without=["alpha"]) as choices:
    show_inspect(choices)
