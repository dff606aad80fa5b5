"""From a model's raw numbers to a prediction."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from cpviz.core.choices import Task
from cpviz.core.classes import VOID
from cpviz.core.errors import CpvizError
from cpviz.core.predictions import BoxPrediction, PixelPrediction
from cpviz.core.spilling import empty_maps, let_go
from cpviz.data.io.images import Size, nearest_indices
from cpviz.scoring.sources.source import Identity

LOGITS, PROBABILITIES = FORMS = ("logits", "probabilities")
_SUM_TOLERANCE = 0.02
_UNDERSHOOT = -0.25
"""Probabilities that were enlarged bicubically dip below zero."""
_VALUES_AT_ONCE = 1 << 22
_HIGH_CUT = 0.1
_BOXES_THAT_SHOW_A_CUT = 20
_PIXELS_THAT_SHOW_A_FORM = 64


def class_maps(values: NDArray[Any], task: Task, classes: int, name: object) -> NDArray[Any]:
    """A (classes, h, w) view of one frame's scores."""
    shape, axes = values.shape, 3 if task is Task.SEGMENTATION else 1
    if values.dtype.kind != "f":
        raise CpvizError(
            f"{name} holds {values.dtype} values, as labels do. cpviz needs each class's logit or "
            "probability, from before the argmax."
        )
    values = values[0] if values.ndim == axes + 1 and len(values) == 1 else values
    if values.ndim != axes or not values.size or classes not in (len(values), values.shape[-1]):
        wanted = f"({classes}, h, w) or (h, w, {classes})" if axes == 3 else f"({classes},)"
        raise CpvizError(
            f"{name} has the shape {shape}, and {task} with {classes} classes needs {wanted}. "
            "Check the task and the class list."
        )
    if axes == 1:
        return values[:, None, None]
    return values if len(values) == classes else values.transpose(2, 0, 1)


def evident_form(maps: NDArray[Any]) -> str | None:
    """None where they may be logits, or else sigmoids or percentages."""
    down, across = (max(1, side // _PIXELS_THAT_SHOW_A_FORM) for side in maps.shape[1:])
    some = _copied(maps, slice(None, None, down), slice(None, None, across))
    if _are_probabilities(some):
        return PROBABILITIES
    # A NaN is reported where the values are read.
    return None if some.min() >= 0 else LOGITS


def _are_probabilities(maps: torch.Tensor) -> bool:
    return bool((maps.sum(0) - 1).abs().max() <= _SUM_TOLERANCE and maps.min() >= _UNDERSHOOT)


def unclear_form(name: object, remedy: str) -> CpvizError:
    return CpvizError(
        f"The scores of {name} are never negative and do not add up to 1, so they may or may not "
        f"be logits. If they are, {remedy}. Otherwise divide them by their sum."
    )


def pixel_prediction(maps: NDArray[Any], form: str, size_wh: Size, name: object) -> PixelPrediction:
    """Makes one float32 copy, no finer than the frame's labels."""
    _, height, width = maps.shape
    if height > size_wh[1] and width > size_wh[0]:
        own = _copied(maps, *nearest_indices((width, height), size_wh))
    else:
        own = _copied(maps, slice(None), slice(None))
    for band in own.split(max(1, _VALUES_AT_ONCE // own[:, 0].numel()), 1):
        _make_probabilities(band, form, name)
        let_go(own)
    return PixelPrediction(own, torch.zeros(0))


def _copied(maps: NDArray[Any], rows: Any, columns: Any) -> torch.Tensor:
    """Some rows and columns as float32. Large maps are read a part at a time."""
    own = empty_maps(len(maps), *maps[0][rows][:, columns].shape)
    step = max(1, _VALUES_AT_ONCE // maps[0].size)
    for some in (slice(start, start + step) for start in range(0, len(maps), step)):
        own.numpy()[some] = maps[some][:, rows][:, :, columns]
        let_go(own)
        let_go(maps)
    return own


def _make_probabilities(values: torch.Tensor, form: str, name: object) -> None:
    if not (top := values.amax(0)).isfinite().all():
        raise CpvizError(f"{name} holds NaN or infinite scores. Check the model and its precision.")
    if form == LOGITS:
        values.sub_(top).exp_()
    elif not _are_probabilities(values):
        raise CpvizError(
            f"{name} is read as probabilities, but they do not add up to 1 over its classes. Give "
            "logits or probabilities throughout."
        )
    values.clamp_(min=0).div_(values.sum(0))


def stated_or_evident(
    values: NDArray[Any], model: Identity, stated: str | None, size_wh: Size, remedy: str
) -> PixelPrediction:
    """For what a model has just returned."""
    name = Path(model.model).name
    maps = class_maps(values, model.task, len(model.classes), name)
    if not (form := stated or evident_form(maps)):
        raise unclear_form(name, remedy)
    return pixel_prediction(maps, form, size_wh, name)


class Rows(NamedTuple):
    """One frame's detections, with a class and a score each."""

    xyxy: NDArray[Any]
    class_id: NDArray[Any]
    """An index into the classes, or VOID."""
    score: NDArray[Any]

    @staticmethod
    def none() -> "Rows":
        return Rows(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0))

    def by_box(self, classes: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """(n, 4) and (n, classes). Rows with the same corners and other classes are one box."""
        xyxy, class_id, score = (each[self.class_id != VOID] for each in self)
        boxes: dict[tuple[object, int], int] = {}
        repeats = Counter[object]()
        places = []
        for row in zip(map(tuple, xyxy.tolist()), class_id.tolist(), strict=True):
            repeats[row] += 1
            places.append(boxes.setdefault((row[0], repeats[row]), len(boxes)))
        corners, scores = np.zeros((len(boxes), 4)), np.zeros((len(boxes), classes))
        corners[places], scores[places, class_id] = xyxy, score
        return corners, scores


def check_boxes(xyxy: NDArray[Any], scores: NDArray[Any], name: object) -> None:
    if not (np.isfinite(xyxy).all() and np.isfinite(scores).all()):
        raise CpvizError(f"{name} holds a NaN or an infinite number. Check the model.")
    if len(wrong := scores[(scores < 0) | (scores > 1)]):
        raise CpvizError(
            f"{name} has the score {wrong[0]:g}. Scores run from 0 to 1: apply a sigmoid to "
            "logits, or divide percentages by 100."
        )
    if (xyxy[:, 2:] < xyxy[:, :2]).any():
        raise CpvizError(f"{name} has a box that ends before it starts. Check the boxes' form.")


def require_pixels(xyxy: NDArray[Any], name: object) -> None:
    if xyxy.any() and xyxy.max() <= 2:
        raise CpvizError(
            f"The boxes of {name} all lie within 2 pixels of the corner, so they are shares of the "
            "picture. Multiply them by its width and height."
        )


def box_prediction(xyxy: NDArray[Any], scores: NDArray[Any], name: object) -> BoxPrediction:
    check_boxes(xyxy, scores, name)
    order = np.argsort(-scores.max(1), kind="stable")
    corners, values = (torch.from_numpy(each[order].astype(np.float32)) for each in (xyxy, scores))
    return BoxPrediction(corners, values, torch.zeros(0))


def cut_notes(lowest: float, boxes: int, name: object) -> list[str]:
    if lowest < _HIGH_CUT or boxes < _BOXES_THAT_SHOW_A_CUT:
        return []
    return [
        f"No score of {name} is below {lowest:.2f}, so its detections seem to have been cut there. "
        "No threshold can cover what was cut: keep scores down to 0.001."
    ]
