"""Boxes from the instance images of KITTI semantics and Cityscapes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cpviz.core.choices import Difficulty
from cpviz.core.classes import CITYSCAPES_DYNAMIC, CITYSCAPES_STATIC, VOID
from cpviz.core.errors import FrameError
from cpviz.data.boxes import Box, BoxSource, Corners, beyond, least_height
from cpviz.data.io.images import Size, check_size
from cpviz.data.masks import CITYSCAPES_IDS, read_values

INSTANCE_CLASSES = CITYSCAPES_DYNAMIC
KITTI_STEP = 256
CITYSCAPES_STEP = 1000
_FIRST_THING_ID = 24
# Caravans and trailers have instances but no class, so they become unlabelled regions.
_CLASS_OF_ID = {
    label_id: VOID if index == VOID else index - len(CITYSCAPES_STATIC)
    for label_id, index in CITYSCAPES_IDS.class_of_value
    if label_id >= _FIRST_THING_ID
}


@dataclass(frozen=True)
class InstanceFile(BoxSource):
    """Pixels hold id × step + instance. A crowd is instance 0 in KITTI, and the bare id else."""

    path: Path
    step: int
    difficulty: Difficulty

    @property
    def least_height(self) -> float:
        return least_height(self.difficulty)

    def read(self, size_wh: Size) -> Iterator[Box]:
        import cv2

        values, colours = read_values(self.path, colours=False)
        check_size(self.path, values.shape[::-1], size_wh)
        if colours or (self.step == KITTI_STEP and 0 < values.max() < KITTI_STEP):
            raise FrameError(f"{self.path} is not a 16-bit instance image. Restore the original.")
        label_ids = np.where(values < self.step, values, values // self.step)
        for value in np.flatnonzero(np.bincount(values[label_ids >= _FIRST_THING_ID])).tolist():
            label_id, instance = divmod(value, self.step) if value >= self.step else (value, 0)
            class_id = _CLASS_OF_ID.get(label_id, VOID)
            pixels = (values == value).view(np.uint8)
            if value < self.step or (self.step == KITTI_STEP and instance == 0):
                # One box round scattered patches would excuse all that lies between them.
                patches, _ = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
                yield from (Box(_corners(*cv2.boundingRect(patch)), VOID) for patch in patches)
            else:
                left, top, width, height = cv2.boundingRect(pixels)
                too_small = beyond(self.difficulty, height)
                yield Box(_corners(left, top, width, height), class_id, too_small)


def _corners(left: int, top: int, width: int, height: int) -> Corners:
    return left, top, left + width, top + height
