"""The bodies of cars, vans, trucks and buses, as meshes.

A vehicle's own axes are x to its right, y up, and z from its tail (0) to its nose.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

WHEEL_PATCH_M = 1.1


@dataclass(frozen=True)
class Shape:
    label: str
    width: float
    roofline: tuple[tuple[float, float], ...]
    """(z, height) from tail to nose."""
    belt: float
    """The height at which the side windows start."""
    pillars: tuple[float, ...]
    """z of the side windows' ends and of the posts between them."""
    wheel: float
    axles: tuple[float, float]

    @property
    def length(self) -> float:
        return self.roofline[-1][0]

    @property
    def height(self) -> float:
        return max(height for _, height in self.roofline)

    def top(self, z: np.ndarray | float) -> np.ndarray:
        return np.interp(z, *np.transpose(self.roofline))

    @property
    def views(self) -> tuple[float, float, float, float]:
        """Where the side view starts in the texture, and the middles of tail, nose and wheel."""
        tail = self.length + 0.1 + self.width / 2
        nose = tail + self.width + 0.1
        return 0, tail, nose, nose + self.width / 2 + WHEEL_PATCH_M / 2

    @property
    def texture_size(self) -> tuple[float, float]:
        return self.views[-1] + WHEEL_PATCH_M / 2, self.height + 0.1


# fmt: off
HATCHBACK = Shape("car", 1.76, (
    (0, 0.86), (0.1, 1.03), (0.48, 1.39), (0.8, 1.46), (1.6, 1.49), (2.2, 1.45), (2.42, 1.39),
    (3.1, 1.0), (3.6, 0.91), (3.95, 0.8), (4.1, 0.68),
), 0.96, (0.62, 1.72, 3.0), 0.315, (0.72, 3.28))
SALOON = Shape("car", 1.82, (
    (0, 0.88), (0.1, 1.0), (0.66, 1.05), (1.28, 1.37), (1.6, 1.43), (2.1, 1.45), (2.55, 1.42),
    (2.75, 1.36), (3.42, 0.99), (4.1, 0.9), (4.5, 0.79), (4.65, 0.67),
), 0.95, (0.95, 2.1, 3.32), 0.325, (1.0, 3.78))
SUV = Shape("car", 1.88, (
    (0, 0.98), (0.08, 1.17), (0.36, 1.58), (0.65, 1.66), (1.7, 1.69), (2.5, 1.65), (2.72, 1.58),
    (3.32, 1.16), (4.0, 1.07), (4.38, 0.96), (4.5, 0.82),
), 1.1, (0.42, 1.12, 2.08, 3.24), 0.365, (0.88, 3.62))
VAN = Shape("car", 1.92, (
    (0, 1.1), (0.06, 1.3), (0.14, 1.86), (0.35, 1.96), (2.0, 1.98), (3.3, 1.94), (3.55, 1.84),
    (4.2, 1.22), (4.6, 1.1), (4.82, 0.98), (4.9, 0.84),
), 1.18, (0.35, 1.6, 2.9, 4.1), 0.34, (0.95, 3.98))
TRUCK = Shape("truck", 2.2, (
    (0, 2.95), (0.05, 3.0), (0.3, 3.0), (2.2, 3.0), (4.3, 3.0), (4.45, 3.0), (4.5, 2.4),
    (5.5, 2.34), (5.7, 2.22), (6.05, 1.45), (6.15, 1.25), (6.2, 1.05),
), 1.42, (4.75, 5.95), 0.42, (1.3, 5.2))
BUS = Shape("bus", 2.45, (
    (0, 2.7), (0.06, 2.9), (0.3, 3.0), (2.5, 3.0), (5, 3.0), (7.5, 3.0), (9.7, 3.0), (10.0, 2.9),
    (10.12, 2.6), (10.26, 1.25), (10.3, 1.05),
), 1.3, (0.4, 1.9, 3.4, 4.9, 6.4, 7.9, 9.0, 10.0), 0.48, (2.6, 8.0))
# fmt: on


@dataclass(frozen=True)
class Mesh:
    """Triangles, each with its own three corners."""

    points: np.ndarray
    """(n, 3, 3)"""
    normals: np.ndarray
    """(n, 3, 3)"""
    texels: np.ndarray
    """(n, 3, 2) in metres on the texture."""
    layer: np.ndarray
    """(n,) higher layers are drawn later: tyres, then the body, then the wheels' faces."""


@cache
def mesh(shape: Shape) -> Mesh:
    parts = [_body(shape)]
    for side in (-1, 1):
        parts.append(_mirror(shape, side))
        for axle in shape.axles:
            parts += _wheel(shape, side, axle)
    return Mesh(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


Part = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def _triangles(grid: np.ndarray) -> np.ndarray:
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    halves = np.stack([a, b, c], axis=2), np.stack([a, c, d], axis=2)
    return np.concatenate(halves).reshape(-1, 3, grid.shape[-1])


def _surface(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The triangles of a grid of points, with smooth normals."""

    def unit(vectors: np.ndarray) -> np.ndarray:
        return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)

    normals = unit(np.cross(np.gradient(grid, axis=1), np.gradient(grid, axis=0)))
    return _triangles(grid), _triangles(normals)


def _body(shape: Shape) -> Part:
    z = np.union1d([z for z, _ in shape.roofline], [0.25, shape.length - 0.3])
    top = shape.top(z)
    boxy = shape.label != "car"
    from_end = np.minimum(z, 0.75 * (shape.length - z))
    half = shape.width / 2 * (1 - (0.03 if boxy else 0.15) * np.exp(-from_end / 0.2))
    belt = np.minimum(shape.belt, top - 0.09)
    roof = half * 0.96 - (0.02 if boxy else 0.2 / (shape.height - shape.belt)) * (top - belt)
    floor = 0.62 * shape.wheel + 0.07 * np.exp(-from_end / 0.3)
    profile = [
        (0 * half, floor), (0.94 * half, floor), (half, floor + 0.16), (half, belt - 0.15),
        (0.965 * half, belt), (roof, top - 0.07), (0.86 * roof, top - 0.015),
        (0.45 * roof, top + 0.012),
    ]  # fmt: skip
    right = np.stack([np.stack([x, y, z], axis=1) for x, y in profile], axis=1)
    rings = np.concatenate([right, right[:, ::-1] * (-1, 1, 1)], axis=1)

    def cap(ring: np.ndarray, outwards: float) -> list[np.ndarray]:
        middle = ring.mean(0)
        steps = ((0.86, 0.94, 0.05), (0.5, 0.7, 0.08), (0.01, 0.01, 0.09))
        return [middle + (ring - middle) * (x, y, 1) + (0, 0, outwards * dz) for x, y, dz in steps]

    points, normals = _surface(np.array([*cap(rings[0], -1)[::-1], *rings, *cap(rings[-1], 1)]))
    _, tail, nose, _ = shape.views
    facing = np.cross(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0])
    sideways = np.abs(facing[:, :1]) > 0.62 * np.linalg.norm(facing, axis=1, keepdims=True)
    x, y, along = points.transpose(2, 0, 1)
    ends = np.where(along.mean(1, keepdims=True) < shape.length / 2, tail + x, nose - x)
    texels = np.stack([np.where(sideways, along, ends), y], axis=2)
    return points, normals, texels, np.ones(len(points))


def _mirror(shape: Shape, side: int) -> Part:
    around, along = np.meshgrid(np.linspace(0, 2 * np.pi, 7), np.linspace(np.pi - 0.1, 0.1, 4))
    ball = np.stack(
        [np.cos(around) * np.sin(along), np.sin(around) * np.sin(along), np.cos(along)], 2
    )
    centre = side * (shape.width / 2 + 0.05), shape.belt + 0.07, shape.pillars[-1] - 0.22
    points, normals = _surface(ball * (0.13, 0.075, 0.06) + centre)
    texels = np.broadcast_to((shape.length / 2 - 0.3, shape.belt - 0.3), (len(points), 3, 2))
    return points, normals, texels, np.ones(len(points))


def _wheel(shape: Shape, side: int, axle: float) -> list[Part]:
    angles = -side * np.linspace(0, 2 * np.pi, 17)
    circle = np.stack([0 * angles, np.sin(angles), np.cos(angles)], axis=1)
    hub = np.array([side * (shape.width / 2 - 0.01), shape.wheel, axle])
    rim, inwards = hub + shape.wheel * circle, np.array([-side * 0.23, 0, 0])
    parts = []
    for layer, grid in (
        (0, [rim + inwards, rim]),
        (0, [0 * rim + hub + inwards, rim + inwards]),
        (2, [rim, 0 * rim + hub]),
    ):
        points, normals = _surface(np.array(grid))
        if layer:
            normals = np.broadcast_to((side, 0, 0), points.shape)
        offsets = (points - hub)[..., :0:-1] if layer else np.full((len(points), 3, 2), 0.5)
        texels = offsets + np.array([shape.views[-1], WHEEL_PATCH_M / 2])
        parts.append((points, normals, texels, np.full(len(points), layer)))
    return parts
