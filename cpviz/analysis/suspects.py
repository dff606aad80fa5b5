"""Labels that may be wrong, and those of masks and whole pictures that a model disputes."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np

from cpviz.core.classes import VOID
from cpviz.core.predictions import PixelPrediction
from cpviz.data.dataset import Frame

LEAST_SCORE = 0.02
_LONGEST_SIDE = 400
"""Masks are judged at this size, which is about what models resolve."""
_TINY = 1e-4


class Kind(StrEnum):
    MISSING = "missing"
    SWAPPED = "swapped"
    MISPLACED = "misplaced"
    REGION = "region"
    HARD = "hard"
    """Nothing speaks against the label, but it helps to set the threshold."""


@dataclass(frozen=True)
class Doubt:
    """Classes are the model's indices, and boxes are in the frame's working pixels."""

    kind: Kind
    score: float
    """From 0 to 1. It ranks, and is no probability."""
    label: int | None
    said: int | None
    xyxy: tuple[float, ...] = ()
    """The label's box, or where one is missing, or around the region."""
    said_xyxy: tuple[float, ...] = ()
    """The model's box, where it differs."""


def doubt_image(frame: Frame, prediction: PixelPrediction) -> Iterator[Doubt]:
    chances, label = prediction.probabilities.flatten(), frame.image_class
    if label is not None and label != VOID and (lead := float(chances.max() - chances[label])) > 0:
        yield Doubt(Kind.SWAPPED, lead, label, int(chances.argmax()))


def doubt_mask(frame: Frame, prediction: PixelPrediction) -> Iterator[Doubt]:
    """A wrong label is disputed all over its region, and a model's error mostly at the edge."""
    assert frame.mask is not None
    scale = min(1, _LONGEST_SIDE / max(frame.working_wh))
    size_wh = [max(1, round(side * scale)) for side in frame.working_wh]
    truth = cv2.resize(frame.mask, size_wh, interpolation=cv2.INTER_NEAREST_EXACT)
    chances = prediction.at(truth.shape).numpy()
    top, to_frame = chances.argmax(0), np.divide(frame.working_wh * 2, size_wh * 2)
    for label in np.unique(truth[truth != VOID]).tolist():
        own = truth == label
        regions, areas = _pieces(own)
        disputed = own & (top != label) & (chances[label] < 0.1)
        core = cv2.morphologyEx(disputed.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        patches, boxes = _pieces(core.view(bool))
        for number, (left, above, width, height, area) in enumerate(boxes[1:].tolist(), 1):
            rows, columns = (patches == number).nonzero()
            mean = chances[:, rows, columns].mean(1)
            said = int(mean.argmax())
            share = area / areas[regions[rows[0], columns[0]], cv2.CC_STAT_AREA]
            odds = mean[said] ** 4 / (mean[label] + _TINY) * (0.1 + share) * area / truth.size
            corners = np.array([left, above, left + width, above + height]) * to_frame
            yield Doubt(Kind.REGION, float(odds / (1 + odds)), label, said, (*corners.tolist(),))


def _pieces(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's connected piece, and each piece's box and area. Piece 0 is the rest."""
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return pieces, boxes
