"""A guess at a picture's layout from its pixels: depth, road and sky.

The guess assumes a camera on a car, between the two sides of a street. All but the sky's outline
is worked out on a coarse grid, which is what keeps the effects fast.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from cpviz.data.dataset import Image

Field = np.ndarray
"""float32 on the coarse grid, with or without a colour axis."""

_GRID_CELLS = 16_000
_CAMERA_HEIGHT_M = 1.6
_FARTHEST_M = 90.0


def ramp(values: np.ndarray, start: float, end: float) -> Field:
    """0 at `start`, rising to 1 at `end`."""
    return np.clip((values - start) / (end - start), 0, 1)


@dataclass(frozen=True)
class Street:
    across: Field
    """(1, w) tangent of the angle to the right of straight ahead."""
    down: Field
    """(h, 1) tangent of the angle below the horizon."""
    colour: Field
    """(h, w, 3) the picture, from 0 to 1."""
    depth_m: Field
    ground: Field
    """From 0 to 1: how much a cell looks like road or verge."""
    sky: np.ndarray
    """uint8 at the picture's full size, because a soft outline shows as a halo."""

    def patches(self, rng: Generator, rows: int, columns: int) -> Field:
        """Smooth noise of about unit spread."""
        knots = rng.standard_normal((rows, columns), np.float32)
        return cv2.resize(knots, self.depth_m.shape[::-1], interpolation=cv2.INTER_CUBIC)

    def ground_patches(self, rng: Generator, width_m: float, length_m: float) -> Field:
        """Smooth noise that lies on the road, in perspective."""
        ahead_m = _CAMERA_HEIGHT_M / np.maximum(self.down, 0.03)
        columns = self.across * ahead_m / width_m
        rows = np.broadcast_to(ahead_m / length_m, columns.shape).copy()
        knots = rng.standard_normal((64, 64), np.float32)
        return cv2.remap(knots, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def guess_street(image: Image, rng: Generator) -> Street:
    height, width = image.shape[:2]
    shrink = min(1.0, (_GRID_CELLS / (height * width)) ** 0.5)
    columns, rows = max(1, round(width * shrink)), max(1, round(height * shrink))
    doubled = cv2.resize(image, (2 * columns, 2 * rows))
    colour = cv2.resize(doubled, (columns, rows), interpolation=cv2.INTER_AREA) / np.float32(255)
    grey = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)

    focal = max(0.58 * columns, 1.1 * rows)
    across = (
        np.arange(columns, dtype=np.float32)[None] - rng.uniform(0.47, 0.53) * columns
    ) / focal
    down = (np.arange(rows, dtype=np.float32)[:, None] - rng.uniform(0.45, 0.49) * rows) / focal
    floor_nearness = np.maximum(down, 0) / _CAMERA_HEIGHT_M
    side_nearness = np.abs(across) / rng.uniform(8, 12)
    nearness = np.cbrt(floor_nearness**3 + side_nearness**3 + _FARTHEST_M**-3)
    nearness = np.maximum(_follow_edges(nearness, grey), 1 / _FARTHEST_M)

    on_floor = ramp(floor_nearness - 0.7 * side_nearness, 0, 0.025)
    ground = on_floor * _road_likeness(grey)
    return Street(across, down, colour, 1 / nearness, ground, _find_sky(image, colour, grey, down))


def _follow_edges(field: Field, guide: Field) -> Field:
    """A guided filter (He, Sun and Tang): an object takes one depth across its outline."""
    window = (max(guide.shape) // 10 + 1,) * 2
    guide_mean, field_mean = cv2.blur(guide, window), cv2.blur(field, window)
    covariance = cv2.blur(guide * field, window) - guide_mean * field_mean
    slope = covariance / (cv2.blur(guide * guide, window) - guide_mean**2 + 0.01)
    return cv2.blur(slope, window) * guide + cv2.blur(field_mean - slope * guide_mean, window)


def _roughness(grey: Field) -> Field:
    return cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))


def _road_likeness(grey: Field) -> Field:
    """Road is smooth and not black, which tells it from most of a car."""
    likeness = ramp(cv2.blur(_roughness(grey), (5, 5)), 0.3, 0.1) * ramp(grey, 0.04, 0.16)
    return cv2.blur(likeness, (3, 3))


def _find_sky(image: Image, colour: Field, grey: Field, down: Field) -> np.ndarray:
    """Sky is blue or burnt out, smooth, and open towards the top of the picture."""
    red, green, blue = cv2.split(colour)
    likeness = ramp(blue, 0.45, 0.7) * ramp(blue - np.maximum(red, green), -0.07, -0.02)
    likeness *= np.maximum(ramp(blue - red, 0.04, 0.12), ramp(blue, 0.9, 0.98))
    likeness *= ramp(_roughness(grey), 0.25, 0.08)
    bridged = cv2.dilate(likeness, np.ones((5, 15), np.uint8))
    likeness *= np.minimum.accumulate(bridged, axis=0)
    region = cv2.blur(cv2.dilate(likeness, np.ones((9, 9), np.uint8)), (5, 5))
    region *= ramp(down, 0.02, -0.03)
    bright = (255 * ramp(np.arange(256), 90, 190)).astype(np.uint8)
    outline = cv2.LUT(cv2.extractChannel(image, 2), bright)
    return cv2.multiply(outline, enlarge(region, image), scale=1 / 255)


def enlarge(field: Field, image: Image) -> np.ndarray:
    """A field of values from 0 to 1, as uint8 at the picture's size."""
    return cv2.resize(cv2.convertScaleAbs(np.maximum(field, 0), alpha=255), image.shape[1::-1])
