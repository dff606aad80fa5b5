"""Calibrating the outputs of a model that cpviz does not run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cpviz.api.arguments import (
    as_tensor,
    checked_boxes,
    checked_classes,
    checked_pair,
    checked_probabilities,
    checked_xyxy,
    choice,
)
from cpviz.api.predictor import OWN_MODEL, Predictor
from cpviz.conformal.bounds import check_share
from cpviz.conformal.rules import make_rule
from cpviz.conformal.rules.pixel_sets import Sets
from cpviz.conformal.rules.rule import Losses, Rule
from cpviz.conformal.shift.methods import Signals
from cpviz.conformal.summaries.boxes import summarise_boxes
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.conformal.summaries.summary import Summary
from cpviz.conformal.thresholds import Calibration, Evidence, calibrate, calibrate_pooled
from cpviz.core.choices import Method, Task
from cpviz.core.classes import USUAL_VOID_ID, VOID, is_dynamic
from cpviz.core.errors import CpvizError
from cpviz.core.objects import UNKNOWN_OCCLUSION, Objects
from cpviz.data.signature import SIGNATURE_BYTES
from cpviz.evaluation.calibration import StoredCalibration
from cpviz.evaluation.scope import Scope, Source


def calibrate_probabilities(
    probabilities: Iterable[Any],
    labels: Iterable[Any],
    *,
    classes: Sequence[str] | None = None,
    dynamic: Sequence[str] | None = None,
    method: str = Method.SETS,
    alpha: float = 0.1,
    confidence: float | None = None,
) -> Predictor:
    """Calibrate on independent frames, read one at a time, or on classified images.

    For segmentation, pass (classes, h, w) maps and (h, w) masks in which −1 or 255 is void.
    For classification, pass an (images, classes) array and an (images,) array.
    """
    pairs = _paired(probabilities, labels)
    first = next(pairs)
    shape = tuple(as_tensor(first[0]).shape)
    if len(shape) not in (1, 3):
        raise CpvizError(
            f"The first probabilities have shape {shape}. Pass a (classes, h, w) map for each "
            "frame, or one (images, classes) array."
        )
    task = Task.SEGMENTATION if len(shape) == 3 else Task.CLASSIFICATION
    frames: Iterable[tuple[Any, Any]] = chain([first], pairs)
    if task is Task.CLASSIFICATION:
        frames = [_as_one_frame(frames)]
    names = tuple(map(str, range(shape[0]) if classes is None else classes))
    if unknown := set(() if dynamic is None else dynamic) - set(names):
        raise CpvizError(f"The dynamic class '{min(unknown)}' is not one of the classes.")
    flags = tuple(
        task is Task.SEGMENTATION and (is_dynamic(name) if dynamic is None else name in dynamic)
        for name in names
    )
    rule = make_rule(task, choice(Method, method), names, flags)
    summaries = (_summarise_frame(rule, len(names), *pair) for pair in frames)
    scope = Scope(task, OWN_MODEL, "", names, flags)
    return _predictor(scope, Method(method), rule, summaries, alpha, confidence)


def calibrate_boxes(
    predictions: Iterable[Any],
    truths: Iterable[Any],
    *,
    classes: Sequence[str],
    method: str = Method.SETS,
    alpha: float = 0.1,
    confidence: float | None = None,
) -> Predictor:
    """Calibrate on independent frames. Pass every candidate box, down to a very low score.

    A frame's prediction is `supervision.Detections`, or (n, 4) boxes with (n, classes) scores.
    Its truth is `supervision.Detections`, or (m, 4) boxes with (m,) class indices.
    """
    scope = Scope(Task.DETECTION, OWN_MODEL, "", tuple(map(str, classes)), (False,) * len(classes))
    rule = make_rule(scope.task, choice(Method, method), scope.classes, scope.dynamic)
    summaries = (
        summarise_boxes(*checked_boxes(boxes, len(classes)), _objects(truth, len(classes)))
        for boxes, truth in _paired(predictions, truths)
    )
    return _predictor(scope, Method(method), rule, summaries, alpha, confidence)


def _paired(outputs: Iterable[Any], labels: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    missing, count = object(), 0
    outputs, labels = iter(outputs), iter(labels)
    while (pair := (next(outputs, missing), next(labels, missing)))[0] is not missing:
        if pair[1] is missing:
            break
        count += 1
        yield pair
    if not count or any(each is not missing for each in pair):
        raise CpvizError(f"Pass one label for each frame's output; only {count} pair up.")


def _as_one_frame(images: Iterable[tuple[Any, Any]]) -> tuple[Tensor, Tensor]:
    """Classified images as the pixels of one row."""
    rows, labels = zip(*((as_tensor(row), as_tensor(label)) for row, label in images), strict=True)
    if len({row.shape for row in rows}) > 1 or any(label.ndim for label in labels):
        raise CpvizError("Pass (images, classes) probabilities and (images,) class indices.")
    return torch.stack(rows, 1)[:, None], torch.stack(labels)[None]


def _summarise_frame(rule: Rule, classes: int, probabilities: Any, labels: Any) -> Summary:
    maps = checked_probabilities(probabilities, classes, 0)
    void = (VOID, USUAL_VOID_ID) if classes <= USUAL_VOID_ID else (VOID,)
    truth = checked_classes(labels, classes, void).to(maps.device)
    if maps.ndim != 3 or maps.shape[1:] != truth.shape or not truth.numel():
        raise CpvizError(
            f"Probabilities of shape {tuple(maps.shape)} do not fit labels of shape "
            f"{tuple(truth.shape)}. Pass (classes, h, w) and (h, w)."
        )
    scores = [rule.score] if isinstance(rule, Sets) else []
    return summarise_pixels(
        maps[None], truth[None], scores, probe_pixels=0, with_entropy=not scores
    )


def _objects(truth: Any, classes: int) -> Objects:
    pair = (truth.xyxy, truth.class_id) if hasattr(truth, "xyxy") else truth
    xyxy, class_id = checked_pair(pair, "(n,) class indices")
    xyxy = checked_xyxy(xyxy).cpu().numpy()
    class_id = checked_classes([] if class_id is None else class_id, classes).cpu().numpy()
    if class_id.shape != (len(xyxy),):
        raise CpvizError(f"There are {len(xyxy)} true boxes and {class_id.size} classes for them.")
    return Objects(xyxy, class_id, np.zeros(len(xyxy), bool), np.full(len(xyxy), UNKNOWN_OCCLUSION))


def _predictor(
    scope: Scope,
    method: Method,
    rule: Rule,
    summaries: Iterable[Summary],
    alpha: float,
    confidence: float | None,
) -> Predictor:
    check_share("α", alpha)
    losses = Losses(*map(torch.cat, zip(*map(rule.losses, summaries), strict=True)))
    calibration: Calibration
    if scope.task is Task.CLASSIFICATION:
        calibration, frames = calibrate_pooled(rule, losses, confidence), int(losses.totals[0, 0])
    else:
        frames = len(losses.totals)
        evidence = Evidence.of_frames(losses, Signals(losses.totals.new_zeros(frames)))
        calibration = calibrate(rule, evidence, confidence=confidence)
    no_signatures = np.zeros((0, SIGNATURE_BYTES), np.uint8)
    stored = StoredCalibration(
        scope, Source("your data", frames), {method: calibration.cpu()}, None, no_signatures
    )
    return Predictor(replace(stored, alpha=alpha))
