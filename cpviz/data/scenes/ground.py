"""Road, markings, kerbs, pavements and grass."""

from functools import cache

import cv2
import numpy as np

from cpviz.data.scenes.canvas import SUPERSAMPLING, Canvas
from cpviz.data.scenes.daylight import Daylight
from cpviz.data.scenes.street import BLOCK_M, CYCLE_LANE_M, JUNCTION_M, Roadside, Street
from cpviz.data.scenes.textures import Colour, fill, fractal_noise, pick, shade

_PAINT = (226, 224, 214)
_GRASS = (100, 122, 62)
_KERBSTONE = (190, 186, 178)
_PAVING = ((176, 168, 156), (166, 164, 160), (178, 156, 142))
_FAR_M = 400
_JOINTS_M = 24


def draw_ground(canvas: Canvas, street: Street, daylight: Daylight) -> None:
    camera = canvas.camera
    z = camera.position[2]
    rng = street.rng("ground")
    asphalt, paving = shade((126, 125, 126), rng.uniform(0.85, 1.12)), pick(rng, _PAVING)
    below = np.s_[camera.horizon :]
    fill(canvas.colour[below], _GRASS)
    canvas.owner_map[below] = canvas.owner("terrain")
    # Set a little low, so that what stands on the ground is not cut by it.
    rows = np.arange(len(canvas.colour[below]))[:, None]
    canvas.nearness[below] = rows / (camera.focal * (camera.position[1] + 0.15))

    left, right = street.sides
    _patch(canvas, (-left.kerb, right.kerb), (z, z + _FAR_M), asphalt)
    for block in street.blocks(z):
        start = block * BLOCK_M
        _patch(canvas, (-_FAR_M, _FAR_M), (start, start + JUNCTION_M), asphalt)
        _draw_repairs(canvas, street, block, asphalt)
        _draw_markings(canvas, street, start)
        for side in street.sides:
            _draw_roadside(canvas, side, start + JUNCTION_M, start + BLOCK_M, paving)
    _light(canvas, daylight)


def _patch(
    canvas: Canvas,
    xs: tuple[float, float],
    zs: tuple[float, float],
    colour: Colour,
    label: str = "road",
) -> None:
    if max(zs) > canvas.camera.position[2]:
        corners = [(xs[i], 0, zs[j]) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))]
        canvas.flat(corners, colour, label)


def _draw_repairs(canvas: Canvas, street: Street, block: int, asphalt: Colour) -> None:
    rng = street.rng("repairs", block)
    for _ in range(4):
        x, z = rng.uniform(-2.7, 1.2), (block + rng.uniform(0, 0.9)) * BLOCK_M
        extent = (x, x + rng.uniform(0.7, 1.5)), (z, z + rng.uniform(1.5, 8))
        _patch(canvas, *extent, shade(asphalt, rng.uniform(0.88, 1.05)))
        x, z = rng.uniform(-2, 2), (block + rng.random()) * BLOCK_M
        angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
        ring = np.stack([np.cos(angles), 0 * angles, np.sin(angles)], axis=1)
        for radius, tone in ((0.38, 0.6), (0.33, 1.05), (0.27, 0.72)):
            canvas.flat(ring * radius + np.array([x, 0, z]), shade(asphalt, tone), "road")


def _draw_markings(canvas: Canvas, street: Street, start: float) -> None:
    left, right = street.sides
    end = start + BLOCK_M
    for z in np.arange(start + JUNCTION_M + 2, end - 12, 7.5):
        _patch(canvas, (-0.07, 0.07), (z, z + 3.2), _PAINT)
    for x in np.arange(0.4 - left.kerb, right.kerb - 0.7, 1.0):
        _patch(canvas, (x, x + 0.5), (end - 5, end - 1.5), _PAINT)
    _patch(canvas, (0, right.lane), (end - 7.5, end - 7), _PAINT)
    for side in street.sides:
        edge, along = side.sign * side.lane, (start + JUNCTION_M, end - 7)
        if side.cycling:
            _patch(canvas, (edge, edge + side.sign * CYCLE_LANE_M), along, (144, 114, 108))
        if side.cycling or side.parking:
            _patch(canvas, (edge - 0.05, edge + 0.05), along, shade(_PAINT, 0.92))


def _draw_roadside(
    canvas: Canvas, side: Roadside, start: float, end: float, paving: Colour
) -> None:
    def strip(
        inner: float, outer: float, zs: tuple[float, float], colour: Colour, label: str = "sidewalk"
    ) -> None:
        _patch(canvas, (side.sign * inner, side.sign * outer), zs, colour, label)

    for zs in ((start, start + 2.5), (end - 2.5, end)):
        strip(side.kerb, _FAR_M, zs, paving)
    strip(side.kerb - 0.3, side.kerb, (start, end), (104, 102, 98), "road")
    strip(side.kerb - 0.05, side.kerb, (start, end), (62, 60, 56), "road")
    strip(side.kerb, side.boundary + 0.3, (start, end), paving)
    joint = shade(paving, 0.8)
    for x in np.arange(side.kerb + 0.45, side.boundary, 0.55):
        strip(x, x + 0.015, (start, end), joint)
    strip(side.kerb + 0.24, side.kerb + 0.42, (start, end), _KERBSTONE)
    _draw_cross_joints(canvas, side, np.arange(start, end, 0.6), joint)

    # From the road, a kerb's upright face looks like a darker strip of ground.
    strip(side.kerb, side.kerb + 0.24, (start, end), shade(_KERBSTONE, 0.72))
    strip(side.kerb, _FAR_M, (start, start + 0.5), shade(_KERBSTONE, 0.7))
    if side.verge:
        grass = side.kerb + 0.42, side.kerb + 0.42 + side.verge
        strip(*grass, (start + 3, end - 7), _GRASS, "terrain")


def _draw_cross_joints(canvas: Canvas, side: Roadside, zs: np.ndarray, colour: Colour) -> None:
    """Only near joints are drawn: farther ones would be closer together than the pixels."""
    ahead = zs - canvas.camera.position[2]
    for z in zs[(ahead > 4) & (ahead < _JOINTS_M)]:
        ends = canvas.camera.outline([(side.sign * x, 0, z) for x in (side.kerb, side.boundary)])
        cv2.polylines(canvas.colour, [ends.astype(np.int32)], False, colour)


@cache
def _grain() -> np.ndarray:
    """Noise that repeats without a seam."""
    noise = fractal_noise(np.random.default_rng(0), (256, 256), 64, 0.9)
    noise = np.hstack([noise, noise[:, ::-1]])
    return np.vstack([noise, noise[::-1]])


def _light(canvas: Canvas, daylight: Daylight) -> None:
    """Multiply in grain, stains, wheel tracks and shadows, worked out at the final resolution."""
    camera = canvas.camera
    ground = canvas.colour[camera.horizon :]
    on_grass = canvas.owner_map[camera.horizon :: SUPERSAMPLING, ::SUPERSAMPLING]
    on_grass = on_grass == canvas.owner("terrain")
    to_canvas = np.array([[SUPERSAMPLING, 0, 0], [0, SUPERSAMPLING, camera.horizon], [0, 0, 1]])

    def laid(texture: np.ndarray, homography: np.ndarray, border: int) -> np.ndarray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size_wh = on_grass.shape[::-1]
        return cv2.warpPerspective(texture, homography @ to_canvas, size_wh, None, flags, border)

    def noise(cell_x: float, cell_z: float) -> np.ndarray:
        period = len(_grain()) * cell_z
        corner = np.array([-len(_grain()) * cell_x / 2, 0, camera.position[2] // period * period])
        homography = camera.to_plane(corner, (cell_x, 0, 0), (0, 0, cell_z))
        return laid(_grain(), homography, cv2.BORDER_WRAP)

    near = np.linspace(0, 1, len(on_grass), dtype=np.float32)[:, None]
    grain = noise(0.012, 0.035) * np.minimum(0.01 + 0.07 * near, 0.04)
    stains = noise(0.05, 0.9) * 0.035
    tone = cv2.convertScaleAbs(1 + stains + grain * (1 + 4 * on_grass.view(np.uint8)), alpha=200)

    shadow = laid(
        cv2.GaussianBlur(daylight.shadows, (3, 3), 0), daylight.to_map, cv2.BORDER_CONSTANT
    )
    depths, tints = (0, Daylight.SHADOW, 255), ((255, 118, 26), (250, 128, 28), (238, 150, 34))
    curves = [np.interp(np.arange(256), depths, tint).astype(np.uint8) for tint in tints]
    channels = [cv2.multiply(cv2.LUT(shadow, curve), tone, scale=1 / 255) for curve in curves]
    gain = cv2.resize(cv2.merge([*channels, tone]), ground.shape[1::-1])
    cv2.multiply(ground, gain, ground, scale=1 / 180)
