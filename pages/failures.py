"""The Failures page."""

from cpviz.dashboard.pages.failures import show_failures
from cpviz.dashboard.shell import page

with page("failures") as choices:
    show_failures(choices)
