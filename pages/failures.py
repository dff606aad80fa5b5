"""The Failures page."""

from cpviz.ui.failures_page import show_failures
from cpviz.ui.shell import page

with page("failures") as choices:
    show_failures(choices)
