"""The Sequence page."""

from cpviz.dashboard.pages.sequence import show_sequence
from cpviz.dashboard.shell import page

with page("sequence", without=["alpha"]) as choices:
    show_sequence(choices)
