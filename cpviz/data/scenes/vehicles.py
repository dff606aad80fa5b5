"""Vehicles in the scene: a mesh, lit at its corners, textured, and mirroring the street."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from cpviz.data.scenes.camera import NEAR_M, turn
from cpviz.data.scenes.canvas import Canvas, fill_convex, fixed_point
from cpviz.data.scenes.daylight import Daylight
from cpviz.data.scenes.textures import fractal_noise
from cpviz.data.scenes.vehicle_paint import livery
from cpviz.data.scenes.vehicle_shapes import Shape, mesh

_MIRROR_PX = 128


@dataclass(frozen=True)
class Vehicle:
    x: float
    z: float
    heading: float
    shape: Shape
    paint: tuple[int, int, int]

    def cast_shadow(self, daylight: Daylight) -> None:
        daylight.cast(self._placed(mesh(self.shape).points[::5, 0]), 195)
        for inset, depth in ((-0.08, 215), (0.1, 240), (0.3, 255)):
            half, ends = self.shape.width / 2 - inset, (inset, self.shape.length - inset)
            daylight.cast(
                self._placed(np.array([(x, 0, z) for x in (-half, half) for z in ends])), depth
            )

    def draw(self, canvas: Canvas, daylight: Daylight) -> None:
        if canvas.hides(self.x, self.z, self.shape.length / 2 + 0.2, self.shape.height + 0.1):
            return
        body, camera = mesh(self.shape), canvas.camera
        points = self._placed(body.points.reshape(-1, 3))
        viewed = camera.view(points).reshape(-1, 3, 3)
        depth = viewed[..., 2]
        pixels = viewed[..., :2] / np.maximum(depth, NEAR_M)[..., None]
        first, second = (pixels[:, 1] - pixels[:, 0]).T, (pixels[:, 2] - pixels[:, 0]).T
        facing = first[0] * second[1] - first[1] * second[0] > 1e-3
        shown = np.flatnonzero(facing & (depth.min(1) > NEAR_M))
        window = canvas.window(pixels[shown].reshape(-1, 2))
        if window is None:
            return
        points = points.reshape(-1, 3, 3)
        distance = np.linalg.norm(points[shown, 0] + points[shown, 2] - 2 * camera.position, axis=1)
        shown = shown[np.lexsort((-distance, body.layer[shown]))]
        corners = pixels[shown] - (window[1].start, window[0].start)
        triangle = np.zeros(canvas.nearness[window].shape, np.uint16)
        for number, outline in enumerate(fixed_point(corners), start=1):
            fill_convex(triangle, outline, number)

        nearness = np.append(0, 1 / depth[shown].mean(1)).astype(np.float32).take(triangle)
        won = canvas.claim(window, (triangle > 0).view(np.uint8), nearness, self.shape.label)
        left, top, columns, rows = cv2.boundingRect(won)
        if not columns:
            return
        part = np.s_[top : top + rows, left : left + columns]
        width, height = self.shape.texture_size
        per_metre = camera.focal / depth[shown].mean()
        texture = livery(self.shape, self.paint).shown_at(
            0.7 * width * per_metre, height * per_metre
        )
        texels = (body.texels[shown] / (width, -height) + (0, 1)) * texture.shape[1::-1] - 0.5
        normals = body.normals[shown] @ turn(self.heading).T
        lighting = self._lighting(points[shown], normals, camera.position, daylight)
        # Texels are linear across the picture only once they are divided by depth.
        depths = depth[shown, :, None]
        values = np.concatenate([texels / depths, 1 / depths, lighting], axis=2)
        colour = _shade(texture, *_interpolate(triangle[part], corners - (left, top), values))
        cv2.copyTo(colour, won[part], canvas.colour[window][part])

    def _placed(self, points: np.ndarray) -> np.ndarray:
        centred = points - (0, 0, self.shape.length / 2)
        return centred @ turn(self.heading).T + (self.x, 0, self.z)

    def _lighting(
        self, points: np.ndarray, normals: np.ndarray, eye: np.ndarray, daylight: Daylight
    ) -> np.ndarray:
        """For each corner: where it looks in the mirrored street, how strongly, and its light."""
        rays = points - eye
        rays /= np.linalg.norm(rays, axis=2, keepdims=True)
        incidence = (rays * normals).sum(2)
        mirrored = rays - 2 * incidence[..., None] * normals
        along = points[..., 0] - self.x + points[..., 2] - self.z
        across = (0.5 + 0.25 * mirrored[..., 0] + 0.09 * along) * _MIRROR_PX
        up = (0.5 - 0.48 * mirrored[..., 1].clip(-1, 1)) * _MIRROR_PX
        fresnel = 0.21 + 0.66 * (1 - np.abs(incidence).clip(max=1)) ** 2.5
        # Asked above the roof, or the vehicle would find itself in its own shadow.
        sunshine = daylight.sunshine((self.x, self.shape.height + 2.5, self.z))
        light = 0.72 + 0.14 * normals[..., 1] + 0.42 * sunshine * (normals @ daylight.sun).clip(0)
        return np.stack([across, up, fresnel, light], axis=2)


def _interpolate(triangle: np.ndarray, corners: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """Spread values from the corners of triangles over their pixels, one image a value."""
    planes = np.linalg.solve(np.dstack([corners, np.ones(corners.shape[:2])]), values)
    planes = np.concatenate([planes[:1], planes]).astype(np.float32)
    row = np.arange(len(triangle), dtype=np.float32)[:, None]
    column = np.arange(triangle.shape[1], dtype=np.float32)
    index = triangle.astype(np.intp)
    images = []
    for per_column, per_row, first in planes.T:
        image = per_column.take(index) * column
        image += per_row.take(index) * row
        image += first.take(index)
        images.append(image)
    return images


def _shade(
    texture: np.ndarray,
    column: np.ndarray,
    row: np.ndarray,
    nearness: np.ndarray,
    across: np.ndarray,
    up: np.ndarray,
    fresnel: np.ndarray,
    light: np.ndarray,
) -> np.ndarray:
    column, row = cv2.divide(column, nearness), cv2.divide(row, nearness)
    surface = cv2.remap(texture, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    mirrored = cv2.remap(_surroundings(), across, up, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    gloss = cv2.convertScaleAbs(fresnel * surface[..., 3])
    matt = cv2.multiply(cv2.convertScaleAbs(light, alpha=160), 255 - gloss // 2, scale=1 / 255)
    lit = cv2.multiply(surface, cv2.cvtColor(matt, cv2.COLOR_GRAY2RGBA), scale=1 / 160)
    return cv2.add(
        lit, cv2.multiply(mirrored, cv2.cvtColor(gloss, cv2.COLOR_GRAY2RGBA), scale=1 / 255)
    )


@cache
def _surroundings() -> np.ndarray:
    """What paint and glass mirror, from zenith to nadir: sky, a ragged skyline, and the road."""
    noise = fractal_noise(np.random.default_rng(0), (_MIRROR_PX, _MIRROR_PX), 12, 0.5)
    height = np.linspace(1, -1, _MIRROR_PX)[:, None] + 0.07 * noise
    heights = (-1, -0.15, -0.03, 0.09, 0.16, 0.6, 1)
    reds = (70, 130, 30, 60, 216, 176, 140)
    greens = (70, 128, 36, 70, 232, 206, 174)
    blues = (72, 126, 36, 68, 255, 250, 232)
    channels = [np.interp(height, heights, levels) for levels in (reds, greens, blues, blues)]
    return np.dstack(channels).astype(np.uint8)
