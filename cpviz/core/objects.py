"""The true objects of a frame."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

UNKNOWN_OCCLUSION = -1


@dataclass(frozen=True)
class Objects:
    """Labelled boxes, in the frame's pixels."""

    xyxy: NDArray[np.float32]
    """(n, 4)"""
    class_id: NDArray[np.int64]
    """(n,) index into the dataset's `object_classes`."""
    ignored: NDArray[np.bool_]
    """(n,) neither a hit nor a miss, and excuses a box of its class that matches it."""
    occlusion: NDArray[np.int64]
    """(n,) 0 visible, 1 partly hidden, 2 largely hidden, or UNKNOWN_OCCLUSION."""
    dont_care_xyxy: NDArray[np.float32] = field(
        default_factory=lambda: np.zeros((0, 4), np.float32)
    )
    """(m, 4) unlabelled regions, which excuse a box that lies mostly inside one."""
    least_height: float = 0.0
    """Lower boxes are not judged, as lower objects are not."""
    distance_m: NDArray[np.float32] | None = None
    """(n,) from the camera, along the ground. NaN or None where the labels do not tell."""

    def __len__(self) -> int:
        return len(self.xyxy)

    @staticmethod
    def none() -> "Objects":
        whole_numbers = np.zeros(0, np.int64)
        return Objects(
            np.zeros((0, 4), np.float32), whole_numbers, np.zeros(0, bool), whole_numbers
        )
