"""Telling a regression from noise.

Each check picks its own thresholds, so their figures cannot simply be compared. A model has
regressed if none of its thresholds matches a point of the baseline in both misses and cost.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from cpviz.analysis.requirements.checking import Checked, Outcome, most_found
from cpviz.core.errors import CpvizError, quoted

_FALSE_ALARMS = 0.01
"""How often noise alone may fail a check."""
_POINTS = 2


@dataclass(frozen=True)
class Baseline:
    """One requirement in an earlier check, frame by frame."""

    filters: Mapping[str, Any]
    frames: list[str]
    block: NDArray[np.int64]
    weight: NDArray[np.float64]
    total: NDArray[np.float64]
    missed: NDArray[np.float64]
    cost: NDArray[np.float64]
    """(points, frames) at its threshold, and at the one that found most within the cost limit."""

    @staticmethod
    def of(checked: Checked, outcome: Outcome) -> "Baseline":
        judged, points = outcome.judged, [outcome.span[0], most_found(outcome.judged)]
        frames, (total, missed, cost, _) = judged.counts.frames, judged.counts.columns
        # By the data's names, which stay when the model changes.
        pairs = zip(checked.data.classes(outcome.task), checked.labelling.class_map, strict=True)
        classes = sorted(name for name, at in pairs if at in judged.counts.classes)
        return Baseline(
            {"task": str(outcome.task), "classes": classes, **outcome.requirement.filters},
            [checked.sample.entries[at].name for at in frames],
            judged.kinship.block[frames],
            judged.weights,
            *(each.T.astype(float) for each in (total, missed[:, points], cost[:, points])),
        )

    def row(self) -> dict[str, Any]:
        return {
            name: each.round(6).tolist() if isinstance(each, np.ndarray) else each
            for name, each in vars(self).items()
        }


def read_baselines(path: Path) -> dict[str, Baseline]:
    """From what `cpviz check --json` printed."""

    def read(row: Mapping[str, Any]) -> Baseline:
        frames = [*map(str, row["frames"])]
        return Baseline(
            dict(row["filters"]),
            frames,
            np.array(row["block"], np.int64).reshape(len(frames)),
            *(np.array(row[name], float).reshape(len(frames)) for name in ("weight", "total")),
            *(
                np.array(row[name], float).reshape(_POINTS, len(frames))
                for name in ("missed", "cost")
            ),
        )

    try:
        return {name: read(row) for name, row in json.loads(path.read_bytes())["baseline"].items()}
    except OSError as error:
        raise CpvizError(f"Cannot read the baseline {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise CpvizError(f"{path} is no baseline. Save one with `cpviz check --json`.") from None


def compare(
    checked: Checked, baselines: Mapping[str, Baseline]
) -> tuple[dict[str, str], list[str]]:
    """A sentence for each requirement that has regressed, and remarks on those left out."""
    regressions, remarks = {}, []
    for outcome in checked.outcomes:
        new, old = Baseline.of(checked, outcome), baselines.get(outcome.name)
        if old is None or old.filters != new.filters:
            remarks.append(
                f"The baseline has no {quoted(outcome.name)} with these classes and filters."
            )
        elif found := _regression(outcome, new, old, _FALSE_ALARMS / len(checked.outcomes)):
            regressions[outcome.name] = found
    if len(remarks) == len(checked.outcomes):
        raise CpvizError(f"Nothing can be compared. {remarks[0]} Save a new one.")
    return regressions, remarks


def _regression(outcome: Outcome, new: Baseline, old: Baseline, failure: float) -> str:
    judged = outcome.judged
    # A frame that both checks have joins one cluster, where its two deviations cancel.
    block_of = dict(zip(new.frames, new.block.tolist(), strict=True))
    old_blocks = [
        block_of.get(name, -1 - at) for name, at in zip(old.frames, old.block, strict=True)
    ]
    names, cluster = np.unique([*new.block, *old_blocks], return_inverse=True)
    critical = stdtrit(len(names) - 1, 1 - failure / (2 * _POINTS))

    def worse(*sides: tuple[np.ndarray, np.ndarray]) -> NDArray[np.bool_]:
        """(levels,) from the new and the old side's (frames, levels) counts and their totals."""
        deviations, gap = np.zeros((len(names), sides[0][0].shape[1])), np.zeros(1)
        clusters = np.split(cluster, [len(new.frames)])
        for sign, side, (counts, total), own in zip(
            (1, -1), (new, old), sides, clusters, strict=True
        ):
            weight = sign * side.weight / max(side.weight @ total, 1e-9)
            rate = sign * weight @ counts
            np.add.at(deviations, own, weight[:, None] * (counts - total[:, None] * rate))
            gap = gap + sign * rate
        error = np.sqrt((deviations**2).sum(0) * len(names) / max(len(names) - 1, 1))
        return gap > critical * error + 1e-5

    _, missed, cost, _ = judged.counts.columns
    for old_missed, old_cost in zip(old.missed[::-1], old.cost[::-1], strict=True):
        misses_more = worse((missed, new.total), (old_missed[:, None], old.total))
        misses_more &= old.total.any()
        ones = (np.ones(len(each.frames)) for each in (new, old))
        costs_more = worse(*zip((cost, old_cost[:, None]), ones, strict=True))
        if (misses_more | costs_more).all():
            was = 1 - old.weight @ old_missed / max(old.weight @ old.total, 1e-9)
            paid = np.average(old_cost, weights=old.weight)
            now = 1 - judged.misses.value[judged.cost.value <= paid + 1e-5].min(initial=1)
            return (
                f"The baseline found {was:.1%} with {outcome.cost_text(paid)}. At no higher cost, "
                f"{now:.1%} are found now, and chance does not explain the gap."
            )
    return ""
