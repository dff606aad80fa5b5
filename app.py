"""The Inspect page, and the dashboard's entry point."""

from cpviz.ui.messages import caption
from cpviz.ui.shell import page

with page("inspect") as choices:
    caption(choices.entry.name)
