"""Labelled boxes, as every reader hands them over."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cpviz.core.choices import Difficulty
from cpviz.core.classes import VOID
from cpviz.core.errors import FrameError
from cpviz.core.objects import UNKNOWN_OCCLUSION, Objects
from cpviz.data.io.images import Size

Corners = tuple[float, float, float, float]

# The KITTI devkit's least height in pixels, most occlusion and most truncation.
_BOUNDS = {
    Difficulty.EASY: (40, 0, 0.15),
    Difficulty.MODERATE: (25, 1, 0.30),
    Difficulty.HARD: (25, 2, 0.50),
}


@dataclass(frozen=True)
class Box:
    """One row of a label file, in the pixels of the upright picture."""

    xyxy: Corners
    class_id: int
    """VOID for a region that was left unlabelled."""
    ignored: bool = False
    occlusion: int = UNKNOWN_OCCLUSION
    distance_m: float = np.nan

    @staticmethod
    def around(points: Sequence[float], class_id: int) -> "Box":
        """From x, y, x, y and so on."""
        across, down = points[::2], points[1::2]
        return Box((min(across), min(down), max(across), max(down)), class_id)

    @property
    def area(self) -> float:
        left, top, right, bottom = self.xyxy
        return (right - left) * (bottom - top)


def checked_corners(numbers: Iterable[float], place: str) -> Corners:
    left, top, right, bottom = numbers
    if right < left or bottom < top:
        raise FrameError(
            f"{place}: the box ({left:g}, {top:g}) to ({right:g}, {bottom:g}) ends before it "
            "starts. Correct it."
        )
    return left, top, right, bottom


def beyond(
    difficulty: Difficulty, height: float, occlusion: float = 0, truncation: float = 0
) -> bool:
    """Whether an object is too small, hidden or cut off to count at this level."""
    if difficulty == Difficulty.ALL:
        return False
    min_height, max_occlusion, max_truncation = _BOUNDS[difficulty]
    return height < min_height or occlusion > max_occlusion or truncation > max_truncation


def least_height(difficulty: Difficulty) -> float:
    return _BOUNDS[difficulty][0] if difficulty in _BOUNDS else 0


class BoxSource(ABC):
    """A frozen dataclass whose fields are all that `read` depends on."""

    @abstractmethod
    def read(self, size_wh: Size) -> Iterable[Box]: ...

    @property
    def least_height(self) -> float:
        """Of the objects that count, in the file's pixels."""
        return 0


def to_objects(
    boxes: Iterable[Box], original_wh: Size, working_wh: Size, least: float = 0
) -> Objects:
    """Clip to the picture and scale with it. A box with no area in view is no object."""
    rows = list(boxes)
    xyxy = np.array([box.xyxy for box in rows], np.float64).reshape(-1, 4)
    xyxy = xyxy.clip(0, original_wh * 2) * np.divide(working_wh * 2, original_wh * 2)
    class_id = np.array([box.class_id for box in rows], np.int64)
    in_view = (xyxy[:, 2:] > xyxy[:, :2]).all(1)
    is_object = in_view & (class_id != VOID)
    return Objects(
        xyxy=xyxy[is_object].astype(np.float32),
        class_id=class_id[is_object],
        ignored=np.array([box.ignored for box in rows], np.bool_)[is_object],
        occlusion=np.array([box.occlusion for box in rows], np.int64)[is_object],
        dont_care_xyxy=xyxy[in_view & ~is_object].astype(np.float32),
        least_height=least * working_wh[1] / original_wh[1],
        distance_m=np.array([box.distance_m for box in rows], np.float32)[is_object],
    )
