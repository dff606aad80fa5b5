"""The sun, the sky and the shadows on the ground."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from cpviz.data.scenes.camera import Camera
from cpviz.data.scenes.canvas import Canvas, fill_convex, fixed_point
from cpviz.data.scenes.textures import Texture, fractal_noise

SKYLIGHT = np.array([0.74, 0.76, 0.82])
SUNLIGHT = np.array([0.56, 0.50, 0.38])
HAZE = (208, 220, 233)
_MAP_WIDTH_M, _MAP_LENGTH_M, _PER_METRE = 48, 110, 12


class Daylight:
    """Holds a map of the ground ahead of the camera, from 0 in full sun to 255 in deep shade."""

    SHADOW = 170

    def __init__(self, rng: Generator, camera: Camera) -> None:
        side = rng.choice([-1, 1])
        towards_sun = np.array([side * rng.uniform(0.3, 0.75), 1, rng.uniform(-0.9, -0.1)])
        self.sun = towards_sun / np.linalg.norm(towards_sun)
        # Whole metres keep the map's cells still on the ground while the camera moves.
        self._origin = np.array([-_MAP_WIDTH_M / 2, 0, np.floor(camera.position[2])])
        self.shadows = np.zeros((_MAP_LENGTH_M * _PER_METRE, _MAP_WIDTH_M * _PER_METRE), np.uint8)
        self.to_map = camera.to_plane(self._origin, (1 / _PER_METRE, 0, 0), (0, 0, 1 / _PER_METRE))
        """The homography from the canvas."""

    def on(self, normal: ArrayLike) -> np.ndarray:
        """The light on a surface in the open."""
        return SKYLIGHT + SUNLIGHT * max(0, self.sun @ normal / np.linalg.norm(normal))

    def sunshine(self, point: ArrayLike) -> float:
        """The share of the sun that reaches the surroundings of a point."""
        column, row = np.maximum(self._cells(point).astype(int) - _PER_METRE, 0)
        around = self.shadows[row : row + 2 * _PER_METRE, column : column + 2 * _PER_METRE]
        return max(0.0, 1 - around.mean() / self.SHADOW) if around.size else 1.0

    def around(self, point: ArrayLike) -> np.ndarray:
        """The light on a small, rounded thing."""
        return SKYLIGHT * 1.05 + SUNLIGHT * 0.65 * self.sunshine(point)

    def cast(self, points: ArrayLike, depth: int = SHADOW) -> None:
        """Add the shadow of the convex body around these points."""
        fill_convex(self.shadows, cv2.convexHull(fixed_point(self._cells(points))), depth)

    def cast_outline(self, foot: ArrayLike, width: float, height: float, texture: Texture) -> None:
        """Add the shadow of a texture that stands on `foot` and faces the sun."""
        across = np.array([-self.sun[2], 0, self.sun[0]])
        across *= width / np.linalg.norm(across)
        # Leaning away from the sun stands in for the thickness of the thing.
        up = np.array([0, height, 0]) - self.sun * (1, 0, 1) * 0.4 * width
        left = foot - across / 2
        corners = self._cells([left + up, left + up + across, left, left + across])
        first = np.maximum(corners.min(0), 0).astype(int)
        last = np.maximum(corners.max(0), 0).astype(int)
        area = self.shadows[first[1] : last[1], first[0] : last[0]]
        if area.size:
            opacity = cv2.extractChannel(texture.shown_at(96, 96), 3)
            rows, columns = opacity.shape
            warp = cv2.getAffineTransform(
                np.array([[0, 0], [columns, 0], [0, rows]], np.float32),
                (corners[:3] - first).astype(np.float32),
            )
            shadow = cv2.warpAffine(opacity, warp, area.shape[::-1])
            np.maximum(area, cv2.convertScaleAbs(shadow, alpha=self.SHADOW / 255), out=area)

    def _cells(self, points: ArrayLike) -> np.ndarray:
        offsets = np.asarray(points) - self._origin
        landed = offsets - offsets[..., 1:2] * self.sun / self.sun[1]
        return landed[..., ::2] * _PER_METRE


def draw_sky(canvas: Canvas, rng: Generator) -> None:
    columns, rows = 420, 72
    height = np.linspace(1, 0, rows, dtype=np.float32)[:, None]
    zenith = np.array([88, 146, 222]) + rng.uniform(0, 1) * np.array([50, 34, 10])
    blue = HAZE + (zenith - HAZE) * height[..., None] ** 0.7

    # Clouds lie on a ceiling, so they flatten towards the horizon.
    distance = 1 / (height + 0.55)
    across = 256 + np.linspace(-150, 150, columns, dtype=np.float32) * distance**0.5
    ahead = np.repeat(distance * 68 - 40, columns, axis=1)
    vapour = cv2.remap(fractal_noise(rng, (512, 96), 32, 0.55), across, ahead, cv2.INTER_LINEAR)
    cover = np.clip((vapour - rng.uniform(-0.3, 0.9)) * 1.1, 0, 1) * np.clip(4 * height, 0, 1)
    underside = np.clip(cv2.blur(vapour, (7, 7), anchor=(3, 6)) - 0.6, 0, 1.5)
    cloud = 252 - underside[..., None] * np.array([34, 29, 20])
    sky = cv2.convertScaleAbs(blue + (cloud - blue) * cover[..., None])
    above = canvas.colour[: canvas.camera.horizon + 1]
    above[:] = cv2.resize(cv2.cvtColor(sky, cv2.COLOR_RGB2RGBA), above.shape[1::-1])
