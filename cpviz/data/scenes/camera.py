"""A level pinhole camera. The world is in metres: x to the right, y up, z along the street."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

NEAR_M = 1.0
_HEIGHT_M = 1.65


def turn(angle: float) -> np.ndarray:
    """The rotation about the vertical that takes z towards x."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])


class Camera:
    def __init__(self, x: float, z: float, yaw: float, size_wh: tuple[int, int]) -> None:
        width, height = self.size_wh = size_wh
        self.position = np.array([x, _HEIGHT_M, z])
        self.right = turn(yaw)[:, 0]
        self.focal = max(0.58 * width, 0.9 * height)
        self.horizon = round(0.52 * height)
        lens = [[self.focal, 0, width / 2], [0, -self.focal, self.horizon - 1], [0, 0, 1]]
        self._matrix = lens @ turn(yaw).T

    def view(self, points: ArrayLike) -> np.ndarray:
        """Homogeneous pixel coordinates, whose last is the depth."""
        return (np.asarray(points) - self.position) @ self._matrix.T

    def outline(self, polygon: ArrayLike) -> np.ndarray:
        """The pixel corners of the part of a polygon that is in front of the camera."""
        viewed = self.view(polygon)
        if min(viewed[:, 2].tolist()) < NEAR_M:
            kept = []
            for start, end in zip(viewed, np.roll(viewed, -1, axis=0), strict=True):
                if start[2] >= NEAR_M:
                    kept.append(start)
                if (start[2] >= NEAR_M) != (end[2] >= NEAR_M):
                    kept.append(start + (end - start) * (NEAR_M - start[2]) / (end[2] - start[2]))
            viewed = np.reshape(kept, (-1, 3))
        return viewed[:, :2] / viewed[:, 2:]

    def to_plane(self, corner: ArrayLike, first: ArrayLike, second: ArrayLike) -> np.ndarray:
        """The homography from a pixel to (s, t, 1) / depth, at corner + s·first + t·second."""
        # OpenCV gives zeros for a plane seen edge on, which then covers no pixel.
        return cv2.invert(self._matrix @ np.array([first, second, corner - self.position]).T)[1]
