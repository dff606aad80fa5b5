"""The Risk–coverage page."""

from cpviz.dashboard.pages.risk import show_risk_coverage
from cpviz.dashboard.shell import page

with page("risk_coverage") as choices:
    show_risk_coverage(choices)
