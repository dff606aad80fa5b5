"""What a rule supplies: its name, losses, metrics and wording."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from cpviz.conformal.grid import probability_cutoff
from cpviz.conformal.metrics import Ratio
from cpviz.conformal.shift.difficulty import Looks
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.choices import Task

OVERALL = "overall"
GROUPS = {"static": OVERALL, "dynamic": OVERALL, "vehicles": "dynamic", "people": "dynamic"}
"""Each group of classes, and the one that it lies within."""


@dataclass(frozen=True)
class Tuning:
    """The rules' constants, which a calibration records.

    Each default is what calibrations that lack the field were made with, so it must never change.
    """

    rare_groups_fall_back: bool = False
    finding_share: float = 0.5
    """Of α, what `margins` spends on finding objects. The rest is for containing them."""
    images_judged_by_edges: bool = False
    """Whether `adaptive` has a difficulty of its own for classified images."""


USUAL_TUNING = Tuning(rare_groups_fall_back=True, finding_share=2 / 3, images_judged_by_edges=True)


class Losses(NamedTuple):
    counts: Tensor
    """(frames, constraints, levels) what is lost at each level; it never rises with the level."""
    totals: Tensor
    """(frames, constraints) what could be lost; 0 where a frame says nothing on a constraint."""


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
    is_class: bool = False


class Regions(NamedTuple):
    """A row for each class in each frame that has pixels or objects of it."""

    frame: Tensor
    of_class: Tensor
    total: Tensor

    @staticmethod
    def of(summary: Summary, frame: Tensor, of_class: Tensor, count: Tensor) -> "Regions":
        codes, region = (frame * summary.classes + of_class).unique(return_inverse=True)
        total = torch.zeros(len(codes), device=codes.device).index_add_(0, region, count.float())
        return Regions(codes // summary.classes, codes % summary.classes, total)

    def row_of(self, summary: Summary, frame: Tensor, of_class: Tensor) -> Tensor:
        codes = self.frame * summary.classes + self.of_class
        return torch.searchsorted(codes, frame * summary.classes + of_class)


class Measured(NamedTuple):
    """What a meter shows at n sets of levels."""

    metrics: dict[str, Ratio]
    """Each is (n, frames)."""
    regions: Regions
    covered: Tensor
    """(n, regions) the share of each that is covered."""


Meter = Callable[[Tensor], Measured]
"""Measures a summary's frames at (n, frames, constraints) levels."""


class Rule(ABC):
    name: ClassVar[str]
    """As `--method` takes it."""
    title: ClassVar[str]
    tasks: tuple[Task, ...]
    goal: ClassVar[str]
    """`aim` for anyone, from a regular verb on. {most} is 1 − α as odds, and {few} is α."""
    cost: ClassVar[str]
    """The metric that the guarantee is paid for with."""
    target = "coverage"
    """The metric that should reach 1 − α."""
    published = False
    """A paper's rule pools pixels or objects as if they were independent, and has no guarantee."""
    has_ceiling = False
    """Whether even the loosest threshold can lose something."""
    thresholds_probability = True
    """Whether levels stand for probabilities, which some shift methods scale."""
    guards_groups = False
    guards_classes = False
    least_budget = 0.0
    """The loss, in frames, that a group or a class must be allowed to get its own threshold."""
    most_for_weather: int | None = None
    """How many steps weathered copies may loosen the threshold that clear frames need."""

    def __init__(
        self,
        task: Task,
        classes: Sequence[str],
        groups: Sequence[str],
        tuning: Tuning = USUAL_TUNING,
    ) -> None:
        """`groups` names the narrowest of GROUPS that each class is in."""
        self.task, self.classes, self.tuning = task, tuple(classes), tuning
        self.groups = tuple(groups)
        members = {
            name: torch.tensor([name in (own, GROUPS[own]) for own in groups]) for name in GROUPS
        }
        self._members = {
            name: inside
            for name, inside in members.items()
            if inside.any() and (GROUPS[name] != OVERALL or not inside.all())
        }
        self.constraints, self.constraint_of_class = self._nested_constraints()

    @abstractmethod
    def aim(self, alpha: float) -> str:
        """What the rule aims for, as a clause."""

    @abstractmethod
    def losses(self, summary: Summary) -> Losses: ...

    @abstractmethod
    def meter(self, summary: Summary) -> Meter:
        """Prepare to measure these frames at any thresholds."""

    @abstractmethod
    def difficulty(self, summary: Summary, looks: Looks) -> Tensor:
        """(frames, 1 or constraints) how many levels looser each frame's thresholds should be."""

    def threshold(self, level: Tensor) -> float:
        """A level as a score."""
        return float(probability_cutoff(level))

    def named_thresholds(self, levels: Tensor) -> dict[str, float]:
        """(constraints,) levels as scores, by the name of their group or class."""
        pairs = zip(self.constraints, levels, strict=True)
        return {each.name: self.threshold(level) for each, level in pairs}

    def published_levels(self, losses: Losses, alphas: Tensor) -> Tensor:
        """(alphas,) the "higher" quantile of all pooled scores, for a published rule."""
        lost, total = losses.counts[0, 0], float(losses.totals[0, 0])
        return (lost[None] > (alphas * (total - 1) + 1e-9).floor().to(lost)[:, None]).sum(1)

    def _nested_constraints(self) -> tuple[tuple[Constraint, ...], Tensor]:
        constraints, narrowest = [Constraint(OVERALL)], torch.zeros(len(self.classes)).long()
        for name, inside in self._members.items() if self.guards_groups else ():
            wider = int(narrowest[inside][0])
            # People that are all of the dynamic classes need no second constraint.
            if not inside.equal(narrowest == wider) or wider in (c.within for c in constraints):
                narrowest[inside] = len(constraints)
                constraints.append(
                    Constraint(name, wider, optional=self.tuning.rare_groups_fall_back)
                )
        if not self.guards_classes:
            return tuple(constraints), narrowest
        own = [
            Constraint(name, wider, optional=True, is_class=True)
            for name, wider in zip(self.classes, narrowest.tolist(), strict=True)
        ]
        return (*constraints, *own), torch.arange(len(own)) + len(constraints)

    def _nested(self, counts: Tensor) -> Tensor:
        """Add (frames, constraints, ...) counts to those of the constraints that they lie in."""
        for index, constraint in reversed(list(enumerate(self.constraints))):
            if constraint.within is not None:
                counts[:, constraint.within] += counts[:, index]
        return counts

    def _by_group(
        self, name: str, frames: int, regions: Regions, counts: Tensor
    ) -> dict[str, Ratio]:
        """A share of each frame's items, overall and in each group, from (n, regions) counts."""

        def by_frame(values: Tensor) -> Tensor:
            return values.new_zeros(len(values), frames).index_add_(1, regions.frame, values)

        whole, total = by_frame(counts), by_frame(regions.total[None])
        metrics = {name: Ratio.frame_mean(whole, total)}
        if name == "coverage":
            metrics["coverage_pooled"] = Ratio(whole, total.expand_as(whole))
        for group, members in self._members.items():
            inside = members.to(counts.device)[regions.of_class]
            metrics[f"{name}_{group}"] = Ratio.frame_mean(
                by_frame(counts * inside), by_frame(regions.total[None] * inside)
            )
        return metrics

    def _measured(
        self, frames: int, regions: Regions, covered: Tensor, others: dict[str, Ratio]
    ) -> Measured:
        """From (n, regions) counts of what is covered."""
        coverage = self._by_group("coverage", frames, regions, covered)
        return Measured(coverage | others, regions, covered / regions.total)
