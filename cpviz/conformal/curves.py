"""Risk–coverage curves. They describe the model's ranking, and need no calibration."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from cpviz.conformal.grid import LEVELS
from cpviz.conformal.rules.box_sets import BoxSets
from cpviz.conformal.rules.pixel_sets import Entropy
from cpviz.conformal.rules.rule import Rule
from cpviz.conformal.summaries.summary import Summary

_LEVELS_AT_ONCE = 64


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
    x_name = "coverage" if isinstance(rule, BoxSets) else "kept"
    top, bottom = torch.stack([_sums(rule, x_name, each) for each in summaries]).sum(0).cpu()
    x, risk = top / bottom
    defined = risk.isfinite() & x.isfinite()
    return RiskCurve(x_name, x[defined], risk[defined])


def _sums(rule: Rule, x_name: str, summary: Summary) -> Tensor:
    """(2, 2, levels) the numerators and then the denominators of x and of the risk."""
    ranking: Rule
    if isinstance(rule, BoxSets):
        ranking = rule if len(rule.constraints) == 1 else BoxSets()
    else:
        ranking = Entropy([""] * summary.classes, [False] * summary.classes)
    measure = ranking.meter(summary)
    frames = torch.arange(summary.frames, device=summary.device)
    points = []
    for levels in torch.arange(LEVELS, device=summary.device).split(_LEVELS_AT_ONCE):
        figures = measure(frames, levels[:, None, None].expand(-1, summary.frames, 1))
        points.append(torch.stack([torch.stack(figures[name]) for name in (x_name, "risk")], 1))
    return torch.cat(points, 2).sum(-1)
