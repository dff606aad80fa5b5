"""What all rules for pixels share. A classified image is a frame of one pixel."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cpviz.conformal.grid import LEVELS
from cpviz.conformal.metrics import Ratio
from cpviz.conformal.rules.rule import Regions, Rule
from cpviz.conformal.summaries.pixels import read_tally
from cpviz.conformal.summaries.summary import Summary, histogram
from cpviz.core.choices import Task
from cpviz.core.predictions import bands
from cpviz.core.spilling import empty_maps, let_go


@dataclass(frozen=True)
class PixelDecision:
    top: Tensor
    """(..., h, w) the likeliest class."""
    sets: Tensor
    """(..., classes, h, w) whether each class is in the pixel's output."""
    abstained: Tensor
    """(..., h, w) pixels that get no single class."""


class PixelRule(Rule):
    tasks: tuple[Task, ...] = (Task.SEGMENTATION, Task.CLASSIFICATION)
    goal = "include the right class for at least {most} {items}"

    @abstractmethod
    def decide(self, probabilities: Tensor, levels: Tensor) -> PixelDecision:
        """Apply (..., constraints) levels to (..., classes, h, w) probabilities."""

    @abstractmethod
    def probe_abstained(self, summary: Summary, levels: Tensor) -> Tensor:
        """Whether each probe pixel gets no single class at (frames, constraints) levels."""

    def decide_at(self, maps: Tensor, size_hw: tuple[int, ...], levels: Tensor) -> PixelDecision:
        """As `decide`, for one frame's probabilities enlarged to its size."""
        whole = PixelDecision(
            maps.new_empty(size_hw, dtype=torch.long),
            empty_maps(len(maps), *size_hw, dtype=torch.bool, device=maps.device),
            maps.new_empty(size_hw, dtype=torch.bool),
        )
        for rows, band in bands(maps, size_hw):
            for name, part in vars(self.decide(band, levels)).items():
                getattr(whole, name)[..., rows, :] = part
            let_go(whole.sets)
        return whole

    def abstention_bits(self, probabilities: Tensor, levels: Tensor) -> NDArray[np.int64]:
        """For the viewer: bit i says whether a pixel abstains at row i of up to 63 rows of levels.

        `probabilities` is (classes, pixels). Override this only for speed.
        """
        rows = (self.decide(probabilities[:, None], each).abstained[0] for each in levels)
        return sum((row.long() << bit for bit, row in enumerate(rows)), torch.tensor(0)).numpy()

    def cutoffs(self, levels: Tensor) -> Tensor | None:
        """(..., classes) the probability at which each class enters a set, if there is one."""
        return None

    def _share_of_items(self, share: str) -> str:
        if self.task is Task.CLASSIFICATION:
            return f"{share} of images"
        return f"{share} of a frame's labelled pixels"

    def _counts(self, summary: Summary, table: str, column_of_class: Tensor, width: int) -> Tensor:
        """(frames, width, levels) pixels of a table, with classes merged into columns."""
        tally = read_tally(summary, table)
        column = column_of_class.to(summary.device)[tally.true_class]
        index = (tally.frame, column, tally.value)
        return histogram((summary.frames, width, LEVELS), index, tally.pixels)

    def _totals(self, summary: Summary) -> Tensor:
        """(frames, constraints) labelled pixels."""
        regions = regions_of(summary)
        index = (regions.frame, self.constraint_of_class.to(summary.device)[regions.of_class])
        shape = (summary.frames, len(self.constraints))
        return self._nested(histogram(shape, index, regions.total))


def regions_of(summary: Summary) -> Regions:
    rows = zip(read_tally(summary, "right"), read_tally(summary, "confusion"), strict=True)
    frame, true_class, _, pixels = map(torch.cat, rows)
    return Regions.of(summary, frame, true_class, pixels)


def counts_by_region(summary: Summary, table: str, regions: Regions) -> Tensor:
    """(regions, levels) pixels of a table."""
    tally = read_tally(summary, table)
    index = (regions.row_of(summary, tally.frame, tally.true_class), tally.value)
    return histogram((len(regions.total), LEVELS), index, tally.pixels)


def abstention(kept: Ratio, kept_labelled: Ratio, silent: Ratio) -> dict[str, Ratio]:
    """`kept` is a share of the whole frame, and the others of its labelled pixels."""
    return {
        "kept": kept,
        "kept_labelled": kept_labelled,
        "abstained": Ratio(kept.denominator - kept.numerator, kept.denominator),
        "silent_errors": silent,
        "risk": Ratio(silent.numerator, kept_labelled.numerator * silent.denominator),
    }
