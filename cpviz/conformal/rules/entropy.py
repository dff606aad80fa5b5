"""Rules that keep the top class of pixels with low entropy, and abstain on the rest."""

from abc import abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cpviz.conformal.grid import LEVELS, LOOSEST, entropy_cutoff, entropy_level
from cpviz.conformal.metrics import Ratio, percent
from cpviz.conformal.rules.pixel_rule import (
    PixelDecision,
    PixelRule,
    abstention,
    counts_by_region,
    regions_of,
)
from cpviz.conformal.rules.rule import Losses, Measured, Meter
from cpviz.conformal.shift.difficulty import Looks, pixel_fading
from cpviz.conformal.summaries.probe import probe_weights
from cpviz.conformal.summaries.scores import pixel_entropy, top_class
from cpviz.conformal.summaries.summary import Summary, at_levels, beyond, histogram


class _EntropyRule(PixelRule):
    cost = "abstained"
    thresholds_probability = False
    abstention_covers: bool
    """Whether an abstained pixel stands for every class or for none."""

    @abstractmethod
    def entropy_threshold(self, levels: Tensor) -> Tensor:
        """The loosest entropy level that is kept."""

    def decide(self, probabilities: Tensor, levels: Tensor) -> PixelDecision:
        *leading, classes, height, width = probabilities.shape
        flat, shape = probabilities.reshape(-1, classes, height * width), (*leading, height, width)
        top, entropy = top_class(flat).reshape(shape), pixel_entropy(flat).reshape(shape)
        abstained = entropy_level(entropy, classes) > self.entropy_threshold(levels)[..., None]
        sets = torch.zeros_like(probabilities, dtype=torch.bool)
        sets.scatter_(-3, top.unsqueeze(-3), True)
        sets.masked_fill_(abstained.unsqueeze(-3), self.abstention_covers)
        return PixelDecision(top, sets, abstained)

    def abstention_bits(self, probabilities: Tensor, levels: Tensor) -> NDArray[np.int64]:
        abstains = (torch.arange(LEVELS) > self.entropy_threshold(levels)).numpy()
        level = entropy_level(pixel_entropy(probabilities[None])[0], len(probabilities))
        return ((1 << np.arange(len(levels))) @ abstains).take(level.numpy())

    def probe_abstained(self, summary: Summary, levels: Tensor) -> Tensor:
        threshold = self.entropy_threshold(levels)[summary.frame_of("probe"), 0]
        return summary["probe.entropy"] > threshold

    def threshold(self, level: Tensor) -> float:
        return float(entropy_cutoff(self.entropy_threshold(level), len(self.classes)))

    def meter(self, summary: Summary) -> Meter:
        frames, regions = summary.frames, regions_of(summary)
        right, wrong = (
            counts_by_region(summary, table, regions).cumsum(-1) for table in ("right", "wrong")
        )
        index = (summary.frame_of("probe"), summary["probe.entropy"])
        probed = histogram((frames, LEVELS), index, probe_weights(summary)).cumsum(-1)

        def measure(levels: Tensor) -> Measured:
            threshold = self.entropy_threshold(levels)[..., 0]
            own = threshold[:, regions.frame]
            kept_right, kept_wrong = at_levels(right, own), at_levels(wrong, own)
            metrics = self._by_group("kept", frames, regions, kept_right + kept_wrong)
            share, labelled = metrics["kept"]
            of_all = at_levels(probed, threshold).clamp(max=1)
            kept, judged = map(Ratio.of_frames, (of_all, share.where(labelled > 0, of_all)))
            silent = self._by_group("silent", frames, regions, kept_wrong)["silent"]
            covered = regions.total - kept_wrong if self.abstention_covers else kept_right
            metrics |= abstention(kept, judged, silent)
            return self._measured(frames, regions, covered, metrics)

        return measure

    def difficulty(self, summary: Summary, looks: Looks) -> Tensor:
        # A threshold on entropy already answers hesitation.
        return pixel_fading(looks)[:, None]

    def _pooled(self, summary: Summary, table: str) -> Tensor:
        return self._counts(summary, table, self.constraint_of_class, 1)


class Abstain(_EntropyRule):
    """Calibrated so that at most α of the pixels are kept and wrong."""

    name, title = "abstain", "Abstain"
    goal = "give a wrong class to at most {few} {items}"
    abstention_covers = True

    def aim(self, alpha: float) -> str:
        return f"on average at most {self._share_of_items(percent(alpha))} are kept and wrong"

    def entropy_threshold(self, levels: Tensor) -> Tensor:
        # Keeping fewer pixels is the safe side here, so the grid runs backwards.
        return LOOSEST - levels

    def losses(self, summary: Summary) -> Losses:
        return Losses(self._pooled(summary, "wrong").cumsum(-1).flip(-1), self._totals(summary))


class Entropy(_EntropyRule):
    """Liu and Mohanty's equations 1 and 3: keep the 1 − α least uncertain pixels."""

    name, title = "entropy", "Entropy (paper)"
    goal = "keep a class, right or wrong, for about {most} {items}"
    published = True
    target = "kept_labelled"
    abstention_covers = False

    def aim(self, alpha: float) -> str:
        most = self._share_of_items(percent(1 - alpha))
        return f"about {most} keep their class, be it right or wrong"

    def entropy_threshold(self, levels: Tensor) -> Tensor:
        return levels

    def losses(self, summary: Summary) -> Losses:
        counts = self._pooled(summary, "right") + self._pooled(summary, "wrong")
        return Losses(beyond(counts), counts.sum(-1))
