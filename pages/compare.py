"""The Compare page."""

from cpviz.dashboard.pages.compare import show_compare
from cpviz.dashboard.shell import page

with page("compare") as choices:
    show_compare(choices)
