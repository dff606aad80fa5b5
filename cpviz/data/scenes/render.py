"""One frame of a generated street."""

import cv2
import numpy as np
from numpy.typing import NDArray

from cpviz.core.objects import Objects
from cpviz.data.dataset import Image
from cpviz.data.scenes.camera import Camera
from cpviz.data.scenes.canvas import SUPERSAMPLING, Canvas
from cpviz.data.scenes.daylight import HAZE, Daylight, draw_sky
from cpviz.data.scenes.ground import draw_ground
from cpviz.data.scenes.labels import read_labels
from cpviz.data.scenes.scenery import scenery
from cpviz.data.scenes.street import BLOCK_M, Street
from cpviz.data.scenes.traffic import SPEED_M_PER_S, traffic

_HAZE_M = 480
_SAMPLES = np.s_[::SUPERSAMPLING, ::SUPERSAMPLING]


def render(
    seed: int, seconds: float, size_wh: tuple[int, int]
) -> tuple[Image, NDArray[np.int16], Objects]:
    """The picture, mask and objects, `seconds` into the drive along the street of this seed."""
    street = Street(seed)
    rng = street.rng("camera")
    x = street.sides[1].lane / 2 + rng.uniform(-0.5, 0.1)
    z = rng.uniform(0, BLOCK_M) + SPEED_M_PER_S * seconds
    width, height = size_wh
    camera = Camera(x, z, rng.uniform(-0.1, 0.1), (SUPERSAMPLING * width, SUPERSAMPLING * height))
    canvas, daylight = Canvas(camera), Daylight(street.rng("sun"), camera)

    things = [*scenery(street, z), *traffic(street, z, seconds)]
    for thing in things:
        thing.cast_shadow(daylight)
    draw_sky(canvas, street.rng("sky"))
    draw_ground(canvas, street, daylight)
    # Near things come first, so that what they hide need not be painted.
    for thing in sorted(things, key=lambda thing: thing.z):
        thing.draw(canvas, daylight)
    slant = np.hypot(1, (np.arange(width) - width / 2) * SUPERSAMPLING / camera.focal)
    metres = slant / canvas.nearness[_SAMPLES].clip(1e-6)
    labels = read_labels(canvas.owner_map[_SAMPLES].copy(), canvas.owners, metres)
    return _develop(canvas, size_wh), *labels


def _develop(canvas: Canvas, size_wh: tuple[int, int]) -> np.ndarray:
    """Average the samples of each pixel, and add the haze of distance and the lens's bloom."""
    image = cv2.resize(canvas.colour, size_wh, interpolation=cv2.INTER_AREA)
    image = cv2.cvtColor(image, cv2.COLOR_RGBA2RGB)
    nearness = canvas.nearness[_SAMPLES].copy()
    haze = cv2.blur((nearness > 0) / (1 + _HAZE_M * nearness), (2, 2))
    air = cv2.merge([np.full(haze.shape, level, np.uint8) for level in HAZE])
    image = cv2.blendLinear(image, air, 1 - haze, haze)
    return cv2.addWeighted(image, 0.93, cv2.blur(image, (9, 9)), 0.09, 0)
