"""The Risk–coverage page."""

from cpviz.ui.risk_page import show_risk_coverage
from cpviz.ui.shell import page

with page("risk_coverage") as choices:
    show_risk_coverage(choices)
