"""Risk–coverage curves. They describe the model's ranking, and need no calibration."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cpviz.conformal.box_rules import BoxSets
from cpviz.conformal.grid import LEVELS
from cpviz.conformal.pixel_rules import Entropy
from cpviz.conformal.rule import Rule
from cpviz.conformal.summary import Summary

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


def risk_curve(rule: Rule, summary: Summary) -> RiskCurve:
    ranking: Rule
    if isinstance(rule, BoxSets):
        ranking, x_name = (rule if len(rule.constraints) == 1 else BoxSets()), "coverage"
    else:
        ranking, x_name = Entropy([""] * summary.classes, [False] * summary.classes), "kept"
    measure = ranking.meter(summary)
    frames = torch.arange(summary.frames, device=summary.device)
    points = []
    for levels in torch.arange(LEVELS, device=summary.device).split(_LEVELS_AT_ONCE):
        figures = measure(frames, levels[:, None, None].expand(-1, summary.frames, 1))
        pairs = (figures[x_name], figures["risk"])
        points.append(torch.stack([top.sum(1) / bottom.sum(1) for top, bottom in pairs]))
    x, risk = torch.cat(points, 1).cpu()
    defined = risk.isfinite() & x.isfinite()
    return RiskCurve(x_name, x[defined], risk[defined])
