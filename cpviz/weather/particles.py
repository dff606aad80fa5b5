"""Falling rain and snow, in layers from far and fine to near and out of focus."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from cpviz.data.dataset import Image

_SHORT_SIDE = 375
_LONGEST_SIDE = 1500
_MARGIN = 60
_SHADES = (130, 190, 255)


class Layer(NamedTuple):
    """Lengths are pixels of a picture whose short side is 375."""

    particles: int
    """In a square of that side, at full density."""
    length: float
    width: int
    """The layer is drawn this many times smaller and enlarged, which also blurs it."""
    speed: float
    """For each step of the position, which is a tenth of a second."""
    opacity: float


RAIN = (Layer(650, 11, 1, 37, 0.3), Layer(130, 30, 1, 71, 0.55), Layer(22, 70, 3, 131, 0.4))
SNOW = (
    Layer(1100, 1, 1, 3, 1.0),
    Layer(260, 3, 2, 7, 1.3),
    Layer(45, 6, 4, 15, 1.3),
    Layer(5, 9, 9, 31, 0.9),
)


def draw_particles(
    image: Image,
    layers: Sequence[Layer],
    *,
    density: float,
    flutter: float,
    rng: Generator,
    position: float,
) -> np.ndarray:
    """The uint8 cover of particles at this `position` of their fall, at the picture's size.

    `flutter` is the spread of their directions about the wind's, in radians.
    """
    size_wh = image.shape[1::-1]
    canvas_wh = np.minimum(np.array(size_wh) * _SHORT_SIDE / min(size_wh), _LONGEST_SIDE)
    span = canvas_wh + 2 * _MARGIN
    wind, stretch = rng.uniform(-0.4, 0.4), rng.uniform(0.7, 1.4)
    cover: np.ndarray = np.zeros(image.shape[:2], np.uint8)
    for layer, layer_rng in zip(layers, rng.spawn(len(layers)), strict=True):
        # One row a particle, so that a higher density adds particles and moves none.
        draws = layer_rng.random(
            (round(layer.particles * density * span.prod() / _SHORT_SIDE**2), 4)
        )
        angle = wind + flutter * (2 * draws[:, 2] - 1)
        fall = np.stack([np.sin(angle), np.cos(angle)], axis=1) * (0.5 + draws[:, 3:])
        start = (draws[:, :2] * span + fall * layer.speed * position) % span - _MARGIN
        strokes = np.stack([start, start + fall * layer.length * stretch], axis=1) / layer.width
        drawn = _draw_strokes(strokes, canvas_wh / layer.width)
        cover = cv2.addWeighted(cover, 1, cv2.resize(drawn, size_wh), layer.opacity, 0)
    return cover


def _draw_strokes(strokes: np.ndarray, size_wh: np.ndarray) -> np.ndarray:
    canvas = np.zeros(size_wh[::-1].round().astype(int), np.uint8)
    points = strokes.round().astype(np.int32)
    for index, shade in enumerate(_SHADES):
        cv2.polylines(canvas, list(points[index :: len(_SHADES)]), False, shade)
    return cv2.GaussianBlur(canvas, (3, 3), 0.6)
