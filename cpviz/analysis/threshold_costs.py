"""The objects that set a detector's thresholds, and how many boxes each of them costs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cpviz.conformal.calibrator import Evidence, calibrate
from cpviz.conformal.rules.box_sets import BoxSets
from cpviz.conformal.rules.rule import Losses
from cpviz.conformal.shift.methods import Signals
from cpviz.core.progress import Progress, no_progress
from cpviz.evaluation.evaluation import Evaluation

MOST_LISTED = 24
_LEVEL_COLUMNS = ("object.entry", "object.top_entry", "object.margin")
Place = tuple[int, tuple[float, ...]]
"""A frame's number in the sample, and a label's box."""


@dataclass(frozen=True)
class Cost:
    """In retained boxes a frame."""

    alone: float
    """How many fewer there would be if the model found this object."""
    left: float
    """How many there would be if it also found those listed before. Some only cost together."""


@dataclass(frozen=True)
class _Object:
    batch: int
    row: int
    place: Place
    label: int
    weight: float
    """Its share of its frame's objects that have its threshold."""


def threshold_costs(
    evaluation: Evaluation,
    alpha: float,
    suspected: Collection[Place],
    progress: Progress = no_progress,
) -> tuple[float, list[tuple[Place, int, Cost]]]:
    """The boxes a frame, and the costliest objects with their classes.

    The evaluation must calibrate on all of its frames, without a shift method.
    """
    levels = _levels(evaluation, alpha, [])
    candidates = list(_at_or_beyond(evaluation, levels))
    candidates.sort(key=lambda each: (each.place not in suspected, -each.weight))
    del candidates[MOST_LISTED:]

    def boxes_with(stage: str, choices: Sequence[Sequence[_Object]]) -> list[float]:
        found = [levels]
        for done, own in enumerate(choices, 1):
            found.append(_levels(evaluation, alpha, own))
            progress(stage, done, len(choices))
        return _boxes_per_frame(evaluation, torch.stack(found))

    now, *alone = boxes_with("Pricing objects", [[each] for each in candidates])
    order = sorted(range(len(candidates)), key=alone.__getitem__)
    listed = [candidates[at] for at in order]
    _, *left = boxes_with("Pricing them together", [listed[: at + 1] for at in range(len(listed))])
    rows = zip(listed, order, left, strict=True)
    return now, [(each.place, each.label, Cost(now - alone[at], rest)) for each, at, rest in rows]


def _at_or_beyond(evaluation: Evaluation, levels: Tensor) -> Iterator[_Object]:
    """Those that are missed, and so use up α, and those that are only just found."""
    rule, start = evaluation.rule, 0
    assert isinstance(rule, BoxSets)
    for number, batch in enumerate(evaluation.batches):
        summary = batch.summary.to("cpu")
        frame, label = summary.frame_of("object"), summary["object.class"]
        cell = frame * len(rule.constraints) + rule.constraint_of_class[label]
        weight = 1 / torch.bincount(cell)[cell]
        tighter = (levels.cpu() - 1).clamp(min=0).expand(summary.frames, -1)
        for row in (~rule.covered(summary, tighter)).nonzero()[:, 0].tolist():
            own = evaluation.frames[start + int(frame[row])]
            place = int(own), tuple(summary["object.xyxy"][row].tolist())
            yield _Object(number, row, place, int(label[row]), float(weight[row]))
        start += summary.frames


def _levels(evaluation: Evaluation, alpha: float, found: Sequence[_Object]) -> Tensor:
    """(constraints,) the thresholds, had the model been sure of these objects."""
    rule, device = evaluation.rule, evaluation.batches.device

    def losses() -> Iterator[Losses]:
        for number, batch in enumerate(evaluation.batches):
            own, summary = [each.row for each in found if each.batch == number], batch.summary
            rows = torch.tensor(own, device=device).long()
            sure = {name: summary[name].index_fill(0, rows, 0) for name in _LEVEL_COLUMNS}
            yield rule.losses(replace(summary, columns={**summary.columns, **sure}))

    unit = torch.as_tensor(evaluation.sample.pools[0].kinship.unit[evaluation.frames]).to(device)
    evidence = Evidence(losses(), Signals(unit * 0.0), unit, torch.zeros_like(unit))
    thresholds = calibrate(rule, evidence, confidence=evaluation.experiment.confidence)
    return thresholds.levels([alpha], evidence.signals[:1])[0, 0, 0]


def _boxes_per_frame(evaluation: Evaluation, levels: Tensor) -> list[float]:
    sums = []
    for batch in evaluation.batches:
        meter = evaluation.rule.meter(batch.summary)
        metrics = meter(levels[:, None].expand(-1, batch.summary.frames, -1)).metrics
        sums.append(metrics["boxes_per_frame"].numerator.sum(1))
    return (torch.stack(sums).sum(0) / evaluation.scored).tolist()
