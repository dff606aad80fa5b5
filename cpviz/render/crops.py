"""Pictures that single out one failure: an object, or a region."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from cpviz.conformal.rules.pixel_rule import PixelDecision
from cpviz.core.predictions import PixelPrediction
from cpviz.data.dataset import Frame, Image
from cpviz.evaluation.inspection import Inspection
from cpviz.render import palette
from cpviz.render.overlays import resized, truth_at
from cpviz.scoring.scorer import Scored

_SIDE = 240
_CONTEXT = 1.5


class Crop(NamedTuple):
    picture: Image
    xyxy: tuple[float, ...]
    """What it shows, in the frame's pixels."""


def outline_class(picture: Image, frame: Frame, class_id: int) -> Image:
    """A light line with a dark halo around a class's labelled pixels, however few they are."""
    if frame.mask is None:
        return picture
    own = cv2.resize(
        (frame.mask == class_id).astype(np.float32),
        picture.shape[1::-1],
        interpolation=cv2.INTER_AREA,
    )
    around = cv2.dilate((own > 0).astype(np.uint8), np.ones((7, 7), np.uint8))
    lines = cv2.findContours(around, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    picture = picture.copy()
    for colour, width in ((palette.INK, 4), (palette.PAPER, 2)):
        cv2.drawContours(picture, lines, -1, palette.rgb(colour), width)
    return picture


def mark_uncovered(scored: Scored, cutoffs: Mapping[int, float], width: int) -> Image:
    """Colour the pixels of these classes whose class is neither the first nor at its cutoff."""
    assert isinstance(scored.prediction, PixelPrediction)
    picture = resized(scored.frame.image, width).copy()
    maps = scored.prediction.at(picture.shape[:2]).numpy()
    truth, best = truth_at(scored.frame, *picture.shape[:2]), maps.max(0)
    for index, cutoff in cutoffs.items():
        picture[(truth == index) & (maps[index] < best.clip(max=cutoff))] = palette.rgb(
            palette.ERROR
        )
    return picture


def crop_region(inspection: Inspection, alpha: float, true_class: int, said: int | None) -> Crop:
    """The largest patch of a class that is not covered, or whose first choice is `said`."""
    decision, frame = inspection.decide(alpha), inspection.frame
    assert isinstance(decision, PixelDecision)
    meant = ~decision.sets[true_class] if said is None else decision.top == said
    marked = (truth_at(frame, *frame.image.shape[:2]) == true_class) & meant.numpy()
    colour = np.array(palette.rgb(palette.LIGHT.accent if true_class == said else palette.ERROR))
    picture, xyxy = frame.image.copy(), _largest_patch(marked)
    picture[marked] = (3 * picture[marked].astype(int) + 2 * colour) // 5
    return Crop(crop_object(picture, xyxy, outlined=False), xyxy)


def _largest_patch(marked: NDArray[np.bool_]) -> tuple[float, ...]:
    patches = cv2.connectedComponentsWithStats(marked.astype(np.uint8))[2]
    # The first is the rest of the picture.
    left, top, width, height, _ = max(patches[1:].tolist() or patches.tolist(), key=lambda p: p[4])
    return left, top, left + width, top + height


def crop_object(image: Image, xyxy: Sequence[float], outlined: bool = True) -> Image:
    """A square with the object outlined at its centre. What lies beyond the picture is dark."""
    corners = np.reshape(xyxy, (2, 2))
    scale = _SIDE / max(_CONTEXT * np.ptp(corners, axis=0).max(), 16 if outlined else 48)
    shift = _SIDE / 2 - scale * corners.mean(0)
    warp = np.column_stack([scale * np.eye(2), shift])
    crop = cv2.warpAffine(image, warp, (_SIDE, _SIDE), borderValue=palette.rgb(palette.INK))
    if not outlined:
        return np.asarray(crop, np.uint8)
    first, second = (corners * scale + shift).round().astype(int).tolist()
    return np.asarray(cv2.rectangle(crop, first, second, palette.rgb(palette.ERROR), 2), np.uint8)
