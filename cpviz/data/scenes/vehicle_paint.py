"""A vehicle's texture: side, tail, nose and wheel on one sheet, with gloss in place of alpha."""

from functools import lru_cache

import numpy as np

from cpviz.data.scenes.textures import Colour, Sheet, Texture, shade
from cpviz.data.scenes.vehicle_shapes import WHEEL_PATCH_M, Shape

PAINTS = (
    (228, 229, 230), (172, 176, 182), (186, 190, 198), (58, 62, 70), (22, 23, 27), (26, 42, 88),
    (164, 24, 28), (38, 88, 156), (44, 70, 60), (132, 22, 30), (96, 138, 176), (14, 15, 18),
)  # fmt: skip
_GLASS, _PLASTIC, _RUBBER = (8, 13, 16, 240), (26, 27, 29, 30), (17, 17, 18, 0)
_CHROME, _TAIL_LAMP, _AMBER = (196, 200, 206, 120), (176, 16, 20, 110), (230, 140, 40, 110)
_CARGO = (226, 226, 222, 40)


@lru_cache(maxsize=32)
def livery(shape: Shape, paint: tuple[int, int, int]) -> Texture:
    body = (*paint, 200)
    sheet = Sheet(*shape.texture_size, 560 / shape.length, body)
    _, tail, nose, wheel = shape.views
    _side(sheet, shape, body)
    _tail(sheet, shape, body, tail)
    _nose(sheet, shape, body, nose)
    _wheel(sheet, shape.wheel, wheel)
    return Texture(sheet.pixels)


def _lamp_height(shape: Shape) -> float:
    return min(shape.roofline[-1][1] + 0.02, 0.9)


def _window_top(shape: Shape) -> float:
    return {"car": shape.height - 0.12, "truck": 2.15, "bus": 2.55}[shape.label]


def _side(sheet: Sheet, shape: Shape, body: Colour) -> None:
    length, belt, sill = shape.length, shape.belt, 0.62 * shape.wheel + 0.08
    sheet.fade(0, sill, length, belt - 0.2, shade(body, 0.72), body)
    sheet.line([(0.2, belt - 0.13), (length - 0.5, belt - 0.2)], 0.015, shade(body, 1.25))
    sheet.box(0, 0, length + 0.05, sill, _PLASTIC)
    z = np.linspace(shape.pillars[0], shape.pillars[-1], 40)
    upper = np.clip(shape.top(z) - 0.12, belt + 0.02, _window_top(shape))
    if shape.label == "car":
        upper = np.minimum(upper, belt + 0.1 + 1.4 * (z - z[0]))
    glass = np.vstack([np.c_[z, upper], (z[-1], belt + 0.02), (z[0], belt + 0.02)])
    sheet.polygon(glass, _GLASS)
    sheet.line([*glass, glass[0]], 0.015, shade(_CHROME, 0.6))
    for pillar in shape.pillars[1:-1]:
        sheet.box(
            pillar - 0.045, belt + 0.03, pillar + 0.045, np.interp(pillar, z, upper), _PLASTIC
        )
    for pillar in shape.pillars[-3:]:
        sheet.line([(pillar, belt), (pillar + 0.04, sill)], 0.01, shade(body, 0.45))
    for pillar in shape.pillars[-3:-1]:
        sheet.line(
            [(pillar + 0.16, belt - 0.12), (pillar + 0.33, belt - 0.12)], 0.03, shade(body, 0.5)
        )
    if shape.label == "truck":
        sheet.box(0, 0, 4.5, 1.0, _PLASTIC)
        sheet.box(0, 1.0, 4.45, shape.height + 0.1, _CARGO)
        sheet.text("REMOVALS", 2.2, 2.1, 0.42, (36, 70, 140, 40))
    else:
        sheet.box(0, belt - 0.2, 0.3, belt - 0.06, _TAIL_LAMP)
    lamp = _lamp_height(shape)
    sheet.polygon([(length, lamp - 0.1), (length, lamp), (length - 0.45, lamp + 0.06)], _CHROME)
    for axle in shape.axles:
        for reach, colour in ((0.09, shade(body, 0.8)), (0.055, (6, 6, 7, 0))):
            sheet.oval(axle, shape.wheel, shape.wheel + reach, shape.wheel + reach, colour)


def _end(sheet: Sheet, shape: Shape, body: Colour, x: float) -> None:
    """What tail and nose share: a bumper above a dark skirt."""
    left, right, skirt = x - shape.width / 2, x + shape.width / 2, 0.62 * shape.wheel + 0.17
    sheet.fade(left, skirt, right, skirt + 0.22, shade(body, 0.7), body)
    sheet.box(left, 0, right, skirt, _PLASTIC)


def _screen(sheet: Sheet, shape: Shape, x: float, bottom: float) -> None:
    top, half = _window_top(shape) + 0.015, shape.width / 2
    wide, narrow = (0.8 * half, 0.63 * half) if shape.label == "car" else (0.9 * half, 0.88 * half)
    corners = [(x - wide, bottom), (x + wide, bottom), (x + narrow, top), (x - narrow, top)]
    sheet.polygon(corners, _GLASS)
    sheet.line([*corners, corners[0]], 0.025, _PLASTIC)


def _plate(sheet: Sheet, x: float, y: float) -> None:
    sheet.box(x - 0.28, y - 0.07, x + 0.28, y + 0.07, _PLASTIC)
    sheet.box(x - 0.25, y - 0.05, x + 0.25, y + 0.05, (236, 236, 230, 20))
    sheet.box(x - 0.25, y - 0.05, x - 0.22, y + 0.05, (30, 60, 160, 20))
    sheet.text("CP 095", x + 0.01, y, 0.075, _PLASTIC)


def _tail(sheet: Sheet, shape: Shape, body: Colour, x: float) -> None:
    half, lamp = shape.width / 2, shape.belt - 0.13
    _end(sheet, shape, body, x)
    if shape.label == "truck":
        lamp = 0.82
        sheet.box(x - half, 0, x + half, 1.0, _PLASTIC)
        sheet.box(x - half, 1.0, x + half, shape.height + 0.1, _CARGO)
        for bar in (-0.95, -0.3, 0, 0.3, 0.95):
            sheet.line([(x + bar, 1.05), (x + bar, 2.9)], 0.025, shade(_CARGO, 0.55))
    else:
        _screen(sheet, shape, x, shape.belt + (0.6 if shape.label == "bus" else 0.12))
        seam = [(-0.62, lamp), (-0.56, lamp - 0.24), (0.56, lamp - 0.24), (0.62, lamp)]
        sheet.line(np.add(seam, (x, 0)), 0.012, shade(body, 0.4))
        sheet.oval(x, lamp + 0.04, 0.04, 0.04, _CHROME)
    for side in (-1, 1):
        outline = [(half, 0.08), (half - 0.44, 0.06), (half - 0.38, -0.06), (half, -0.08)]
        sheet.polygon(np.multiply(outline, (side, 1)) + np.array([x, lamp]), _TAIL_LAMP)
        sheet.oval(x + side * (half - 0.26), lamp - 0.02, 0.08, 0.018, (236, 170, 150, 110))
    _plate(sheet, x, lamp - 0.13)


def _nose(sheet: Sheet, shape: Shape, body: Colour, x: float) -> None:
    half, lamp = shape.width / 2, _lamp_height(shape) - 0.02
    _end(sheet, shape, body, x)
    _screen(sheet, shape, x, shape.belt + 0.07)
    if shape.label == "truck":
        sheet.box(x - half, 2.42, x + half, shape.height + 0.1, _CARGO)
    sheet.box(x - 0.38, lamp - 0.1, x + 0.38, lamp + 0.04, _RUBBER)
    for y in (lamp - 0.05, lamp):
        sheet.line([(x - 0.37, y), (x + 0.37, y)], 0.01, shade(_CHROME, 0.6))
    sheet.oval(x, lamp - 0.03, 0.045, 0.045, _CHROME)
    sheet.box(x - 0.5, lamp - 0.34, x + 0.5, lamp - 0.22, _RUBBER)
    for side in (-1, 1):
        outline = [(half, 0.1), (0.44, 0.04), (0.48, -0.07), (half, -0.06)]
        sheet.polygon(np.multiply(outline, (side, 1)) + np.array([x, lamp]), shade(_CHROME, 0.5))
        sheet.oval(x + side * (half - 0.27), lamp, 0.11, 0.045, (250, 250, 244, 120))
        sheet.oval(x + side * (half - 0.1), lamp + 0.01, 0.03, 0.03, _AMBER)
    _plate(sheet, x, lamp - 0.21)


def _wheel(sheet: Sheet, radius: float, x: float) -> None:
    y = WHEEL_PATCH_M / 2
    sheet.box(x - y, 0, x + y, WHEEL_PATCH_M + 0.05, _RUBBER)
    for share, colour in ((0.9, (32, 32, 34, 0)), (0.68, _CHROME), (0.61, _RUBBER), (0.2, _CHROME)):
        sheet.oval(x, y, share * radius, share * radius, colour)
    for angle in np.linspace(0, 2 * np.pi, 7, endpoint=False):
        tip = x + 0.62 * radius * np.cos(angle), y + 0.62 * radius * np.sin(angle)
        sheet.line([(x, y), tip], 0.035, _CHROME)
