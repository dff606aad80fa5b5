"""Rules for pixels: prediction sets, and abstention on entropy."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cpviz.conformal.grid import (
    LEVELS,
    entropy_cutoff,
    entropy_level,
    probability_cutoff,
    probability_level,
)
from cpviz.conformal.rules.rule import OVERALL, Constraint, Losses, Meter, Ratio, Rule, at_levels
from cpviz.conformal.shift.difficulty import pixel_fading, pixel_hesitation
from cpviz.conformal.summaries.pixels import read_tally
from cpviz.conformal.summaries.probe import SetProbe, probe_weights
from cpviz.conformal.summaries.scores import (
    Score,
    class_levels,
    raps_cutoff,
    top_and_entropy,
    top_class,
)
from cpviz.conformal.summaries.summary import Summary, beyond, histogram

GROUPS = ("static", "dynamic")
_DYNAMIC = 2
"""Its place among the constraints of `Sets`."""


@dataclass(frozen=True)
class PixelDecision:
    top: Tensor
    """(..., h, w) the likeliest class."""
    sets: Tensor
    """(..., classes, h, w) whether each class is in the pixel's output."""
    abstained: Tensor
    """(..., h, w) pixels that get no single class."""


class PixelRule(Rule):
    def __init__(self, classes: Sequence[str], dynamic: Sequence[bool]) -> None:
        self.classes = tuple(classes)
        self.group_of_class = torch.tensor(dynamic).long()
        self.groups = GROUPS if len(set(dynamic)) == 2 else ()

    @abstractmethod
    def decide(self, probabilities: Tensor, levels: Tensor) -> PixelDecision:
        """Apply (..., constraints) levels to (..., classes, h, w) probabilities."""

    @abstractmethod
    def probe_abstained(self, summary: Summary, levels: Tensor) -> Tensor:
        """Whether each probe pixel gets no single class at (frames, constraints) levels."""

    def _counts(self, summary: Summary, table: str, column_of_class: Tensor, width: int) -> Tensor:
        """(frames, width, levels) pixels of a table, with classes merged into columns."""
        tally = read_tally(summary, table)
        column = column_of_class.to(summary.device)[tally.true_class]
        index = (tally.frame, column, tally.value)
        return histogram((summary.frames, width, LEVELS), index, tally.pixels)

    def _labelled(self, summary: Summary, column_of_class: Tensor, width: int) -> Tensor:
        """(frames, width) labelled pixels, with classes merged into columns."""
        columns = column_of_class.to(summary.device)
        right, wrong = (
            histogram((summary.frames, width), (rows.frame, columns[rows.true_class]), rows.pixels)
            for rows in (read_tally(summary, "right"), read_tally(summary, "wrong"))
        )
        return right + wrong

    def _by_class(self, summary: Summary, table: str, levels: Tensor) -> Tensor:
        """(frames, classes) pixels of a table that lie beyond (frames, classes) levels."""
        tally = read_tally(summary, table)
        outside = tally.value > levels[tally.frame, tally.true_class]
        return histogram(levels.shape, (tally.frame, tally.true_class), tally.pixels * outside)

    def _class_totals(self, summary: Summary) -> Tensor:
        return self._labelled(summary, torch.arange(summary.classes), summary.classes)

    def _with_groups(self, name: str, count: Tensor, total: Tensor) -> dict[str, Ratio]:
        """A figure overall and per group, from (..., groups) counts."""
        figures = {name: Ratio.frame_mean(count.sum(-1), total.sum(-1))}
        for index, group in enumerate(self.groups):
            figures[f"{name}_{group}"] = Ratio.frame_mean(count[..., index], total[..., index])
        return figures


def _abstention(kept: Ratio, silent: Ratio) -> dict[str, Ratio]:
    risk = Ratio(silent.numerator, kept.numerator * silent.denominator)
    return {"kept": kept, "silent_errors": silent, "risk": risk}


class Sets(PixelRule):
    """The top class plus every class within its threshold: one a group, or one a class."""

    def __init__(
        self,
        classes: Sequence[str],
        dynamic: Sequence[bool],
        score: Score = Score.LAC,
        per_class: bool = False,
    ) -> None:
        super().__init__(classes, dynamic)
        self.score = score
        self.thresholds_probability = score is not Score.RAPS
        constraints = [Constraint(OVERALL), *(Constraint(name, 0) for name in self.groups)]
        self.constraint_of_class = (self.group_of_class + 1) * bool(self.groups)
        if per_class:
            groups = self.constraint_of_class.tolist()
            self.constraint_of_class = torch.arange(len(classes)) + len(constraints)
            constraints += [
                Constraint(name, group, optional=True)
                for name, group in zip(classes, groups, strict=True)
            ]
        self.constraints = tuple(constraints)

    def threshold(self, levels: Tensor) -> float:
        loosest = levels.amax(1, keepdim=True)
        if self.score is Score.RAPS:
            return raps_cutoff(int(loosest.cpu().median()), len(self.classes))
        return super().threshold(loosest)

    def cutoffs(self, levels: Tensor) -> Tensor:
        """(..., classes) the smallest probability at which each class enters a LAC set."""
        return probability_cutoff(levels)[..., self.constraint_of_class]

    def decide(self, probabilities: Tensor, levels: Tensor) -> PixelDecision:
        if self.score is Score.LAC:
            sets = probabilities >= self.cutoffs(levels)[..., None, None]
        else:
            entry = class_levels(probabilities.movedim(-3, -1), self.score).movedim(-1, -3)
            sets = entry <= levels[..., self.constraint_of_class, None, None]
        *leading, classes, height, width = probabilities.shape
        top = top_class(probabilities.reshape(-1, classes, height * width))
        top = top.reshape(*leading, 1, height, width)
        others = sets.scatter_(-3, top, False).view(torch.uint8).amax(-3).bool()
        return PixelDecision(top.squeeze(-3), sets.scatter_(-3, top, True), others)

    def probe_abstained(self, summary: Summary, levels: Tensor) -> Tensor:
        by_class = levels[:, self.constraint_of_class].short()[summary.frame_of("probe")]
        return (summary[f"probe.{self.score}"] <= by_class).sum(1) > 1

    def losses(self, summary: Summary) -> Losses:
        width = len(self.constraints)
        counts = self._counts(summary, self.score, self.constraint_of_class, width)
        totals = self._labelled(summary, self.constraint_of_class, width)
        for index in range(width - 1, 0, -1):
            parent = self.constraints[index].within
            counts[:, parent] += counts[:, index]
            totals[:, parent] += totals[:, index]
        return Losses(beyond(counts), totals)

    def meter(self, summary: Summary) -> Meter:
        used, column_of_class = self.constraint_of_class.to(summary.device).unique(
            return_inverse=True
        )
        missed = beyond(self._counts(summary, self.score, column_of_class, len(used)))
        group_of_column = torch.zeros(len(used), 2, device=summary.device)
        group_of_column[column_of_class, self.group_of_class.to(summary.device)] = 1
        labelled = self._labelled(summary, self.group_of_class, 2)
        probe = SetProbe(summary, self.score, column_of_class, len(used))

        def measure(frames: Tensor, levels: Tensor) -> dict[str, Ratio]:
            levels = levels[..., used]
            covered = labelled[frames] - at_levels(missed, frames, levels) @ group_of_column
            figures = self._with_groups("coverage", covered, labelled[frames])
            size, kept, silent = probe.measure(frames, levels)
            return figures | {"set_size": size} | _abstention(kept, silent)

        return measure

    def class_coverage(self, summary: Summary, levels: Tensor) -> Ratio:
        totals = self._class_totals(summary)
        missed = self._by_class(summary, self.score, levels[:, self.constraint_of_class])
        return Ratio.frame_mean(totals - missed, totals)

    def difficulty(self, summary: Summary, contrast: Tensor) -> Tensor:
        # A frame's mean entropy is that of its static pixels, and says little about road users.
        follows_entropy = torch.ones(len(self.constraints), device=summary.device)
        for index, constraint in enumerate(self.constraints):
            if self.groups and _DYNAMIC in (index, constraint.within):
                follows_entropy[index] = 0
        return (
            pixel_fading(contrast)[:, None] + pixel_hesitation(summary)[:, None] * follows_entropy
        )


class Naive(Sets):
    """Classes until their mass reaches 1 − α, which trusts the model and calibrates nothing."""

    guaranteed = False

    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__(classes, [False] * len(classes), Score.APS)

    def published_levels(self, losses: Losses, alphas: Tensor) -> Tensor:
        return probability_level(alphas.float()).to(losses.counts.device)


class _EntropyRule(PixelRule):
    """Keeps the top class of pixels with low entropy, and abstains on the rest."""

    thresholds_probability = False
    abstention_covers: bool
    """Whether an abstained pixel stands for every class or for none."""

    @abstractmethod
    def entropy_threshold(self, levels: Tensor) -> Tensor:
        """The loosest entropy level that is kept."""

    def decide(self, probabilities: Tensor, levels: Tensor) -> PixelDecision:
        *leading, classes, height, width = probabilities.shape
        top, entropy = (
            values.reshape(*leading, height, width)
            for values in top_and_entropy(probabilities.reshape(-1, classes, height * width))
        )
        abstained = entropy_level(entropy, classes) > self.entropy_threshold(levels)[..., None]
        sets = torch.zeros_like(probabilities, dtype=torch.bool)
        sets.scatter_(-3, top.unsqueeze(-3), True)
        sets.masked_fill_(abstained.unsqueeze(-3), self.abstention_covers)
        return PixelDecision(top, sets, abstained)

    def probe_abstained(self, summary: Summary, levels: Tensor) -> Tensor:
        threshold = self.entropy_threshold(levels)[summary.frame_of("probe"), 0]
        return summary["probe.entropy"] > threshold

    def threshold(self, levels: Tensor) -> float:
        level = self.entropy_threshold(levels[:, 0].cpu().median())
        return float(entropy_cutoff(level, len(self.classes)))

    def _covered(self, total: Tensor, kept_right: Tensor, kept_wrong: Tensor) -> Tensor:
        return total - kept_wrong if self.abstention_covers else kept_right

    def meter(self, summary: Summary) -> Meter:
        right, wrong = (
            self._counts(summary, table, self.group_of_class, 2).cumsum(-1)
            for table in ("right", "wrong")
        )
        index = (summary.frame_of("probe"), summary["probe.entropy"])
        probed = histogram((summary.frames, LEVELS), index, probe_weights(summary)).cumsum(-1)

        def measure(frames: Tensor, levels: Tensor) -> dict[str, Ratio]:
            threshold = self.entropy_threshold(levels)
            kept_right, kept_wrong = (at_levels(each, frames, threshold) for each in (right, wrong))
            total = right[frames, :, -1] + wrong[frames, :, -1]
            covered = self._covered(total, kept_right, kept_wrong)
            figures = self._with_groups("coverage", covered, total)
            figures |= self._with_groups("kept", kept_right + kept_wrong, total)
            share, labelled = figures["kept"]
            share = torch.where(labelled > 0, share, probed[frames, threshold[..., 0]])
            silent = Ratio.frame_mean(kept_wrong.sum(-1), total.sum(-1))
            return figures | _abstention(Ratio(share, torch.ones_like(share)), silent)

        return measure

    def class_coverage(self, summary: Summary, levels: Tensor) -> Ratio:
        threshold = self.entropy_threshold(levels).expand(-1, summary.classes)
        kept_right, kept_wrong = (
            self._by_class(summary, table, threshold * 0 - 1)
            - self._by_class(summary, table, threshold)
            for table in ("right", "wrong")
        )
        totals = self._class_totals(summary)
        return Ratio.frame_mean(self._covered(totals, kept_right, kept_wrong), totals)

    def difficulty(self, summary: Summary, contrast: Tensor) -> Tensor:
        # A threshold on entropy already answers hesitation.
        return pixel_fading(contrast)[:, None]

    def _pooled(self, summary: Summary, table: str) -> Tensor:
        return self._counts(summary, table, self.group_of_class * 0, 1)


class Entropy(_EntropyRule):
    """Liu and Mohanty's equations 1 and 3: keep the 1 − α least uncertain pixels."""

    guaranteed = False
    abstention_covers = False

    def entropy_threshold(self, levels: Tensor) -> Tensor:
        return levels

    def losses(self, summary: Summary) -> Losses:
        counts = self._pooled(summary, "right") + self._pooled(summary, "wrong")
        return Losses(beyond(counts), counts.sum(-1))


class Abstain(_EntropyRule):
    """The same score, calibrated so that at most α of the pixels are kept and wrong."""

    abstention_covers = True

    def entropy_threshold(self, levels: Tensor) -> Tensor:
        # Keeping fewer pixels is the safe side here, so the grid runs backwards.
        return LEVELS - 1 - levels

    def losses(self, summary: Summary) -> Losses:
        kept_wrong = self._pooled(summary, "wrong").cumsum(-1).flip(-1)
        return Losses(kept_wrong, self._labelled(summary, self.group_of_class * 0, 1))
