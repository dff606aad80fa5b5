"""Checking what callers pass, and turning it into the engine's values."""

from enum import StrEnum
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from cpviz.core.errors import CpvizError, quoted

Choice = TypeVar("Choice", bound=StrEnum)
_SUM_TOLERANCE = 0.02


def choice(kind: type[Choice], name: str) -> Choice:
    try:
        return kind(name)
    except ValueError:
        word = kind.__name__.lower()
        raise CpvizError(
            f"There is no {word} {quoted(name)}. Choose from: {', '.join(kind)}."
        ) from None


def as_tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach()
    try:
        return torch.from_numpy(np.require(values, requirements=["C", "W"]))
    except (TypeError, ValueError) as error:
        raise CpvizError("Pass arrays of numbers, with classes as indices, not names.") from error


def checked_probabilities(values: Any, classes: int, class_axis: int) -> Tensor:
    probabilities = as_tensor(values).float()
    if probabilities.shape[class_axis] != classes:
        raise CpvizError(
            f"The probabilities have shape {tuple(probabilities.shape)}, and there are {classes} "
            "classes. Pass (classes, h, w) for a frame, or (images, classes)."
        )
    if probabilities.numel():
        sums, least = probabilities.sum(class_axis), probabilities.amin(class_axis)
        if not ((sums - 1).abs().max() <= _SUM_TOLERANCE and least.min() >= 0):
            raise CpvizError(
                f"The probabilities of shape {tuple(probabilities.shape)} must be at least 0 and "
                "add up to 1 over classes. Pass (classes, h, w) for a frame, or (images, classes), "
                "and apply a softmax to logits first."
            )
    return probabilities


def checked_classes(values: Any, classes: int, void: tuple[int, ...] = ()) -> Tensor:
    """Class indices, with each of the `void` values turned into −1."""
    indices = as_tensor(values)
    if indices.numel() and indices.is_floating_point():
        raise CpvizError(f"Labels must be whole class indices, not {indices.dtype}.")
    indices = indices.long()
    is_void = torch.isin(indices, indices.new_tensor(void))
    if (unknown := indices[~is_void & ((indices < 0) | (indices >= classes))]).numel():
        raise CpvizError(f"The label {int(unknown[0])} is not one of the {classes} classes.")
    return indices.masked_fill(is_void, -1)


def checked_xyxy(values: Any) -> Tensor:
    xyxy = as_tensor(values).float()
    xyxy = xyxy if xyxy.numel() else xyxy.reshape(0, 4)
    if xyxy.shape[1:] != (4,) or not (xyxy[:, 2:] >= xyxy[:, :2]).all():
        raise CpvizError("Boxes must be (n, 4) rows of left, top, right, bottom.")
    return xyxy


def checked_pair(boxes: Any, second: str) -> tuple[Any, Any]:
    if not isinstance(boxes, tuple | list) or len(boxes) != 2:
        raise CpvizError(f"Pass `supervision.Detections`, or a pair of (n, 4) boxes and {second}.")
    return boxes[0], boxes[1]


def checked_boxes(boxes: Any, classes: int) -> tuple[Tensor, Tensor]:
    """From `supervision.Detections`, or a pair of (n, 4) boxes and (n, classes) scores."""
    if hasattr(boxes, "xyxy"):
        xyxy = checked_xyxy(boxes.xyxy)
        scores = torch.zeros(len(xyxy), classes)
        if len(xyxy):
            if boxes.class_id is None or boxes.confidence is None:
                raise CpvizError("Predicted detections need both `class_id` and `confidence`.")
            class_id = checked_classes(boxes.class_id, classes)
            scores[torch.arange(len(xyxy)), class_id] = as_tensor(boxes.confidence).float()
    else:
        corners, values = checked_pair(boxes, "(n, classes) scores")
        xyxy, scores = checked_xyxy(corners), as_tensor(values).float()
        scores = scores if scores.numel() else scores.reshape(0, classes)
    if scores.shape != (len(xyxy), classes) or not ((scores >= 0) & (scores <= 1)).all():
        raise CpvizError(
            f"Scores must be ({len(xyxy)} boxes, {classes} classes) between 0 and 1; got shape "
            f"{tuple(scores.shape)}."
        )
    return xyxy, scores
