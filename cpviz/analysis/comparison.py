"""How one side differs from another, and whether the data can tell."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from torch import Tensor

from cpviz.analysis.mistakes import CORNERS
from cpviz.analysis.sides import Side
from cpviz.conformal.curves import RiskCurve
from cpviz.conformal.metrics import METRICS, Estimate, Metric, Totals
from cpviz.core.choices import Task
from cpviz.evaluation.aims import listed
from cpviz.evaluation.results import Result

COMPARED = METRICS | {
    "aurc": Metric("AURC", "The area under the risk–coverage curve.", False, "{:z.4f}")
}
LEAST_CHANGE = 0.2
"""Of a region's pixels, the share that must change for it to be newly missed or found."""
_FEWEST_BLOCKS = 6
"""Five all lean one way by chance more than one time in twenty."""
_NEED_TRUE_CLASS = {"kept_labelled", "silent_errors", "risk", "aurc"}
"""For pixels, these leave out a lacking class, which would flatter the side that lacks it."""


class Outcome(StrEnum):
    """Of side B."""

    BETTER = "better"
    WORSE = "worse"
    UNDECIDED = "no difference that this data can show"
    TRADE_OFF = "a trade-off"


@dataclass(frozen=True)
class Difference:
    metric: Metric
    a: float
    b: float
    half_width: float
    """Of the 95% interval of B − A. NaN with fewer than two frames."""

    @property
    def mean(self) -> float:
        return self.b - self.a

    @property
    def interval(self) -> tuple[float, float]:
        return self.mean - self.half_width, self.mean + self.half_width

    @property
    def outcome(self) -> Outcome:
        if not abs(self.mean) > self.half_width:
            return Outcome.UNDECIDED
        return Outcome.BETTER if (self.mean > 0) == self.metric.higher_is_better else Outcome.WORSE

    def __str__(self) -> str:
        """
        >>> print(Difference(METRICS["coverage"], 0.9, 0.85, 0.02))
        -5.0% (-7.0% to -3.0%)
        """
        mean, low, high = (
            "+" * (each > 0) + self.metric.text(each) for each in (self.mean, *self.interval)
        )
        return f"{mean} ({low} to {high})"


@dataclass(frozen=True)
class Comparison:
    """Side B against side A, at one α."""

    a: Side
    b: Side
    results: tuple[Result, Result]
    """Their figures count the classes that a side lacks as missed."""
    differences: Mapping[str, Difference]
    """By the names of COMPARED."""

    @property
    def alpha(self) -> float:
        return self.results[0].alpha

    @property
    def deciding(self) -> list[Difference]:
        """The coverage and its cost. Among all metrics, one would often differ by chance."""
        experiment = self.results[0].experiment
        # Right boxes, and those of classes that the data lacks, are no cost.
        cost = "false_boxes_per_frame" if experiment.rule.has_ceiling else experiment.rule.cost
        return [self.differences[name] for name in ("coverage", cost) if name in self.differences]

    @property
    def outcome(self) -> Outcome:
        shown = {each.outcome for each in self.deciding} - {Outcome.UNDECIDED}
        return Outcome.TRADE_OFF if len(shown) > 1 else min(shown, default=Outcome.UNDECIDED)

    def verdict(self) -> str:
        a, b, outcome = self.a.name, self.b.name, self.outcome
        clear = outcome in (Outcome.BETTER, Outcome.WORSE)
        figures = (
            f"{each.metric.label}: {each.metric.text(each.b)} against {each.metric.text(each.a)}"
            + ("." if each.outcome is Outcome.UNDECIDED else f", {each.outcome}.")
            for each in self.deciding
        )
        trivial = (
            f"{side.name} cannot certify α = {self.alpha:g}, so it rules nothing out "
            "in some or all splits."
            for side, result in zip((self.a, self.b), self.results, strict=True)
            if result.promise.rules_nothing_out
        )
        head = f"{b} is {outcome} than {a}." if clear else f"{b} against {a}: {outcome}."
        return " ".join((head, *figures, *trivial))

    def notes(self) -> list[str]:
        notes = []
        for side, result in zip((self.a, self.b), self.results, strict=True):
            if side.lacking:
                notes.append(
                    f"Counted as missed for {side.name}, which lacks them and is calibrated "
                    f"without them: {listed(side.lacking)}."
                )
                if side.labelling.task is not Task.DETECTION:
                    notes.append(f"The costs of {side.name} are measured on its own classes.")
            notes += result.omissions.notes()
        if self.results[0].splits == 1:
            notes.append("With one split, the intervals take the thresholds as given.")
        return list(dict.fromkeys(notes))

    def row(self) -> dict[str, Any]:
        """As `cpviz compare --json` prints it."""
        first, differences = self.results[0], self.differences.items()
        sides = {
            key: {"name": side.name, "model": model.model, "mode": str(model.mode)}
            | {"standing": str(result.promise.standing), "lacking_classes": side.lacking}
            | {name: getattr(each, key) for name, each in differences}
            for key, side, result in zip("ab", (self.a, self.b), self.results, strict=True)
            for model in [result.experiment.source.identity]
        }
        return {
            "alpha": self.alpha,
            "splits": first.splits,
            "n_calibration": first.n_calibration,
            "n_test": first.n_test,
            "n_excluded": first.omissions.excluded,
            "n_skipped": len(first.omissions.skipped),
            **sides,
            "differences": {
                name: [
                    None if math.isnan(value) else value for value in (each.mean, *each.interval)
                ]
                for name, each in differences
            },
            "outcomes": {name: each.outcome.name.lower() for name, each in differences},
            "outcome": self.outcome.name.lower(),
            "verdict": self.verdict(),
        }

    def table(self) -> pd.DataFrame:
        """A row for each metric, in numbers."""
        heads = ["alpha", "model A", "model B", "metric", "A", "B", "difference", "low", "high"]
        rows = [
            (self.alpha, self.a.name, self.b.name, name, each.a, each.b, each.mean, *each.interval)
            for name, each in self.differences.items()
        ]
        outcomes = [str(each.outcome) for each in self.differences.values()]
        return pd.DataFrame(rows, columns=heads).assign(verdict=outcomes)

    def text_table(self) -> pd.DataFrame:
        """The same, for reading."""
        rows = [
            (each.metric.label, *map(each.metric.text, (each.a, each.b)), each, each.outcome)
            for each in self.differences.values()
        ]
        heads = ["Metric", f"A: {self.a.name}", f"B: {self.b.name}", "B − A (95%)", "Verdict on B"]
        return pd.DataFrame([list(map(str, row)) for row in rows], columns=heads)

    @cached_property
    def changes(self) -> pd.DataFrame:
        """What only one side covers, largest first: as `Side.items`, with "a" and "b" covered."""
        boxes = self.a.labelling.task is Task.DETECTION
        keys = ["frame", *CORNERS] if boxes else ["frame", "class"]
        a, b = (side.items(self.alpha).groupby(keys).first() for side in (self.a, self.b))
        both = a.combine_first(b).drop(columns="covered").assign(a=a["covered"], b=b["covered"])
        both = both.fillna({"a": 0, "b": 0}).reset_index()
        changed = both[(both["a"] - both["b"]).abs() >= LEAST_CHANGE]
        weight = (changed["a"] - changed["b"]).abs() * changed["size"]
        changed = changed.loc[weight.sort_values(ascending=False, kind="stable").index]
        entries = self.a.evaluation.sample.entries
        return changed.assign(name=[entries[frame].name for frame in changed["frame"]])

    @property
    def newly_missed(self) -> pd.DataFrame:
        return self.changes[self.changes["b"] < self.changes["a"]]

    @property
    def newly_found(self) -> pd.DataFrame:
        return self.changes[self.changes["b"] > self.changes["a"]]


def compare_sides(a: Side, b: Side, alphas: Sequence[float]) -> list[Comparison]:
    totals = [side.evaluation.totals(alphas, side.amend) for side in (a, b)]
    own = [side.evaluation.results(alphas) for side in (a, b)]
    unfair = a.counts is not None and a.labelling.task is not Task.DETECTION
    aurc, comparisons = _aurc_difference(a, b), []
    for at in range(len(alphas)):
        first, second = (each.estimates(at) for each in totals)
        differences = {
            name: _difference(name, first[name], second[name], totals, at)
            for name in METRICS
            if name in first and name in second
        } | {"aurc": aurc}
        fair = {
            n: each for n, each in differences.items() if not (unfair and n in _NEED_TRUE_CLASS)
        }
        results = _judged(a, own[0][at], first), _judged(b, own[1][at], second)
        comparisons.append(Comparison(a, b, results, fair))
    return comparisons


@lru_cache(maxsize=6)
def comparison_at(a: Side, b: Side, alpha: float) -> Comparison:
    """For a page, which asks again at every click."""
    return compare_sides(a, b, [alpha])[0]


def _judged(side: Side, result: Result, figures: Mapping[str, Estimate]) -> Result:
    unmatched = tuple(name for name in result.omissions.unmatched if name not in side.lacking)
    return replace(
        result, figures=figures, omissions=replace(result.omissions, unmatched=unmatched)
    )


def _difference(name: str, a: Estimate, b: Estimate, totals: list[Totals], at: int) -> Difference:
    """A threshold is set by a few frames, so the cost varies more than test frames alone show.

    A figure's variance between half splits is about that of its mean over them on fresh data.
    """
    first, second = (each.by_block(name, at) for each in totals)
    counted = (first[1] > 0) | (second[1] > 0)
    paired = (_residuals(*second) - _residuals(*first))[counted].numpy()
    variance = float(paired @ paired) * len(paired) / max(1, len(paired) - 1)
    if len(a.by_split) == len(b.by_split) > 1:
        between = float(np.var(np.subtract(b.by_split, a.by_split), ddof=1))
        # Coverage is what a threshold is set by, so its luck cancels in the mean.
        variance = variance if name == "coverage" else max(variance, between)
        variance += between / len(a.by_split)
    half_width = _half_width(b.value - a.value, variance, len(paired))
    return Difference(METRICS[name], a.value, b.value, half_width)


def _residuals(top: Tensor, bottom: Tensor) -> Tensor:
    """What each block adds to the error of Σ top / Σ bottom."""
    return (top - bottom * top.sum() / bottom.sum()) / bottom.sum()


def _aurc_difference(a: Side, b: Side) -> Difference:
    """By the jackknife: each part of the frames is left out in turn."""
    first, second = (
        [RiskCurve.of_sums("", rest).aurc for rest in side.curve_parts.sum(0) - side.curve_parts]
        for side in (a, b)
    )
    variance = (len(first) - 1) * float(np.var(np.subtract(second, first)))
    areas = a.curve.aurc, b.curve.aurc
    return Difference(
        COMPARED["aurc"], *areas, _half_width(areas[1] - areas[0], variance, len(first))
    )


def _half_width(mean: float, variance: float, blocks: int) -> float:
    if blocks < 2:
        return math.nan
    half_width = float(stdtrit(blocks - 1, 0.975)) * math.sqrt(variance)
    return max(half_width, abs(mean)) if blocks < _FEWEST_BLOCKS else half_width
