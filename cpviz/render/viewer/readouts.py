"""The figures and sentences beside the picture, written out for every α."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
import xxhash

from cpviz.core.choices import Task
from cpviz.evaluation.inspection import Inspection, Role
from cpviz.evaluation.verdicts import Promise
from cpviz.render.layers import ALPHAS
from cpviz.render.viewer.memo import Memo
from cpviz.render.viewer.scene import Measured, Reading

_CURVE_POINTS = 80
_ROLES = {
    Role.NEW: "",
    Role.CALIBRATED: "this frame helped to calibrate",
    Role.FITTED: "the model was fitted on this frame",
}
_AXES = {"kept": "error vs kept", "coverage": "false vs coverage"}
_PROMISES: Memo[list[dict[str, str]]] = Memo(64 * len(ALPHAS), len)


@dataclass(frozen=True)
class Column:
    figure: str
    label: str
    help: str
    pattern: str = "{:.1%}"
    complement: bool = False

    def shown(self, value: float) -> float:
        return max(0, 1 - value) if self.complement else value

    def texts(self, values: Iterable[float]) -> list[str]:
        return ["–" if math.isnan(v) else self.pattern.format(self.shown(v)) for v in values]


_PIXEL_COLUMNS = (
    Column("coverage", "Coverage", "The share whose true class is in the output."),
    Column("kept", "Abstained", "The share that gets no single class.", complement=True),
    Column("silent_errors", "Silent errors", "The share that gets a single, wrong class."),
    Column("set_size", "Set size", "The mean number of classes in a set.", "{:.2f}"),
)
_BOX_COLUMNS = (
    Column("coverage", "Coverage", "The share of objects that get a box with their class."),
    Column("boxes_per_frame", "Boxes", "Retained boxes in a frame.", "{:.3g}"),
    Column("precision", "Precision", "The share of retained boxes that match an object."),
    Column("margin", "Margin", "How far each side is moved out, as a share of the box."),
)


def frame_readout(reading: Reading) -> dict[str, Any]:
    task = reading.scorer.card.task
    readout = {"task": task, "title": task.capitalize()}
    if not isinstance(reading, Inspection):
        return readout
    figures = reading.figures(ALPHAS)
    columns = [
        {
            "figure": each.figure,
            "label": each.label,
            "help": each.help,
            "texts": each.texts(figures[each.figure].tolist()),
        }
        for each in columns_of(task)
        if each.figure in figures
    ]
    return readout | {
        "detail": " · ".join(filter(None, (reading.stored.method, _ROLES[reading.role]))),
        "columns": columns,
        "promises": _PROMISES.get(
            promise_key(reading), lambda: [_sentence(reading.promise(alpha)) for alpha in ALPHAS]
        ),
    }


def promise_key(inspection: Inspection) -> Hashable:
    """Equal for inspections whose promises are equal at every α, as most frames' are."""
    stored, calibration = inspection.stored, inspection.stored.calibration
    losses = (calibration.total_loss, calibration.units)
    return (
        (stored.scope, stored.source, stored.method, calibration.shift, calibration.confidence),
        inspection.situation,
        *(xxhash.xxh3_128_digest(each.numpy().tobytes()) for each in losses),
    )


def measured_readout(measured: Measured) -> dict[str, Any]:
    curve = measured.curve
    points = torch.stack([curve.x, curve.risk], 1)
    if len(points) > _CURVE_POINTS:
        points = points[torch.linspace(0, len(points) - 1, _CURVE_POINTS).long()]
    return {
        "label": f"{measured.results[0].n_test} test frames",
        "texts": {
            each.figure: each.texts(_values(measured, each.figure))
            for each in columns_of(measured.task)
        },
        "axes": _AXES[curve.x_name],
        "curve": points.double().round(decimals=4).tolist(),
        "markers": marker_places(measured),
    }


def marker_places(measured: Measured) -> list[tuple[float, float] | None]:
    """Where each α lies on the risk curve. What keeps nothing has no risk."""
    places = zip(_values(measured, measured.curve.x_name), _values(measured, "risk"), strict=True)
    return [None if math.isnan(x) else (x, 0 if math.isnan(risk) else risk) for x, risk in places]


def _values(measured: Measured, figure: str) -> list[float]:
    found = (each.figures.get(figure) for each in measured.results)
    return [math.nan if each is None else each.value for each in found]


def columns_of(task: Task) -> tuple[Column, ...]:
    return _BOX_COLUMNS if task is Task.DETECTION else _PIXEL_COLUMNS


def _sentence(promise: Promise) -> dict[str, str]:
    """The standing is shown as a badge that opens the sentence."""
    rest = str(promise).removeprefix(promise.standing).lstrip(":. ")
    return {"standing": promise.standing, "text": rest}
