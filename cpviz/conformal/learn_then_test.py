"""Thresholds that meet several limits together (Learn-then-Test: Angelopoulos et al.).

Each limit is on a ratio of sums over frames, such as missed objects over all objects. It is tested
at every level with Gaffke's bound: add one frame as bad as any may be, and weigh the frames at
random. The bound moves one way with the level, so a limit's levels are a fixed sequence that
spends its share of the error once. A larger cap only widens it, so a cap may follow the data, as
long as the claim is made for frames within that cap.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_DRAWS_IN_THE_TAIL = 100
_MOST_DRAWS = 20_000
_VALUES_AT_ONCE = 1 << 21
_ERRORS_TO_SPARE = 1
"""Standard errors, since further frames will not repeat these."""


class Verdict(StrEnum):
    """From the best to the worst."""

    MET = "met"
    UNDECIDED = "undecided"
    NOT_MET = "not met"


@dataclass(frozen=True)
class Risk:
    """Σ counts / Σ totals over independent units, at each level."""

    counts: NDArray[np.floating]
    """(units, levels) never rising with the level, or never falling."""
    totals: NDArray[np.floating]
    """(units,)"""
    most_total: float
    most_count: Floats | float
    """Of any unit, seen or not. It may differ by level, in the direction of `counts`."""

    def bounds(self, failure: float) -> tuple[Floats, Floats]:
        """(levels,) a lower and an upper bound, each wrong with probability `failure`."""
        draws = math.ceil(max(min(_DRAWS_IN_THE_TAIL / failure, _MOST_DRAWS), 2 / failure))
        # Counting the data as one more draw keeps the test exact with finitely many.
        tail = math.floor(failure * (draws + 1))
        table = np.vstack([np.broadcast_to(self.most_count, self.counts.shape[1:]), self.counts])
        changes = np.append(True, np.diff(table).any(0))
        worst, counts = table[0, changes], table[1:, changes]
        random, step = np.random.default_rng(0), _VALUES_AT_ONCE // max(counts.shape) + 1
        lowest = highest = np.zeros((len(worst), 0))
        for start in range(0, draws, step):
            weights = random.standard_exponential((min(step, draws - start), len(table))).T
            total = self.totals @ weights[1:] + self.most_total * weights[0]
            low = counts.T @ weights[1:] / total
            high = low + np.outer(worst, weights[0] / total)
            lowest = np.sort(np.hstack([lowest, low]))[:, :tail]
            highest = np.sort(np.hstack([highest, high]))[:, -tail:]
        level = changes.cumsum() - 1
        return lowest[level, -1], highest[level, 0]

    def growth(self, limit: float, failure: float) -> tuple[Floats, Floats]:
        """(levels,) about how many times as many such units would prove, and refute, the limit."""
        excess = self.counts - limit * self.totals[:, None]
        spread = (NormalDist().inv_cdf(1 - failure) + _ERRORS_TO_SPARE) ** 2 * (excess**2).sum(0)

        def outweigh(margin: Floats, added: Floats | float) -> Floats:
            # The margin must exceed the added frame's mean weight, and the two spreads together.
            half = margin * added + spread / 2
            rest = (margin * added) ** 2 * (1 - (math.log(failure) + 1) ** 2)
            root = half + np.sqrt((half**2 - rest).clip(0))
            return np.divide(root, margin**2, np.full_like(root, np.inf), where=margin > 1e-9)

        allowed = limit * self.most_total
        margin = -excess.sum(0, np.float64)
        return outweigh(margin, self.most_count - allowed), outweigh(-margin, allowed)


@dataclass(frozen=True)
class Finding:
    """What the frames show about some limits, at each level."""

    proven: Flags
    """All of them hold."""
    refuted: Flags
    """One does not."""
    to_prove: Floats
    to_refute: Floats
    """As `Risk.growth`."""

    def __and__(self, other: "Finding") -> "Finding":
        return Finding(
            self.proven & other.proven,
            self.refuted | other.refuted,
            np.maximum(self.to_prove, other.to_prove),
            np.minimum(self.to_refute, other.to_refute),
        )


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    finding: Finding
    """With the earlier demands on its most contested class."""
    rivals: tuple[int, ...]
    """Earlier demands that share a class, if it would fare better without them."""


def decide(findings: Sequence[Finding], classes: Sequence[Collection[int]]) -> list[Decision]:
    """For demands on some classes each. Of two that exclude each other, the later is not met.

    Losses are monotone in each class's level. So a demand holds wherever each of its classes has
    a level that is proven for all of them at once, and the classes need not agree.
    """
    decisions: list[Decision] = []
    for own, members in zip(findings, classes, strict=True):
        earlier = [at for at, each in enumerate(decisions) if each.verdict is not Verdict.NOT_MET]
        options = [Decision(_verdict(own), own, ())]
        for rivals in sorted({tuple(at for at in earlier if c in classes[at]) for c in members}):
            joint = own
            for at in rivals:
                other = findings[at]
                if decisions[at].verdict is Verdict.UNDECIDED:
                    # It binds no threshold yet, but can still show that both cannot hold.
                    never = np.isinf(other.to_prove)
                    to_prove = np.where(never & ~never.all(), np.inf, 0)
                    other = Finding(np.ones_like(never), other.refuted, to_prove, other.to_refute)
                joint &= other
            options.append(Decision(_verdict(joint), joint, rivals))
        decisions.append(max(options, key=_difficulty))
    return decisions


def _difficulty(decision: Decision) -> tuple[int, float]:
    undecided = decision.verdict is Verdict.UNDECIDED
    return list(Verdict).index(
        decision.verdict
    ), decision.finding.to_prove.min() if undecided else 0


def _verdict(finding: Finding) -> Verdict:
    if finding.refuted.all():
        return Verdict.NOT_MET
    return Verdict.MET if finding.proven.any() else Verdict.UNDECIDED
