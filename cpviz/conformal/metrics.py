"""What is measured, and its mean over splits with an interval that treats frames as the unit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

_Z_95 = 1.959964
_DIGITS = 9
"""Further ones would depend on the order of a sum."""


@dataclass(frozen=True)
class Metric:
    label: str
    meaning: str
    higher_is_better: bool
    pattern: str = "{:z.1%}"

    @property
    def is_share(self) -> bool:
        return "%" in self.pattern

    def text(self, value: float) -> str:
        return "–" if math.isnan(value) else self.pattern.format(value)


METRICS = {
    "coverage": Metric("Coverage", "How often the truth is in the output, frame by frame.", True),
    "coverage_pooled": Metric("Pooled", "Coverage over all objects or pixels together.", True),
    "coverage_static": Metric("Static", "Coverage of the classes that do not move.", True),
    "coverage_dynamic": Metric("Dynamic", "Coverage of road users.", True),
    "coverage_vehicles": Metric("Vehicles", "Coverage of cars, trucks, buses and trains.", True),
    "coverage_people": Metric("People", "Coverage of people, on foot or on two wheels.", True),
    "kept": Metric("Kept", "The share of the whole frame that gets a single class.", True),
    "kept_labelled": Metric("Kept where labelled", "Kept, of the labelled pixels alone.", True),
    "abstained": Metric("Abstained", "The share of the whole frame with no single class.", False),
    "silent_errors": Metric(
        "Silent errors", "The share of labelled pixels that get a single, wrong class.", False
    ),
    "set_size": Metric("Set size", "Classes in a set, on average. 1 is best.", False, "{:.2f}"),
    "boxes_per_frame": Metric("Boxes", "Retained boxes in a frame.", False, "{:.3g}"),
    "false_boxes_per_frame": Metric(
        "False boxes", "Retained boxes in a frame that match no object.", False, "{:.3g}"
    ),
    "precision": Metric("Precision", "The share of judged boxes that match an object.", True),
    "recall": Metric("Recall", "The share of objects with a box of their own, as in COCO.", True),
    "risk": Metric("Risk", "The share of errors among what is kept.", False),
    "margin": Metric("Margin", "How far each side is moved out, as a share of the box.", False),
}


class Ratio(NamedTuple):
    """A metric for each frame. Over many frames it is Σ numerator / Σ denominator."""

    numerator: Tensor
    denominator: Tensor

    @staticmethod
    def of_frames(values: Tensor) -> "Ratio":
        return Ratio(values, torch.ones_like(values))

    @staticmethod
    def frame_mean(count: Tensor, total: Tensor) -> "Ratio":
        """Each frame's share weighs the same; a frame with nothing to count is left out."""
        return Ratio(count / total.clamp(min=1), (total > 0).float().expand_as(count))

    def values(self) -> Tensor:
        """NaN where there is nothing to count."""
        return self.numerator / self.denominator.where(self.denominator > 0, torch.nan)


@dataclass(frozen=True)
class Estimate:
    value: float
    """The mean over splits."""
    interval: tuple[float, float] | None
    """95%, for the luck of the test frames. None with fewer than two."""
    by_split: tuple[float, ...]


class Totals:
    """Adds up the metrics of each split's test frames, a batch of frames at a time."""

    def __init__(self, splits: int, blocks: int) -> None:
        self._splits, self._blocks = splits, blocks
        self._by_block: dict[str, Tensor] = {}
        self._by_split: dict[str, Tensor] = {}

    def add(
        self, metrics: Mapping[str, Ratio], row: Tensor, tests: Tensor, block: Tensor, splits: slice
    ) -> None:
        """`row` is the (splits, alphas) row of `metrics`, and `tests` is (splits, frames).

        Frames that share a `block` are not independent, and count as one.
        """
        vars(self).pop("_spreads", None)
        for name, ratio in metrics.items():
            parts = torch.stack(ratio)[:, row] * tests[:, None]
            if name not in self._by_block:
                self._by_block[name] = parts.new_zeros(2, row.shape[1], self._blocks)
                self._by_split[name] = torch.zeros(2, self._splits, row.shape[1]).double()
            self._by_block[name].index_add_(2, block, parts.sum(1))
            self._by_split[name][:, splits] += parts.cpu().sum(3, dtype=torch.float64)

    def by_block(self, name: str, alpha_index: int) -> Tensor:
        """(2, blocks) a metric's numerators and denominators, summed over splits."""
        return self._by_block[name][:, alpha_index].cpu().double()

    def estimates(self, alpha_index: int) -> dict[str, Estimate]:
        """Every metric that is defined for at least one split."""
        found = {}
        for name, by_alpha in self._spreads.items():
            by_split, blocks, error = by_alpha[alpha_index]
            if values := tuple(filter(math.isfinite, by_split)):
                value = round(sum(values) / len(values), _DIGITS)
                found[name] = Estimate(value, _interval(name, value, blocks, error), values)
        return found

    @cached_property
    def _spreads(self) -> dict[str, list[tuple[list[float], int, float]]]:
        """For each α: the values by split, the blocks that count, and their residuals' norm."""
        spreads = {}
        for name, by_split in self._by_split.items():
            top, bottom = self._by_block[name].cpu().double()
            total = bottom.sum(1, keepdim=True)
            errors = ((top - bottom * top.sum(1, keepdim=True) / total) / total).norm(dim=1)
            columns = ((by_split[0] / by_split[1]).T, (bottom > 0).sum(1), errors)
            spreads[name] = [*zip(*(each.tolist() for each in columns), strict=True)]
        return spreads


def wilson_interval(share: float, frames: float) -> tuple[float, float]:
    """95%, for a mean of values in [0, 1] whose spread is not known.

    >>> [round(end, 3) for end in wilson_interval(0.9, 50)]
    [0.786, 0.957]
    """
    extra = _Z_95**2 / frames
    half_width = math.sqrt(extra * max(0, share * (1 - share)) + extra**2 / 4)
    low, high = ((share + extra / 2 + side * half_width) / (1 + extra) for side in (-1, 1))
    return low, high


def _interval(name: str, value: float, blocks: int, error: float) -> tuple[float, float] | None:
    if blocks < 2:
        return None
    if name.startswith(("coverage", "precision", "recall")) and value in (0, 1):
        # Frames that all agree show no spread, so fall back on the exact bound for such a run.
        unseen = 1 - 0.025 ** (1 / blocks)
        return (1 - unseen, 1.0) if value else (0.0, unseen)
    error *= (blocks / (blocks - 1)) ** 0.5
    half_width = round(_student_95(blocks - 1) * error, _DIGITS)
    highest = 1.0 if name not in METRICS or METRICS[name].is_share else math.inf
    return max(0.0, value - half_width), min(highest, value + half_width)


def _student_95(freedom: int) -> float:
    """Student's 97.5% quantile: exact for one and two degrees, then Fisher's expansion."""
    if freedom <= 2:
        return (12.706, 4.303)[freedom - 1]
    return _Z_95 + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"
