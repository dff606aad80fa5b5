"""The Sequence page."""

from cpviz.ui.sequence_page import show_sequence
from cpviz.ui.shell import page

with page("sequence", without=["alpha"]) as choices:
    show_sequence(choices)
