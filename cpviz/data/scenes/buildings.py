"""Houses, and the fences and walls between them and the street."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from cpviz.data.scenes.canvas import Canvas
from cpviz.data.scenes.daylight import Daylight
from cpviz.data.scenes.facades import facade, roof
from cpviz.data.scenes.textures import Sheet, Texture

PANEL_M = 12
_DEPTH_M, _ROOF_M, _EAVES_M = 10, 3.8, 0.45


@dataclass(frozen=True)
class Building:
    """(x, z) is its nearest corner on the street."""

    x: float
    z: float
    style: int

    def cast_shadow(self, daylight: Daylight) -> None:
        look = facade(self.style)
        xs = self.x, self.x + np.sign(self.x) * _DEPTH_M
        zs = self.z, self.z + look.width
        daylight.cast([(x, y, z) for x in xs for y in (0, look.height) for z in zs])

    def draw(self, canvas: Canvas, daylight: Daylight) -> None:
        look = facade(self.style)
        sign = np.sign(self.x)
        outwards, upwards, forwards = np.diag([sign, 1, 1])
        corner = np.array([self.x, 0, self.z])
        along, back, up = forwards * look.width, outwards * _DEPTH_M, upwards * look.height

        def face(foot: np.ndarray, across: np.ndarray, rise: np.ndarray, texture: Texture) -> None:
            if sign > 0:  # Lettering must read from left to right on both sides of the street.
                foot, across = foot + across, -across
            light = daylight.on(np.linalg.cross(rise, across))
            canvas.card(foot, across, rise, texture, light, "building")

        face(corner, along, up, look.front)
        face(corner + back, -back, up, look.front)
        face(corner + back + up, -back, upwards * _ROOF_M, look.gable)
        eaves = corner + up - outwards * _EAVES_M - upwards * 0.25
        ridge = corner + up + back / 2 + upwards * _ROOF_M
        face(eaves, along, ridge - eaves, roof(self.style))
        if look.awning:
            hem = corner + 0.5 * forwards + 2.35 * upwards - outwards
            face(hem, along - forwards, outwards + 0.6 * upwards, look.awning)


@dataclass(frozen=True)
class Boundary:
    """One panel of fence or wall, from `z` onwards."""

    x: float
    z: float
    style: int
    """0 railings, 1 pickets, 2 a stone wall."""

    def cast_shadow(self, daylight: Daylight) -> None:
        corners = [(self.x, y, z) for y in (0, 1.2) for z in (self.z, self.z + PANEL_M)]
        daylight.cast(corners)

    def draw(self, canvas: Canvas, daylight: Daylight) -> None:
        texture, label = _panel(self.style)
        light = daylight.on((-self.x, 0, 0))
        canvas.card((self.x, 0, self.z), (0, 0, PANEL_M), (0, 1.3, 0), texture, light, label)


@cache
def _panel(style: int) -> tuple[Texture, str]:
    rng = np.random.default_rng(style)
    colour = ((44, 50, 48), (176, 150, 118), (110, 104, 96))[style]
    sheet = Sheet(PANEL_M, 1.3, 64, (*colour, 0))
    if style == 2:
        sheet.box(0, 0, PANEL_M, 1.2, colour)
        for row, column in np.ndindex(5, 25):
            x, y = (column - row % 2 / 2) * 0.5, row * 0.24
            stone = np.array([172, 160, 142]) * rng.uniform(0.8, 1.1)
            sheet.box(x, y, x + 0.46, y + 0.2, stone.tolist())
        sheet.box(0, 1.2, PANEL_M, 1.3, (196, 190, 180))
    else:
        for y in (0.35, 1.0):
            sheet.box(0, y, PANEL_M, y + 0.06, colour)
        for x in np.arange(0, PANEL_M, 0.2):
            sheet.box(x, 0, x + 0.09 + 0.04 * style, 1.2, colour)
        sheet.box(0, 0, PANEL_M, 0.25, (156, 150, 140))
        for x in range(0, PANEL_M, 3):
            sheet.box(x, 0, x + 0.35, 1.3, (176, 168, 154))
    sheet.weather(rng, 0.08)
    return Texture(sheet.pixels), "wall" if style == 2 else "fence"
