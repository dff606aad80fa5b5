"""Textures for the fronts and roofs of buildings."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator

from cpviz.data.scenes.textures import Colour, Sheet, Texture, pick, shade

TERRACE_STYLES = range(16)
HOUSE_STYLES = range(16, 22)
_BAY_M, _FLOOR_M, _PLINTH_M = 2.7, 3.1, 0.6
_PLASTER = (
    (226, 214, 188), (232, 228, 218), (222, 190, 134), (204, 160, 136), (186, 196, 196),
    (214, 200, 176), (196, 198, 172), (230, 204, 178),
)  # fmt: skip
_BRICK = ((158, 92, 70), (176, 124, 92), (132, 84, 70))
_JOINERY = ((44, 72, 62), (108, 40, 38), (42, 58, 88), (82, 60, 44), (54, 56, 60))
_SHOPS = ("BAKERY", "CAFE", "BOOKS", "MARKET", "FLOWERS", "HOTEL", "CYCLES", "GALLERY")
_TRIM = (232, 228, 218)


@dataclass(frozen=True)
class Facade:
    width: float
    height: float
    front: Texture
    gable: Texture
    awning: Texture | None


@cache
def facade(style: int) -> Facade:
    rng = np.random.default_rng(style)
    terrace = style in TERRACE_STYLES
    bays, floors = (rng.integers(4, 6), rng.integers(2, 5)) if terrace else (3, 2)
    width, height = bays * _BAY_M, floors * _FLOOR_M + _PLINTH_M + 0.3
    brick = style % 4 == 3
    wall = pick(rng, _BRICK) if brick else _PLASTER[(style - style // 4) % len(_PLASTER)]
    joinery, shop = pick(rng, _JOINERY), terrace and rng.random() < 0.45

    sheet = Sheet(width, height, 44, wall)
    if brick:
        sheet.darken(rng.normal(1, 0.09, (int(height / 0.08), int(width / 0.2))))
    else:
        for y in np.arange(_PLINTH_M, _FLOOR_M + _PLINTH_M, 0.42) if style % 2 else ():
            sheet.box(0, y, width, y + 0.02, shade(wall, 0.78))
    sheet.box(0, 0, width, _PLINTH_M, (142, 134, 124))
    for floor in range(1, floors + 1) if terrace else (floors,):
        _ledge(sheet, 0, width, _PLINTH_M + floor * _FLOOR_M, 0.18, wall)

    opening, door = rng.uniform(0.52, 0.75), rng.integers(bays)
    shutters, balconies = opening < 0.62 and not brick, terrace and rng.random() < 0.5
    for floor, bay in np.ndindex(floors, bays):
        x, y = (bay + 0.5) * _BAY_M, _PLINTH_M + floor * _FLOOR_M
        if floor == 0 and bay == door:
            _door(sheet, x, joinery)
        elif floor == 0 and shop:
            _shop_window(sheet, rng, x, joinery)
        else:
            _window(sheet, rng, x, y + 0.75, opening, wall)
            if shutters:
                _shutters(sheet, x, y + 0.75, opening, shade(joinery, 1.5))
            if balconies and floor and bay % 2:
                _balcony(sheet, x, y + 0.2, wall)
    if shop:
        sheet.box(0.2, 3.0, width - 0.2, 3.6, shade(joinery, 1.3))
        sheet.text(pick(rng, _SHOPS), width / 2, 3.27, 0.42, (236, 226, 196))
    sheet.box(0.06, 0, 0.17, height, (96, 98, 100))
    sheet.weather(rng, 0.035)
    sheet.darken(np.interp(np.arange(40), (0, 2, 24, 36, 39), (0.6, 1, 0.98, 0.9, 0.7))[:, None])

    gable = Sheet(10, 4, 24, (*wall, 0))
    gable.polygon([(0, 0), (10, 0), (5, 4)], wall)
    gable.line([(0, 0), (5, 4), (10, 0)], 0.3, (74, 62, 56))
    _window(gable, rng, 5, 0.5, 0.5, wall)
    gable.weather(rng, 0.035)
    awning = _awning(joinery) if shop and style % 3 else None
    return Facade(width, height, Texture(sheet.pixels), Texture(gable.pixels), awning)


@cache
def roof(style: int) -> Texture:
    rng = np.random.default_rng(style)
    tile = pick(rng, ((160, 84, 60), (138, 76, 58), (84, 84, 92)))
    sheet = Sheet(12, 6, 20, tile)
    for y in np.arange(0, 6, 0.3):
        sheet.box(0, y, 12, y + 0.02, shade(tile, 0.7))
    sheet.box(0, 0, 12, 0.2, (62, 60, 60))
    sheet.weather(rng, 0.09)
    return Texture(sheet.pixels)


def _ledge(sheet: Sheet, left: float, right: float, y: float, depth: float, wall: Colour) -> None:
    sheet.fade(left, y - depth, right, y, shade(wall, 0.9), shade(wall, 0.5))
    sheet.box(left, y, right, y + 0.6 * depth, _TRIM)


def _window(sheet: Sheet, rng: Generator, x: float, y: float, half: float, wall: Colour) -> None:
    left, right, top = x - half, x + half, y + 1.7
    sheet.box(left - 0.13, y, right + 0.13, top + 0.16, shade(_TRIM, 0.94))
    sky = shade((112, 134, 158), rng.uniform(0.4, 1.15))
    sheet.fade(left, y, right, top, (30, 34, 40), sky)
    dressing = rng.random()
    if dressing < 0.4:
        for edge in (left, right - 0.3):
            sheet.fade(edge, y, edge + 0.3, top, (128, 126, 120), (176, 176, 172))
    elif dressing < 0.6:
        sheet.box(left, top - rng.uniform(0.4, 1.1), right, top, (178, 174, 164))
    for edge in (left + 0.14, x, right - 0.02):
        sheet.box(edge - 0.025, y, edge + 0.025, top, _TRIM)
    sheet.box(left, y + 1.18, right, y + 1.22, _TRIM)
    sheet.box(left, top - 0.12, right, top, (48, 46, 48))
    sheet.box(left, y, left + 0.1, top, shade(wall, 0.45))
    _ledge(sheet, left - 0.2, right + 0.2, y - 0.06, 0.16, wall)


def _shutters(sheet: Sheet, x: float, y: float, half: float, colour: Colour) -> None:
    for left in (x - half - 0.55, x + half + 0.1):
        sheet.box(left, y, left + 0.45, y + 1.7, colour)
        for slat in np.arange(y + 0.1, y + 1.6, 0.12):
            sheet.box(left + 0.06, slat, left + 0.39, slat + 0.01, shade(colour, 0.65))


def _balcony(sheet: Sheet, x: float, y: float, wall: Colour) -> None:
    _ledge(sheet, x - 1.15, x + 1.15, y, 0.3, wall)
    sheet.box(x - 1.1, y + 1.1, x + 1.1, y + 1.14, (38, 40, 42))
    for bar in np.linspace(x - 1.1, x + 1.1, 17):
        sheet.box(bar, y + 0.18, bar + 0.015, y + 1.1, (38, 40, 42))


def _door(sheet: Sheet, x: float, colour: Colour) -> None:
    sheet.box(x - 0.8, 0, x + 0.8, 2.9, shade(_TRIM, 0.85))
    sheet.fade(x - 0.62, 0.15, x + 0.62, 2.72, colour, shade(colour, 0.5))
    for left in (x - 0.48, x + 0.08):
        sheet.fade(left, 1.3, left + 0.4, 2.3, (28, 32, 36), (84, 100, 116))
        sheet.box(left, 0.4, left + 0.4, 1.1, shade(colour, 0.7))


def _shop_window(sheet: Sheet, rng: Generator, x: float, colour: Colour) -> None:
    sheet.box(x - 1.12, 0.5, x + 1.12, 2.85, colour)
    sheet.fade(x - 1.03, 0.6, x + 1.03, 2.76, (66, 60, 52), (112, 134, 152))
    shelves = 0.65, 1.15, 1.65
    for y in shelves:
        sheet.box(x - 1, y - 0.04, x + 1, y, (150, 140, 122))
    for _ in range(18):
        left, y = x + rng.uniform(-1, 0.75), pick(rng, shelves)
        goods = rng.uniform(100, 190) + rng.uniform(-1, 1, 3) * 25 + (16, 0, -16)
        sheet.box(left, y, left + rng.uniform(0.1, 0.25), y + rng.uniform(0.15, 0.35), (*goods,))
    sheet.box(x - 1.12, 2.25, x + 1.12, 2.3, colour)


def _awning(colour: Colour) -> Texture:
    sheet = Sheet(10, 1, 32, shade(colour, 1.6))
    for x in np.arange(0, 10, 0.6):
        sheet.box(x, 0, x + 0.28, 1, _TRIM)
    return Texture(sheet.pixels)
