"""The figures and sentences beside the picture, written out for every α."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cpviz.conformal.metrics import METRICS
from cpviz.core.choices import DEFAULT_METHOD, Task
from cpviz.evaluation.calibration import Role
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.results import Result, frame_gap
from cpviz.evaluation.verdicts import Promise, Standing
from cpviz.render.layers import ALPHAS
from cpviz.scoring.scorer import Scored

_CURVE_POINTS = 80
_AXES = {"kept_labelled": "error vs kept", "coverage": "false vs coverage"}
_UNCERTIFIED = (Standing.UNPROVEN, Standing.TRIVIAL, Standing.TOO_FEW, Standing.UNREACHABLE)


def columns_of(task: Task) -> tuple[str, ...]:
    if task is Task.DETECTION:
        return "coverage", "boxes_per_frame", "precision", "margin"
    return "coverage", "abstained", "silent_errors", "set_size"


def frame_readout(scored: Scored, abstained: Tensor | None = None) -> dict[str, Any]:
    """`abstained` is the striped share of the picture at each α, which a record only estimates."""
    task = scored.scorer.task
    readout = {"task": task, "title": task.capitalize()}
    if not isinstance(scored, Inspection):
        return readout
    measured = scored.metrics(ALPHAS) | ({} if abstained is None else {"abstained": abstained})
    columns = [
        {
            "figure": name,
            "label": METRICS[name].label,
            "help": METRICS[name].meaning,
            "texts": list(map(METRICS[name].text, measured[name].tolist())),
        }
        for name in columns_of(task)
        if name in measured
    ]
    calibration, weather = scored.calibration, scored.shot.weather
    details = [calibration.method] * (calibration.method != DEFAULT_METHOD)
    if weather and calibration.origin.weather == str(weather):
        details.append("calibrated in this weather")
    details += ["the model was fitted on this frame"] * scored.fitted
    # Weather can make even a frame that calibrated unfamiliar.
    if scored.alarm:
        details.append("this frame is unfamiliar")
    elif scored.role is Role.CALIBRATED:
        details.append("this frame helped to calibrate")
    promises = list(map(scored.promise, ALPHAS))
    return readout | {
        "detail": " · ".join(details),
        "columns": columns,
        "promises": [
            {"standing": each.standing, "headline": each.headline, "text": each.details}
            for each in promises
        ],
        "gaps": list(map(frame_gap, promises, ALPHAS, measured["coverage"].tolist())),
        "limit": _limit(task, promises),
    }


def _limit(task: Task, promises: Sequence[Promise]) -> dict[str, Any] | None:
    """The largest stop of α that the calibration does not certify, whatever the frame."""
    standings = [each.standing for each in promises]
    short = [not each.is_guarantee and each is not Standing.WITHDRAWN for each in standings]
    if all(short):
        short = [each in _UNCERTIFIED for each in standings]
    if not any(short):
        return None
    stop = max(at for at, is_short in enumerate(short) if is_short)
    text = f"The calibration cannot certify {task} at α = {ALPHAS[stop]:g} or less."
    return {"stop": stop, "text": f"{text} {promises[stop].headline}"}


def measured_readout(evaluation: Evaluation) -> dict[str, Any]:
    curve, results = evaluation.curve, evaluation.results(ALPHAS)
    points = torch.stack([curve.x, curve.risk], 1)
    if len(points) > _CURVE_POINTS:
        points = points[torch.linspace(0, len(points) - 1, _CURVE_POINTS).long()]
    return {
        "label": f"{results[0].n_test} test frames",
        "texts": {
            name: list(map(METRICS[name].text, _values(results, name)))
            for name in columns_of(evaluation.experiment.task)
        },
        "gaps": [each.gap() for each in results],
        "broken": [each.broken for each in results],
        "axes": _AXES[curve.x_name],
        "curve": points.double().round(decimals=4).tolist(),
        "markers": marker_places(evaluation),
    }


def marker_places(evaluation: Evaluation) -> list[tuple[float, float] | None]:
    """Where each α lies on the risk curve. What keeps nothing has no risk."""
    results = evaluation.results(ALPHAS)
    places = zip(_values(results, evaluation.curve.x_name), _values(results, "risk"), strict=True)
    return [None if math.isnan(x) else (x, 0 if math.isnan(risk) else risk) for x, risk in places]


def _values(results: Sequence[Result], metric: str) -> list[float]:
    return [each[metric] if metric in each.figures else math.nan for each in results]
