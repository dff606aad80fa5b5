"""Pictures to hang in the scene, and the means to draw them."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

Colour = Sequence[float]
"""RGB from 0 to 255, with an optional fourth value: opacity, or gloss on a vehicle."""

Option = TypeVar("Option")


def pick(rng: Generator, options: Sequence[Option]) -> Option:
    return options[int(rng.integers(len(options)))]


def shade(colour: Colour, factor: float) -> Colour:
    return (*(min(255.0, channel * factor) for channel in colour[:3]), *colour[3:])


def rgba(colour: Colour) -> tuple[float, ...]:
    return (*map(float, colour), 255.0)[:4]


def fill(pixels: np.ndarray, colour: Colour) -> None:
    """Write whole pixels at a time, which is many times faster than broadcasting four bytes."""
    pixels.view(np.uint32)[:] = np.array(rgba(colour), np.uint8).view(np.uint32)


def fractal_noise(
    rng: Generator, size_wh: tuple[int, int], cell: float, decay: float
) -> np.ndarray:
    """Noise of unit spread, in octaves from `cell` pixels down that weaken by `decay`."""
    total: np.ndarray = np.zeros((2, 2), np.float32)
    weight = 1.0
    while cell >= 1:
        columns, rows = (int(side / cell) + 2 for side in size_wh)
        total = cv2.resize(total, (columns, rows), interpolation=cv2.INTER_CUBIC)
        total = total + weight * rng.standard_normal((rows, columns), np.float32)
        cell, weight = cell / 2, weight * decay
    total = cv2.resize(total, size_wh, interpolation=cv2.INTER_CUBIC)
    return (total - total.mean()) / total.std()


class Texture:
    """An RGBA picture with its reductions, which keep distant surfaces from shimmering."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        self._reductions: dict[tuple[int, int], np.ndarray] = {}

    def shown_at(self, width: float, height: float) -> np.ndarray:
        rows, columns = self.pixels.shape[:2]
        size_wh = _halved_towards(columns, width), _halved_towards(rows, height)
        if size_wh not in self._reductions:
            reduced = cv2.resize(self.pixels, size_wh, interpolation=cv2.INTER_AREA)
            self._reductions[size_wh] = reduced
        return self._reductions[size_wh]


def _halved_towards(size: int, shown: float) -> int:
    while size > max(1.5 * shown, 4):
        size //= 2
    return size


class Sheet:
    """An RGBA drawing in metres, with the origin at the bottom left."""

    def __init__(
        self, width: float, height: float, per_metre: float, colour: Colour = (60, 60, 60, 0)
    ) -> None:
        self.per_metre = per_metre
        rows, columns = round(height * per_metre), round(width * per_metre)
        self.pixels: np.ndarray = np.empty((rows, columns, 4), np.uint8)
        fill(self.pixels, colour)

    def box(self, left: float, bottom: float, right: float, top: float, colour: Colour) -> None:
        cv2.rectangle(self.pixels, self._at(left, bottom), self._at(right, top), rgba(colour), -1)

    def fade(
        self, left: float, bottom: float, right: float, top: float, below: Colour, above: Colour
    ) -> None:
        (x0, y1), (x1, y0) = self._at(left, bottom), self._at(right, top)
        area = self.pixels[max(y0, 0) : y1, max(x0, 0) : x1]
        column = np.linspace(rgba(above), rgba(below), len(area)).astype(np.uint8)[:, None]
        area[:] = cv2.resize(column, area.shape[1::-1], interpolation=cv2.INTER_NEAREST)

    def polygon(self, points: ArrayLike, colour: Colour) -> None:
        cv2.fillPoly(self.pixels, [self._path(points)], rgba(colour), cv2.LINE_AA)

    def line(self, points: ArrayLike, width: float, colour: Colour) -> None:
        thickness = max(1, round(width * self.per_metre))
        cv2.polylines(
            self.pixels, [self._path(points)], False, rgba(colour), thickness, cv2.LINE_AA
        )

    def oval(self, x: float, y: float, radius_x: float, radius_y: float, colour: Colour) -> None:
        radii = round(radius_x * self.per_metre), round(radius_y * self.per_metre)
        cv2.ellipse(self.pixels, self._at(x, y), radii, 0, 0, 360, rgba(colour), -1, cv2.LINE_AA)

    def text(self, words: str, x: float, y: float, height: float, colour: Colour) -> None:
        """Write `words`, centred on (x, y)."""
        font, scale = cv2.FONT_HERSHEY_DUPLEX, height * self.per_metre / 22
        weight = max(1, round(2 * scale))
        (columns, rows), _ = cv2.getTextSize(words, font, scale, weight)
        column, row = self._at(x, y)
        origin = column - columns // 2, row + round(0.4 * rows)
        cv2.putText(self.pixels, words, origin, font, scale, rgba(colour), weight, cv2.LINE_AA)

    def darken(self, factor: np.ndarray) -> None:
        """Scale the colours by a field that is stretched over the sheet. Above 1 brightens."""
        field = cv2.resize(cv2.convertScaleAbs(factor, alpha=128), self.pixels.shape[1::-1])
        gain = cv2.merge([field, field, field, np.full_like(field, 128)])
        self.pixels = cv2.multiply(self.pixels, gain, scale=1 / 128)

    def weather(self, rng: Generator, amount: float) -> None:
        """Add the stains and grain of a real surface."""
        rows, columns = self.pixels.shape[:2]
        self.darken(1 + amount * fractal_noise(rng, (columns // 2, rows // 2), 32, 0.85))

    def _at(self, x: float, y: float) -> tuple[int, int]:
        return round(x * self.per_metre), len(self.pixels) - round(y * self.per_metre)

    def _path(self, points: ArrayLike) -> np.ndarray:
        scaled = np.multiply(points, (self.per_metre, -self.per_metre))
        return np.rint(scaled + np.array([0, len(self.pixels)])).astype(np.int32)
