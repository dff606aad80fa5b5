"""Adaptive conformal inference (Gibbs and Candès, 2021) along a labelled sequence."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cpviz.conformal.rules.rule import Losses
from cpviz.conformal.shift.methods import Signals
from cpviz.conformal.thresholds import Thresholds

STEP = 0.1


class OnlineThreshold:
    """Thresholds that each use the labels of earlier frames only.

    After every frame the working α moves by STEP × (α − loss). Over T frames the mean loss is
    then at most α + (α + STEP)/(STEP × T), whatever the weather does, provided that the loosest
    threshold loses nothing.
    """

    def __init__(self, thresholds: Thresholds, alphas: Sequence[float]) -> None:
        """`thresholds` are those of one split."""
        self._thresholds = thresholds
        self._shares = torch.tensor([each.alpha_share for each in thresholds.rule.constraints])
        target = torch.tensor(alphas, dtype=torch.float64)
        self._working = self._target = target[:, None].expand(-1, len(self._shares))

    def follow(self, losses: Losses, signals: Signals) -> Tensor:
        """(alphas, frames, constraints) levels for the next frames of the sequence."""
        history = []
        for frame, (counts, totals) in enumerate(zip(*losses, strict=True)):
            own = signals[frame : frame + 1]
            history.append(self._thresholds.steered_levels(self._working, self._target, own)[0])
            loss = (counts.gather(1, history[-1][:, 0].T).T / totals.clamp(min=1)).cpu()
            change = STEP * (self._target - loss / self._shares) * (totals > 0).cpu()
            # An easy stretch must not bank credit that a later storm could spend.
            self._working = torch.minimum(self._working + change, 2 * self._target)
        return torch.cat(history, 1)
