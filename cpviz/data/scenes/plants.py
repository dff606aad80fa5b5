"""Trees and bushes, grown leaf by leaf."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from cpviz.data.scenes.canvas import Canvas
from cpviz.data.scenes.daylight import Daylight
from cpviz.data.scenes.textures import Sheet, Texture

TREE_KINDS = range(6)
BUSH_KINDS = range(6, 9)
_GREENS = np.array([(112, 146, 56), (86, 128, 58), (136, 154, 60), (76, 114, 62), (104, 138, 70)])
_FROM_SUN = np.array([0.55, 0.7, 0.45])


@dataclass(frozen=True)
class Plant:
    x: float
    z: float
    width: float
    height: float
    kind: int
    tone: float

    def cast_shadow(self, daylight: Daylight) -> None:
        daylight.cast_outline((self.x, 0, self.z), self.width, self.height, _foliage(self.kind))

    def draw(self, canvas: Canvas, daylight: Daylight) -> None:
        light = np.array([self.tone**1.5, self.tone, self.tone])
        width = self.width * np.sign(daylight.sun[0])
        foot = (self.x, 0, self.z)
        canvas.billboard(foot, width, self.height, _foliage(self.kind), light, "vegetation")


@cache
def _foliage(kind: int) -> Texture:
    """A plant in a unit square, lit from the right."""
    rng = np.random.default_rng(kind)
    tree = kind in TREE_KINDS
    sheet = Sheet(1, 1, 560 if tree else 280, (40, 56, 30, 0))
    middle, radii = (
        ((0.5, 0.63, 0), (0.39, 0.28, 0.39)) if tree else ((0.5, 0.3, 0), (0.36, 0.54, 0.36))
    )
    clumps = _directions(rng, 110) * rng.uniform(0.2, 1, (110, 1)) ** 0.4
    clumps[:, 0] *= 1 - 0.3 * clumps[:, 1].clip(0)
    centres = middle + clumps * radii
    if tree:
        _draw_wood(sheet, rng, centres[:14, :2])

    per_clump = 330 if tree else 130
    offsets = _directions(rng, len(clumps) * per_clump).reshape(len(clumps), per_clump, 3)
    offsets *= rng.uniform(0.1, 1.2, (len(clumps), per_clump, 1)) ** 0.6
    sizes = rng.uniform(0.045, 0.1, (len(clumps), 1, 1)) * (1, 0.62 if tree else 1.2, 1)
    leaves = (centres[:, None] + offsets * sizes).reshape(-1, 3)
    # A leaf is lit by its place in its clump and by the clump's place in the crown.
    lit = (0.3 * offsets @ _FROM_SUN + 0.33 * (clumps @ _FROM_SUN)[:, None] + 0.44).ravel()
    lit = (lit + rng.normal(0, 0.13, len(lit))).clip(0, 1.3)[:, None]
    colours = (16, 25, 20) + lit**1.3 * _GREENS[kind % len(_GREENS)] * (1.05, 0.95, 0.85)
    _scatter(sheet.pixels, leaves, colours, rng)
    return Texture(cv2.GaussianBlur(sheet.pixels, (3, 3), 0.5))


def _directions(rng: Generator, count: int) -> np.ndarray:
    vectors = rng.standard_normal((count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _draw_wood(sheet: Sheet, rng: Generator, tips: np.ndarray) -> None:
    fork = np.array([0.5 + rng.uniform(-0.015, 0.015), 0.33])
    for tip in tips:
        sheet.line([fork, (fork + tip) / 2 + rng.normal(0, 0.02, 2), tip], 0.009, (50, 43, 36))
    for left, colour in ((-1, (48, 42, 38)), (-0.2, (78, 68, 56)), (0.5, (112, 98, 80))):
        half = np.array([0.034, 0.024, 0.018])
        xs, ys = np.array([0.5, 0.5, fork[0]]), np.array([0, 0.03, 0.36])
        edges = np.c_[xs + left * half, ys], np.c_[xs + half, ys][::-1]
        sheet.polygon(np.vstack(edges), colour)
    sheet.darken(rng.normal(1, 0.16, (70, 280)))


def _scatter(pixels: np.ndarray, leaves: np.ndarray, colours: np.ndarray, rng: Generator) -> None:
    """Stamp a small slanted dab for each leaf; the nearest leaf wins a pixel."""
    order = np.argsort(leaves[:, 2])
    side = len(pixels)
    dab_x, dab_y = np.array([[-1, 0, -1, 0, 1, 0, 1, 2], [-1, -1, 0, 0, 0, 1, 1, 1]])
    columns = (leaves[order, :1] * side).astype(int) + dab_x * rng.choice([-1, 1], (len(order), 1))
    rows = ((1 - leaves[order, 1:2]) * side).astype(int) + dab_y
    winner = np.full((side + 2, side + 2), -1)
    cells = rows.clip(-1, side).ravel() + 1, columns.clip(-1, side).ravel() + 1
    np.maximum.at(winner, cells, np.arange(len(order)).repeat(len(dab_x)))
    winner = winner[1:-1, 1:-1]
    palette = np.c_[colours[order].clip(0, 255), np.full(len(order), 255)].astype(np.uint8)
    pixels[winner >= 0] = palette[winner[winner >= 0]]
