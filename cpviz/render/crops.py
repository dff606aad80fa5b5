"""Pictures that single out one failure: an object, or one confusion of classes."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from cpviz.conformal.summaries.scores import top_class
from cpviz.core.predictions import PixelPrediction
from cpviz.data.dataset import Image
from cpviz.render import palette
from cpviz.render.overlays import resized, truth_at
from cpviz.scoring.scorer import Scored

_SIDE = 240
_CONTEXT = 1.5


def mark_confusion(scored: Scored, true_class: int, said: int, width: int) -> Image:
    """Colour the pixels of one true class for which the model's first choice is `said`."""
    assert isinstance(scored.prediction, PixelPrediction)
    picture = resized(scored.frame.image, width).copy()
    size = picture.shape[:2]
    top = top_class(scored.prediction.at(size).flatten(1)[None]).view(size).numpy()
    marked = (truth_at(scored.frame, *size) == true_class) & (top == said)
    colour = np.array(palette.rgb(palette.LIGHT.accent if true_class == said else palette.ERROR))
    picture[marked] = (picture[marked] + 2 * colour) // 3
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


def crop_object(image: Image, xyxy: Sequence[float]) -> Image:
    """A square with the object outlined at its centre. What lies beyond the picture is dark."""
    corners = np.reshape(xyxy, (2, 2))
    scale = _SIDE / max(_CONTEXT * np.ptp(corners, axis=0).max(), 16)
    shift = _SIDE / 2 - scale * corners.mean(0)
    warp = np.column_stack([scale * np.eye(2), shift])
    crop = cv2.warpAffine(image, warp, (_SIDE, _SIDE), borderValue=palette.rgb(palette.INK))
    first, second = (corners * scale + shift).round().astype(int).tolist()
    return np.asarray(cv2.rectangle(crop, first, second, palette.rgb(palette.ERROR), 2), np.uint8)
