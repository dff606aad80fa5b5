"""Risk–coverage curves. They describe the model's ranking, and need no calibration."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from cpviz.conformal.grid import LEVELS, LOOSEST
from cpviz.conformal.rules.entropy import Entropy
from cpviz.conformal.rules.rule import Rule
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.choices import Task


@dataclass(frozen=True)
class RiskCurve:
    """For pixels, the error among those kept against the share kept, as entropy is admitted.

    For boxes, the share of false ones against the share of objects covered, as scores fall.
    """

    x_name: str
    x: Tensor
    risk: Tensor

    @property
    def aurc(self) -> float:
        """The area under the curve. What can never be covered counts as risk 1."""
        widths = self.x.diff(prepend=self.x.new_zeros(1))
        return float((widths * self.risk).sum() + 1 - widths.sum())


def risk_curve(rule: Rule, summaries: Iterable[Summary]) -> RiskCurve:
    x_name = "coverage" if rule.task is Task.DETECTION else "kept"
    if x_name == "kept":
        rule = Entropy(rule.task, rule.classes, ["static"] * len(rule.classes))
    top, bottom = torch.stack([_sums(rule, x_name, each) for each in summaries]).sum(0).cpu()
    x, risk = top / bottom
    defined = risk.isfinite() & x.isfinite()
    return RiskCurve(x_name, x[defined], risk[defined])


def _sums(rule: Rule, x_name: str, summary: Summary) -> Tensor:
    """(2, 2, levels) the numerators and then the denominators of x and of the risk."""
    levels = torch.arange(LEVELS, device=summary.device)[:, None].repeat(1, len(rule.constraints))
    levels[:, [not each.follows_shift for each in rule.constraints]] = LOOSEST
    metrics = rule.meter(summary)(levels[:, None].expand(-1, summary.frames, -1)).metrics
    return torch.stack([torch.stack(metrics[name]).sum(-1) for name in (x_name, "risk")], 1)
