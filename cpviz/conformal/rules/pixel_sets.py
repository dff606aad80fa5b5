"""Prediction sets: the top class, and every class that is within its threshold."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cpviz.conformal.grid import probability_cutoff, probability_level
from cpviz.conformal.metrics import percent
from cpviz.conformal.rules.pixel_rule import (
    PixelDecision,
    PixelRule,
    abstention,
    counts_by_region,
    regions_of,
)
from cpviz.conformal.rules.rule import Losses, Measured, Meter
from cpviz.conformal.shift.difficulty import Looks, image_difficulty, pixel_fading, pixel_hesitation
from cpviz.conformal.summaries.probe import SetProbe
from cpviz.conformal.summaries.scores import Score, class_levels, raps_cutoff, top_class
from cpviz.conformal.summaries.summary import Summary, at_levels, beyond
from cpviz.core.choices import Task


class Sets(PixelRule):
    name, title, cost = "sets", "Prediction sets", "set_size"
    guards_groups = True
    score = Score.LAC

    def aim(self, alpha: float) -> str:
        most = self._share_of_items(percent(1 - alpha))
        return f"on average the true class is in the set for at least {most}"

    def cutoffs(self, levels: Tensor) -> Tensor | None:
        if self.score is not Score.LAC:
            return None
        return probability_cutoff(levels)[..., self.constraint_of_class]

    def decide(self, probabilities: Tensor, levels: Tensor) -> PixelDecision:
        if (cutoffs := self.cutoffs(levels)) is not None:
            sets = probabilities >= cutoffs[..., None, None]
        else:
            entry = class_levels(probabilities.movedim(-3, -1), self.score).movedim(-1, -3)
            sets = entry <= levels[..., self.constraint_of_class, None, None]
        *leading, classes, height, width = probabilities.shape
        top = top_class(probabilities.reshape(-1, classes, height * width))
        top = top.reshape(*leading, 1, height, width)
        others = sets.scatter_(-3, top, False).view(torch.uint8).amax(-3).bool()
        return PixelDecision(top.squeeze(-3), sets.scatter_(-3, top, True), others)

    def abstention_bits(self, probabilities: Tensor, levels: Tensor) -> NDArray[np.int64]:
        if (cutoffs := self.cutoffs(levels)) is None:
            return super().abstention_bits(probabilities, levels)
        rivals = probabilities.scatter(0, top_class(probabilities[None]), -1.0)
        bit, bits = 1 << np.arange(len(levels)), np.zeros(rivals.shape[1], np.int64)
        for constraint in self.constraint_of_class.unique():
            members = self.constraint_of_class == constraint
            strongest, own = rivals[members].amax(0).numpy(), cutoffs[:, members][:, 0].numpy()
            # Most classes are far from their cutoffs on most of the picture.
            near = np.flatnonzero(strongest >= own.min())
            steps = np.unique(own)
            bits_by_step = (own <= steps[:, None]) @ bit
            bits[near] |= bits_by_step[np.searchsorted(steps, strongest[near], "right") - 1]
        return bits

    def probe_abstained(self, summary: Summary, levels: Tensor) -> Tensor:
        by_class = levels[:, self.constraint_of_class].short()[summary.frame_of("probe")]
        return (summary[f"probe.{self.score}"] <= by_class).sum(1) > 1

    def losses(self, summary: Summary) -> Losses:
        counts = self._counts(summary, self.score, self.constraint_of_class, len(self.constraints))
        return Losses(beyond(self._nested(counts)), self._totals(summary))

    def meter(self, summary: Summary) -> Meter:
        constraint, regions = self.constraint_of_class.to(summary.device), regions_of(summary)
        missed = beyond(counts_by_region(summary, self.score, regions))
        used, column_of_class = constraint.unique(return_inverse=True)
        probe = SetProbe(summary, self.score, column_of_class, len(used))

        def measure(levels: Tensor) -> Measured:
            own = levels[:, regions.frame, constraint[regions.of_class]]
            size, *shares = probe.measure(levels[..., used])
            costs = {"set_size": size} | abstention(*shares)
            covered = regions.total - at_levels(missed, own)
            return self._measured(summary.frames, regions, covered, costs)

        return measure

    def difficulty(self, summary: Summary, looks: Looks) -> Tensor:
        if self.task is Task.CLASSIFICATION and self.tuning.images_judged_by_edges:
            return image_difficulty(summary, looks)[:, None]
        # A frame's mean entropy is that of its static pixels, and says little about road users.
        static: list[bool] = []
        for each in self.constraints:
            moves = not each.is_class and each.name == "dynamic"
            static.append(each.within is None or (static[each.within] and not moves))
        follows_entropy = torch.tensor(static, device=summary.device)
        return pixel_fading(looks)[:, None] + pixel_hesitation(summary)[:, None] * follows_entropy


class ClassSets(Sets):
    name, title = "class-sets", "Sets for each class"
    tasks = (Task.SEGMENTATION,)
    guards_classes = True


class Aps(Sets):
    name, title = "aps", "APS"
    tasks = (Task.CLASSIFICATION,)
    score = Score.APS


class Raps(Aps):
    name, title = "raps", "RAPS"
    score = Score.RAPS
    thresholds_probability = False

    def threshold(self, level: Tensor) -> float:
        return raps_cutoff(int(level), len(self.classes))


class Naive(Aps):
    """Classes until their mass reaches 1 − α, which trusts the model and calibrates nothing."""

    name, title = "naive", "Naive"
    published = True
    guards_groups = False

    def published_levels(self, losses: Losses, alphas: Tensor) -> Tensor:
        return probability_level(alphas.float()).to(losses.counts.device)
