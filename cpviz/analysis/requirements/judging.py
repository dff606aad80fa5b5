"""From a requirement's counts to what they prove about its limits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cpviz.analysis.requirements.counting import Counts
from cpviz.conformal.learn_then_test import Finding, Floats, Risk
from cpviz.core.errors import CpvizError, quoted
from cpviz.data.kinship import Indices, Kinship

_HEADROOM = 10
"""How many more objects, or false boxes, an unseen frame may hold than any that was seen."""
_SHARE_FOR_COST = 0.2
"""Of a requirement's error. Every frame tells of the cost, and few may tell of the objects."""


@dataclass(frozen=True)
class Curve:
    """(levels,) a rate as measured, and its bounds."""

    value: Floats
    low: Floats
    high: Floats
    finding: Finding | None
    """None if it has no limit."""


@dataclass(frozen=True)
class Judged:
    counts: Counts
    kinship: Kinship
    failure: float
    """How likely its verdict may be wrong."""

    @cached_property
    def finding(self) -> Finding:
        first, *other = filter(None, (self.misses.finding, self.cost.finding))
        return first & other[0] if other else first

    @cached_property
    def of_boxes(self) -> bool:
        return bool(np.isinf(self.counts.columns[3]).all())

    @cached_property
    def most_items(self) -> float:
        """In any frame, as the verdict assumes. Without some cap, no number of frames proves."""
        asked, (totals, _, _, room) = self.counts.requirement, self.counts.columns
        fullest = float(totals.max())
        if not self.of_boxes:
            return max(1, min(2 * fullest, float(room.max())))
        if asked.max_objects and asked.max_objects < fullest:
            raise CpvizError(
                f"{quoted(asked.name)} has max_objects = {asked.max_objects}, but a frame holds "
                f"{fullest:.0f}. Raise it."
            )
        return asked.max_objects or fullest + _HEADROOM

    @cached_property
    def most_cost(self) -> Floats:
        """(levels,) as `most_items`."""
        seen = self.counts.columns[2].max(0).astype(float)
        if not self.of_boxes:
            return np.ones_like(seen)
        return np.maximum(seen, 2 * (self.counts.requirement.max_cost or 0)) + _HEADROOM

    @cached_property
    def misses(self) -> Curve:
        asked, (totals, missed, *_) = self.counts.requirement, self.counts.columns
        limit = None if asked.coverage is None else 1 - asked.coverage
        share = 1 if asked.max_cost is None else 1 - _SHARE_FOR_COST
        return self._curve(Risk(missed, totals, self.most_items, self.most_items), limit, share)

    @cached_property
    def cost(self) -> Curve:
        asked, cost = self.counts.requirement, self.counts.columns[2]
        share = 1 if asked.coverage is None else _SHARE_FOR_COST
        return self._curve(Risk(cost, np.ones(len(cost)), 1, self.most_cost), asked.max_cost, share)

    @cached_property
    def weights(self) -> Floats:
        """(frames,) related frames count as one."""
        unit = self.kinship.unit[self.counts.frames]
        return 1 / np.bincount(unit)[unit]

    def _curve(self, by_frame: Risk, limit: float | None, share: float) -> Curve:
        failure, kinship = self.failure * share, self.kinship
        by_unit = self._summed(by_frame, kinship.unit)
        tested = self._summed(by_frame, kinship.block) if kinship.has_neighbours else by_unit
        low, high = tested.bounds(failure)
        if kinship.has_neighbours:
            # Stretches of one drive can show a failure, but say little of other drives.
            high = np.full_like(high, np.inf)
        value = by_unit.counts.sum(0) / max(by_unit.totals.sum(), 1e-9)
        if limit is None:
            return Curve(value, low, high, None)
        growth = by_unit.growth(limit, failure)[0], tested.growth(limit, failure)[1]
        return Curve(value, low, high, Finding(high <= limit, low > limit, *growth))

    def _summed(self, risk: Risk, group: Indices) -> Risk:
        group = np.unique(group[self.counts.frames], return_inverse=True)[1]
        counts = np.zeros((group.max() + 1, risk.counts.shape[1]))
        np.add.at(counts, group, risk.counts * self.weights[:, None])
        size = np.bincount(group, self.weights).max()
        totals = np.bincount(group, risk.totals * self.weights).astype(float)
        caps = {"most_total": risk.most_total * size, "most_count": risk.most_count * size}
        return replace(risk, counts=counts, totals=totals, **caps)
