"""What a rule supplies to the calibrator."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from cpviz.conformal.grid import probability_cutoff
from cpviz.conformal.summaries.summary import Summary

OVERALL = "overall"


class Losses(NamedTuple):
    counts: Tensor
    """(frames, constraints, levels) what is lost at each level; it never rises with the level."""
    totals: Tensor
    """(frames, constraints) what could be lost; 0 where a frame says nothing on a constraint."""


class Ratio(NamedTuple):
    """A figure per frame. Over many frames it is Σ numerator / Σ denominator."""

    numerator: Tensor
    denominator: Tensor

    @staticmethod
    def frame_mean(count: Tensor, total: Tensor) -> "Ratio":
        """Each frame's share weighs the same; a frame with nothing to count is left out."""
        return Ratio(count / total.clamp(min=1), (total > 0).float().expand_as(count))


Meter = Callable[[Tensor, Tensor], dict[str, Ratio]]
"""From (n,) frame indices and (alphas, n, constraints) levels to (alphas, n) figures."""


@dataclass(frozen=True)
class Constraint:
    """One loss that the calibrator keeps below α."""

    name: str
    within: int | None = None
    """An earlier constraint that this one's threshold must also satisfy."""
    alpha_share: float = 1.0
    optional: bool = False
    """With too few frames, rely on `within` rather than take the trivial threshold."""
    follows_shift: bool = True


class Rule(ABC):
    constraints: tuple[Constraint, ...] = (Constraint(OVERALL),)
    guaranteed = True
    """False for published rules, which pool pixels or objects as if they were independent."""
    thresholds_probability = True
    """Whether levels stand for probabilities, which some shift methods scale."""
    most_for_weather: int | None = None
    """How many steps weathered copies may loosen the threshold that clear frames need."""

    @abstractmethod
    def losses(self, summary: Summary) -> Losses: ...

    @abstractmethod
    def meter(self, summary: Summary) -> Meter:
        """Prepare to measure these frames at any thresholds."""

    @abstractmethod
    def class_coverage(self, summary: Summary, levels: Tensor) -> Ratio:
        """(frames, classes) coverage at (frames, constraints) levels."""

    @abstractmethod
    def difficulty(self, summary: Summary, contrast: Tensor) -> Tensor:
        """(frames, 1 or constraints) how many levels looser each frame's thresholds should be."""

    def threshold(self, levels: Tensor) -> float:
        """The threshold at the median of (frames, constraints) levels, as a score."""
        return float(probability_cutoff(levels[:, 0].cpu().median()))

    def published_levels(self, losses: Losses, alphas: Tensor) -> Tensor:
        """(alphas,) the "higher" quantile of all pooled scores, for a rule with no guarantee."""
        lost, total = losses.counts[0, 0], float(losses.totals[0, 0])
        return (lost[None] > (alphas * (total - 1) + 1e-9).floor().to(lost)[:, None]).sum(1)


def at_levels(table: Tensor, frames: Tensor, levels: Tensor) -> Tensor:
    """Look up a (frames, columns, levels) table at (alphas, n, columns) levels."""
    return table[frames[:, None], torch.arange(table.shape[1], device=table.device), levels]
