"""People on foot and on bicycles."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.random import Generator

from cpviz.data.scenes.camera import turn
from cpviz.data.scenes.canvas import Canvas
from cpviz.data.scenes.daylight import Daylight
from cpviz.data.scenes.textures import Colour, Sheet, Texture, pick, shade

_WIDTH_M, _HEIGHT_M = 1.0, 1.85
_SKIN = ((224, 178, 150), (200, 150, 118), (156, 108, 78), (104, 70, 52))
_HAIR = ((38, 30, 26), (84, 58, 38), (128, 92, 48), (24, 22, 24))
_TOPS = (
    (176, 48, 44), (46, 76, 132), (222, 220, 212), (52, 54, 60), (206, 160, 58), (70, 106, 84),
    (150, 124, 96), (118, 156, 192),
)  # fmt: skip
_TROUSERS = ((52, 68, 102), (38, 40, 46), (82, 102, 134), (150, 134, 108))
_SHOES = (34, 32, 32)
_CIRCLE = np.array([(np.cos(a), np.sin(a)) for a in np.arange(12) * np.pi / 6])
_CREASES = np.random.default_rng(0).normal(0, 0.04, (36, 14))


@dataclass(frozen=True)
class Outfit:
    skin: Colour
    hair: Colour
    top: Colour
    trousers: Colour
    long_hair: bool
    backpack: bool
    stature: float

    @classmethod
    def random(cls, rng: Generator) -> "Outfit":
        colours = (pick(rng, options) for options in (_SKIN, _HAIR, _TOPS, _TROUSERS))
        skin, hair, top, trousers = colours
        long_hair, backpack = rng.random() < 0.4, rng.random() < 0.3
        return cls(skin, hair, top, trousers, long_hair, backpack, rng.uniform(0.92, 1.04))


@dataclass(frozen=True)
class Person:
    x: float
    z: float
    heading: float
    """0 walks away along the street, and π towards the camera."""
    stride: float
    """The phase of the legs, in radians."""
    outfit: Outfit
    cycling: bool = False

    def cast_shadow(self, daylight: Daylight) -> None:
        outline = [(dx, y, dz) for y in (0, 1.6) for dx in (-0.14, 0.14) for dz in (-0.14, 0.14)]
        daylight.cast(np.add(outline, (self.x, 0, self.z)), 185)
        underfoot = np.insert(0.26 * _CIRCLE, 1, 0, axis=1)
        daylight.cast(np.add(underfoot, (self.x, 0, self.z)), 205)

    def draw(self, canvas: Canvas, daylight: Daylight) -> None:
        if canvas.hides(self.x, self.z, _WIDTH_M, 2):
            return
        eye_x, _, eye_z = canvas.camera.position
        seen_at = self.heading - np.arctan2(self.x - eye_x, self.z - eye_z)
        light = daylight.around((self.x, 1.5, self.z))
        size = _WIDTH_M * self.outfit.stature, _HEIGHT_M * self.outfit.stature
        foot = np.array([self.x, 0, self.z])
        per_metre = np.clip(canvas.camera.focal / canvas.camera.view(foot)[2].clip(1), 40, 200)
        figure = _Figure(seen_at, per_metre)
        if self.cycling:
            figure.sit(self.outfit, self.stride)
            bicycle = _Figure(seen_at, per_metre)
            bicycle.bicycle(shade(self.outfit.top, 0.7))
            wide = 2 * size[0], size[1]
            canvas.billboard(
                foot - (0, 0, 0.05), *wide, bicycle.texture(2, daylight), light, "bicycle"
            )
        else:
            figure.walk(self.outfit, self.stride)
        label = "rider" if self.cycling else "person"
        canvas.billboard(foot, *size, figure.texture(1, daylight), light, label)


class _Figure:
    """Tapered limbs between joints given as (right, up, forward), drawn from back to front."""

    def __init__(self, seen_at: float, per_metre: float) -> None:
        self._per_metre = per_metre
        self._to_view = turn(seen_at)
        self._limbs: list[tuple[np.ndarray, tuple[float, float], Colour]] = []

    def limb(self, start: tuple, end: tuple, radii: tuple[float, float], colour: Colour) -> None:
        self._limbs.append((np.array([start, end]) @ self._to_view.T, radii, colour))

    def walk(self, outfit: Outfit, stride: float) -> None:
        for side in (-1, 1):
            swing, lift = side * np.sin(stride), max(0, side * np.cos(stride))
            knee = side * 0.09, 0.51, 0.17 * swing + 0.09 * lift
            ankle = side * 0.08, 0.08 + 0.06 * lift, 0.3 * swing - 0.06 * lift
            self._leg(outfit, (side * 0.085, 0.92, 0), knee, ankle)
            elbow, hand = (side * 0.24, 1.13, -0.1 * swing), (side * 0.24, 0.88, 0.06 - 0.2 * swing)
            self._arm(outfit, (side * 0.185, 1.41, 0), elbow, hand)
        self._trunk(outfit, 0.98, 0, 0)

    def sit(self, outfit: Outfit, stride: float) -> None:
        for side in (-1, 1):
            up, forward = side * np.sin(stride), side * np.cos(stride)
            knee = side * 0.16, 0.74 + 0.12 * up, 0.14
            ankle = side * 0.15, 0.38 + 0.16 * up, 0.16 * forward
            self._leg(outfit, (side * 0.1, 1.0, -0.18), knee, ankle)
            self._arm(
                outfit,
                (side * 0.185, 1.41, 0.05),
                (side * 0.27, 1.2, 0.2),
                (side * 0.27, 1.05, 0.42),
            )
        self._trunk(outfit, 1.08, -0.18, 0.05)

    def bicycle(self, paint: Colour) -> None:
        angles = np.linspace(0, 2 * np.pi, 15)
        for hub in (-0.45, 0.58):
            rim = [(0, 0.36 + 0.33 * np.sin(a), hub + 0.33 * np.cos(a)) for a in angles]
            for start, end in pairwise(rim):
                self.limb(start, end, (0.027, 0.027), _SHOES)
        rear, crank, seat = (0, 0.36, -0.45), (0, 0.32, 0), (0, 0.88, -0.16)
        stem, front = (0, 1.0, 0.42), (0, 0.36, 0.58)
        for start, end in pairwise([seat, rear, crank, seat, stem, crank, stem, front]):
            self.limb(start, end, (0.022, 0.022), paint)
        self.limb((-0.3, 1.02, 0.42), (0.3, 1.02, 0.42), (0.015, 0.015), _SHOES)

    def texture(self, widths: int, daylight: Daylight) -> Texture:
        sheet = Sheet(widths * _WIDTH_M, _HEIGHT_M, self._per_metre)
        sunward = np.sign(daylight.sun[0])
        for joints, radii, colour in sorted(self._limbs, key=lambda limb: -limb[0][:, 2].sum()):
            ends = joints[:, :2] + (widths * _WIDTH_M / 2, 0)
            discs = ends[:, None] + np.array(radii)[:, None, None] * _CIRCLE
            sheet.polygon(cv2.convexHull(discs.reshape(-1, 2).astype(np.float32))[:, 0], colour)
        # The slope of the blurred outline says which way the body's surface faces.
        outline = cv2.resize(sheet.pixels[..., 3], (60 * widths, 111))
        body = cv2.blur(outline.astype(np.float32) / 255, (7, 7))
        rounded = 0.58 + 0.42 * body - 0.28 * sunward * cv2.Sobel(body, -1, 1, 0)
        sheet.darken(rounded + cv2.resize(_CREASES, body.shape[::-1]))
        return Texture(sheet.pixels)

    def _leg(self, outfit: Outfit, hip: tuple, knee: tuple, ankle: tuple) -> None:
        self.limb(hip, knee, (0.098, 0.07), outfit.trousers)
        self.limb(knee, ankle, (0.07, 0.052), shade(outfit.trousers, 0.9))
        x, y, z = ankle
        self.limb((x, y - 0.04, z - 0.03), (x, y - 0.055, z + 0.14), (0.048, 0.035), _SHOES)

    def _arm(self, outfit: Outfit, shoulder: tuple, elbow: tuple, hand: tuple) -> None:
        self.limb(shoulder, elbow, (0.056, 0.046), shade(outfit.top, 0.86))
        self.limb(elbow, hand, (0.046, 0.035), shade(outfit.top, 0.92))
        x, y, z = hand
        self.limb((x, y - 0.04, z), (x, y - 0.09, z), (0.033, 0.028), outfit.skin)

    def _trunk(self, outfit: Outfit, waist: float, hips_z: float, chest_z: float) -> None:
        for side in (-1, 1):
            hip, chest = (side * 0.065, waist, hips_z), (side * 0.085, 1.38, chest_z)
            self.limb(hip, chest, (0.118, 0.122), outfit.top)
        z = chest_z + 0.02
        self.limb((0, 1.5, z), (0, 1.58, z), (0.045, 0.045), shade(outfit.skin, 0.8))
        self.limb((0, 1.6, z + 0.03), (0, 1.66, z + 0.02), (0.068, 0.082), outfit.skin)
        self.limb((-0.02, 1.725, z + 0.045), (0.02, 1.725, z + 0.045), (0.052, 0.052), outfit.hair)
        for side in (-1, 1):
            eye = (side * 0.032, 1.645, z + 0.075)
            self.limb(eye, eye, (0.009, 0.009), shade(outfit.skin, 0.45))
        nape = 1.5 if outfit.long_hair else 1.64
        self.limb((0, nape, z - 0.04), (0, 1.69, z - 0.01), (0.08, 0.094), outfit.hair)
        if outfit.backpack:
            pack = (0, 1.14, hips_z - 0.16), (0, 1.31, chest_z - 0.16)
            self.limb(*pack, (0.135, 0.12), shade(outfit.trousers, 0.8))
