"""Street lamps, signs and traffic lights."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from cpviz.data.scenes.canvas import Canvas
from cpviz.data.scenes.daylight import Daylight
from cpviz.data.scenes.textures import Sheet, Texture

SIGNS = ("30", "50", "give way", "parking", "ahead", "priority")
GREEN_LIGHT = "green light"
_RED, _BLUE, _WHITE, _BLACK = (200, 32, 36), (24, 84, 176), (240, 240, 236), (24, 25, 27)
_LAMP_M = 6.5


@dataclass(frozen=True)
class Post:
    """A pole that carries one of SIGNS, a GREEN_LIGHT or, with None, a street lamp."""

    x: float
    z: float
    carries: str | None

    @property
    def _height(self) -> float:
        return 2.4 if self.carries else _LAMP_M

    def cast_shadow(self, daylight: Daylight) -> None:
        xs, zs = (self.x - 0.04, self.x + 0.04), (self.z - 0.04, self.z + 0.04)
        daylight.cast([(x, y, z) for x in xs for y in (0, self._height) for z in zs], 130)

    def draw(self, canvas: Canvas, daylight: Daylight) -> None:
        top = (self.x, self._height - 0.05, self.z - 0.1)
        light = daylight.around(top)
        width = (0.09 if self.carries else 0.14) * np.sign(daylight.sun[0])
        canvas.billboard((self.x, 0, self.z), width, self._height, _tube(), light, "pole")
        if self.carries is None:
            reach = (-np.sign(self.x) * 1.8, 0, 0)
            canvas.card(top, reach, (0, 0.6, 0), _lamp_arm(), light, "pole")
        elif self.carries == GREEN_LIGHT:
            canvas.billboard(top, 0.48, 1.2, _traffic_light(), (1, 1, 1), "traffic light")
        else:
            canvas.billboard(top, 0.8, 0.8, _sign(self.carries), light, "traffic sign")


@cache
def _tube() -> Texture:
    tones = np.array([62, 74, 96, 126, 160, 176, 150, 118])[None, :, None]
    return Texture((tones * (0.97, 1, 1.03, 0) + (0, 0, 0, 255)).astype(np.uint8))


@cache
def _lamp_arm() -> Texture:
    sheet = Sheet(1.8, 0.6, 80)
    sheet.line([(0, 0), (0.1, 0.22), (0.4, 0.4), (1.2, 0.48)], 0.08, (112, 116, 120))
    sheet.oval(1.4, 0.47, 0.38, 0.1, (88, 92, 98))
    sheet.oval(1.45, 0.41, 0.26, 0.05, _WHITE)
    return Texture(sheet.pixels)


@cache
def _traffic_light() -> Texture:
    sheet = Sheet(0.48, 1.2, 160, _WHITE)
    sheet.box(0.035, 0.035, 0.44, 1.16, _BLACK)
    for y, colour in ((0.25, (40, 240, 160)), (0.6, (74, 58, 22)), (0.95, (78, 26, 24))):
        sheet.oval(0.24, y + 0.02, 0.155, 0.155, (52, 54, 56))
        sheet.oval(0.24, y, 0.125, 0.125, colour)
    return Texture(sheet.pixels)


@cache
def _sign(meaning: str) -> Texture:
    sheet = Sheet(1, 1, 128, (170, 170, 170, 0))
    if meaning == "give way":
        sheet.polygon([(0, 0.9), (1, 0.9), (0.5, 0)], _RED)
        sheet.polygon([(0.2, 0.78), (0.8, 0.78), (0.5, 0.24)], _WHITE)
    elif meaning == "priority":
        for reach, colour in ((0.5, _WHITE), (0.32, (244, 192, 24))):
            sheet.polygon(0.5 + reach * np.array([(-1, 0), (0, 1), (1, 0), (0, -1)]), colour)
    elif meaning == "parking":
        sheet.box(0.1, 0, 0.9, 0.86, _WHITE)
        sheet.box(0.13, 0.03, 0.87, 0.83, _BLUE)
        sheet.text("P", 0.5, 0.45, 0.6, _WHITE)
    elif meaning == "ahead":
        sheet.oval(0.5, 0.47, 0.47, 0.47, _WHITE)
        sheet.oval(0.5, 0.47, 0.44, 0.44, _BLUE)
        sheet.box(0.44, 0.15, 0.56, 0.6, _WHITE)
        sheet.polygon([(0.3, 0.55), (0.7, 0.55), (0.5, 0.84)], _WHITE)
    else:
        sheet.oval(0.5, 0.47, 0.47, 0.47, _RED)
        sheet.oval(0.5, 0.47, 0.35, 0.35, _WHITE)
        sheet.text(meaning, 0.5, 0.48, 0.33, _BLACK)
    return Texture(sheet.pixels)
