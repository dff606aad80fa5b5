"""Close-ups of single objects."""

from collections.abc import Sequence

import cv2
import numpy as np

from cpviz.data.dataset import Image
from cpviz.render import palette

_SIDE = 240
_CONTEXT = 1.5


def crop_object(image: Image, xyxy: Sequence[float]) -> Image:
    """A square with the object outlined at its centre. What lies beyond the picture is dark."""
    corners = np.reshape(xyxy, (2, 2))
    scale = _SIDE / max(_CONTEXT * np.ptp(corners, axis=0).max(), 16)
    shift = _SIDE / 2 - scale * corners.mean(0)
    warp = np.column_stack([scale * np.eye(2), shift])
    crop = cv2.warpAffine(image, warp, (_SIDE, _SIDE), borderValue=palette.rgb(palette.INK))
    first, second = (corners * scale + shift).round().astype(int).tolist()
    return np.asarray(cv2.rectangle(crop, first, second, palette.rgb(palette.ERROR), 2), np.uint8)
