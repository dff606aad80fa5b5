"""Risk–coverage curves. They describe the model's ranking, and need no calibration."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from cpviz.conformal.grid import LEVELS, LOOSEST
from cpviz.conformal.metrics import Ratio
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

    @staticmethod
    def of_sums(x_name: str, sums: Tensor) -> "RiskCurve":
        """From `curve_terms`, summed over frames."""
        top, bottom = sums.cpu()
        x, risk = top / bottom
        defined = risk.isfinite() & x.isfinite()
        return RiskCurve(x_name, x[defined], risk[defined])


def risk_curve(rule: Rule, summaries: Iterable[Summary]) -> RiskCurve:
    sums = [curve_terms(rule.task, curve_metrics(rule, each)).sum(-1) for each in summaries]
    return RiskCurve.of_sums(x_name_of(rule.task), torch.stack(sums).sum(0))


def x_name_of(task: Task) -> str:
    return "coverage" if task is Task.DETECTION else "kept_labelled"


def curve_metrics(rule: Rule, summary: Summary) -> dict[str, Ratio]:
    """Each is (levels, frames), as one threshold is loosened for all classes."""
    if rule.task is not Task.DETECTION:
        rule = Entropy(rule.task, rule.classes, ["static"] * len(rule.classes))
    levels = torch.arange(LEVELS, device=summary.device)[:, None].repeat(1, len(rule.constraints))
    levels[:, [not each.follows_shift for each in rule.constraints]] = LOOSEST
    return rule.meter(summary)(levels[:, None].expand(-1, summary.frames, -1)).metrics


def curve_terms(task: Task, metrics: dict[str, Ratio]) -> Tensor:
    """(2, 2, levels, frames) the numerators and then the denominators of x and of the risk."""
    return torch.stack([torch.stack(metrics[name]) for name in (x_name_of(task), "risk")], 1)
