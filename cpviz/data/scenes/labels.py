"""Masks and boxes, read from the record of who owns each pixel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cpviz.core.classes import CITYSCAPES
from cpviz.core.objects import Objects

OBJECT_CLASSES = ("car", "truck", "bus", "person", "rider", "bicycle")
_HIDDEN_SHARES = (0.1, 0.5)
_LARGELY_HIDDEN = 2
# KITTI's moderate level: 25 of 375 rows.
_SMALLEST_SHARE_OF_HEIGHT = 25 / 375


@dataclass
class Owner:
    """A class of the background, or one object."""

    label: str
    drawn: float = 0
    """The pixels of the frame that it would cover with nothing in front of it."""


def read_labels(
    owner_map: np.ndarray, owners: list[Owner], metres: np.ndarray
) -> tuple[NDArray[np.int16], Objects]:
    mask = np.array([CITYSCAPES.index(owner.label) for owner in owners], np.int16)[owner_map]
    visible = np.bincount(owner_map.ravel(), minlength=len(owners))
    seen = [i for i, owner in enumerate(owners) if owner.label in OBJECT_CLASSES and visible[i]]
    xyxy = np.array([_extent(owner_map == index) for index in seen], np.float32).reshape(-1, 4)
    occlusion = np.digitize([1 - visible[i] / owners[i].drawn for i in seen], _HIDDEN_SHARES)
    small = xyxy[:, 3] - xyxy[:, 1] < _SMALLEST_SHARE_OF_HEIGHT * len(owner_map)
    return mask, Objects(
        xyxy=xyxy,
        class_id=np.array([OBJECT_CLASSES.index(owners[i].label) for i in seen], np.int64),
        ignored=small | (occlusion == _LARGELY_HIDDEN),
        occlusion=occlusion.astype(np.int64),
        distance_m=np.array([np.median(metres[owner_map == i]) for i in seen], np.float32),
    )


def _extent(pixels: np.ndarray) -> tuple[int, int, int, int]:
    columns, rows = np.flatnonzero(pixels.any(0)), np.flatnonzero(pixels.any(1))
    return columns[0], rows[0], columns[-1] + 1, rows[-1] + 1
