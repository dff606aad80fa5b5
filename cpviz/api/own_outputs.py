"""Calibrating the outputs of a model that cpviz does not run."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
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
)
from cpviz.api.predictor import Predictor
from cpviz.conformal.bounds import check_share
from cpviz.conformal.calibrator import Evidence, calibrate
from cpviz.conformal.rules import rule_named
from cpviz.conformal.rules.pixel_sets import Sets
from cpviz.conformal.rules.rule import Rule
from cpviz.conformal.summaries.boxes import summarise_boxes
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.choices import DEFAULT_METHOD, Task
from cpviz.core.classes import USUAL_VOID_ID, VOID, group_of, is_dynamic
from cpviz.core.errors import CpvizError, quoted
from cpviz.core.objects import UNKNOWN_OCCLUSION, Objects
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.verdicts import Origin
from cpviz.scoring.sources.source import Identity

_IMAGES_AT_ONCE = 4096


def calibrate_probabilities(
    probabilities: Iterable[Any],
    labels: Iterable[Any],
    *,
    classes: Sequence[str] | None = None,
    dynamic: Sequence[str] | None = None,
    method: str = DEFAULT_METHOD,
    alpha: float = 0.1,
    confidence: float | None = None,
) -> Predictor:
    """Calibrate on independent frames, read one at a time, or on classified images.

    For segmentation, pass (classes, h, w) maps and (h, w) masks in which −1 or 255 is void.
    For classification, pass an (images, classes) array and an (images,) array.

    >>> predictor = calibrate_probabilities([[0.7, 0.2, 0.1]] * 30, [0, 0, 1] * 10)
    >>> predictor.apply([[0.6, 0.3, 0.1]]).sets.tolist()
    [[True, True, False]]
    """
    table = _as_table(probabilities, labels)
    pairs = _paired(*(part[:1] for part in table)) if table else _paired(probabilities, labels)
    first = next(pairs)
    shape = tuple(as_tensor(first[0]).shape)
    if len(shape) not in (1, 3):
        raise CpvizError(
            f"The first probabilities have shape {shape}. Pass a (classes, h, w) map for each "
            "frame, or one (images, classes) array."
        )
    task = Task.SEGMENTATION if len(shape) == 3 else Task.CLASSIFICATION
    names = tuple(map(str, range(shape[0]) if classes is None else classes))
    if unknown := set(() if dynamic is None else dynamic) - set(names):
        raise CpvizError(f"The dynamic class {quoted(min(unknown))} is not one of the classes.")
    moves = is_dynamic if dynamic is None else dynamic.__contains__
    groups = [group_of(name, task is Task.SEGMENTATION and moves(name)) for name in names]
    rule, pairs = rule_named(task, method)(task, names, groups), chain([first], pairs)
    if task is Task.SEGMENTATION:
        summaries = (
            _summarise(rule, as_tensor(maps)[None], as_tensor(mask)[None]) for maps, mask in pairs
        )
    elif table:
        parts = zip(*(part.split(_IMAGES_AT_ONCE) for part in table), strict=True)
        summaries = (
            _summarise(rule, rows[..., None, None], own[:, None, None]) for rows, own in parts
        )
    else:
        chunks = iter(lambda: list(islice(pairs, _IMAGES_AT_ONCE)), [])
        summaries = (_summarise(rule, *_as_frames(images)) for images in chunks)
    return _predictor(rule, summaries, alpha, confidence)


def calibrate_boxes(
    predictions: Iterable[Any],
    truths: Iterable[Any],
    *,
    classes: Sequence[str],
    method: str = DEFAULT_METHOD,
    alpha: float = 0.1,
    confidence: float | None = None,
) -> Predictor:
    """Calibrate on independent frames. Pass every candidate box, down to a very low score.

    A frame's prediction is `supervision.Detections`, or (n, 4) boxes with (n, classes) scores.
    Its truth is `supervision.Detections`, or (m, 4) boxes with (m,) class indices.

    >>> box = [[0, 0, 20, 20]]
    >>> predictor = calibrate_boxes([(box, [[0.6]])] * 30, [(box, [0])] * 30, classes=["car"])
    >>> len(predictor.apply((box, [[0.7]]))), len(predictor.apply((box, [[0.4]])))
    (1, 0)
    """
    names = tuple(map(str, classes))
    groups = [group_of(name, is_dynamic(name)) for name in names]
    rule = rule_named(Task.DETECTION, method)(Task.DETECTION, names, groups)
    summaries = (
        summarise_boxes(*checked_boxes(boxes, len(names)), _objects(truth, len(names)))
        for boxes, truth in _paired(predictions, truths)
    )
    return _predictor(rule, summaries, alpha, confidence)


def _as_table(probabilities: Any, labels: Any) -> tuple[Tensor, Tensor] | None:
    """Classified images that come as two arrays, which are slow to take row by row."""
    arrays = all(isinstance(each, np.ndarray | Tensor) for each in (probabilities, labels))
    if arrays and probabilities.ndim == 2 and labels.shape == probabilities.shape[:1]:
        return as_tensor(probabilities), as_tensor(labels)
    return None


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


def _as_frames(images: Iterable[tuple[Any, Any]]) -> tuple[Tensor, Tensor]:
    """Classified images as frames of one pixel."""
    rows, labels = zip(*((as_tensor(row), as_tensor(label)) for row, label in images), strict=True)
    if len({row.shape for row in rows}) > 1 or any(label.ndim for label in labels):
        raise CpvizError("Pass (images, classes) probabilities and (images,) class indices.")
    return torch.stack(rows)[..., None, None], torch.stack(labels)[:, None, None]


def _summarise(rule: Rule, probabilities: Tensor, labels: Tensor) -> Summary:
    classes = len(rule.classes)
    maps = checked_probabilities(probabilities, classes, 1)
    void = (VOID, USUAL_VOID_ID) if classes <= USUAL_VOID_ID else (VOID,)
    truth = checked_classes(labels, classes, void).to(maps.device)
    if maps.ndim != 4 or maps.shape[2:] != truth.shape[1:] or not truth.numel():
        raise CpvizError(
            f"Probabilities of shape {tuple(maps.shape[1:])} do not fit labels of shape "
            f"{tuple(truth.shape[1:])}. Pass (classes, h, w) and (h, w)."
        )
    scores = [rule.score] if isinstance(rule, Sets) else []
    return summarise_pixels(maps, truth, scores, probe_pixels=0, with_entropy=not scores)


def _objects(truth: Any, classes: int) -> Objects:
    pair = (truth.xyxy, truth.class_id) if hasattr(truth, "xyxy") else truth
    xyxy, class_id = checked_pair(pair, "(n,) class indices")
    xyxy = checked_xyxy(xyxy).cpu().numpy()
    class_id = checked_classes([] if class_id is None else class_id, classes).cpu().numpy()
    if class_id.shape != (len(xyxy),):
        raise CpvizError(f"There are {len(xyxy)} true boxes and {class_id.size} classes for them.")
    return Objects(xyxy, class_id, np.zeros(len(xyxy), bool), np.full(len(xyxy), UNKNOWN_OCCLUSION))


def _predictor(
    rule: Rule, summaries: Iterable[Summary], alpha: float, confidence: float | None
) -> Predictor:
    check_share("α", alpha)
    evidence = Evidence.of_frames([*map(rule.losses, summaries)])
    thresholds = calibrate(rule, evidence, confidence=confidence).cpu()
    identity = Identity(rule.task, "your own model", "", rule.classes, knows_weights=False)
    origin = Origin("your data", len(evidence.unit))
    return Predictor(Calibration(identity, origin, {rule.name: thresholds}, alpha=alpha))
