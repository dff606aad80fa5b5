"""The Inspect page, and the dashboard's entry point."""

from cpviz.ui.inspect_page import show_inspect
from cpviz.ui.shell import page

with page("inspect", without=["alpha"]) as choices:
    show_inspect(choices)
