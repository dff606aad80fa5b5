"""What stands beside the street: buildings, gardens, trees and posts."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from cpviz.data.scenes.buildings import PANEL_M, Boundary, Building
from cpviz.data.scenes.facades import HOUSE_STYLES, TERRACE_STYLES, facade
from cpviz.data.scenes.furniture import GREEN_LIGHT, SIGNS, Post
from cpviz.data.scenes.plants import BUSH_KINDS, TREE_KINDS, Plant
from cpviz.data.scenes.street import BLOCK_M, JUNCTION_M, SIGHT_M, Roadside, Street, Thing
from cpviz.data.scenes.textures import pick


def scenery(street: Street, camera_z: float) -> Iterator[Thing]:
    for block in street.blocks(camera_z):
        start, end = block * BLOCK_M + JUNCTION_M + 2.5, (block + 1) * BLOCK_M - 2.5
        for side in street.sides:
            rng = street.rng("scenery", block, side.sign)
            if rng.random() < street.urban:
                plots = _terrace(rng, side, start, end)
            else:
                plots = pick(rng, (_gardens, _gardens, _park))(rng, side, start, end)
            for thing in (*plots, *_kerbside(rng, side, start, end)):
                if camera_z - PANEL_M < thing.z < camera_z + SIGHT_M:
                    yield thing
    yield from _far_woods(street.rng("woods"), camera_z + SIGHT_M)


def _tree(rng: Generator, x: float, z: float, height: float) -> Plant:
    height *= rng.uniform(0.8, 1.2)
    width = height * rng.uniform(0.62, 0.85)
    return Plant(x, z, width, height, pick(rng, TREE_KINDS), rng.uniform(0.9, 1.2))


def _bush(rng: Generator, x: float, z: float, height: float) -> Plant:
    height *= rng.uniform(0.7, 1.3)
    width = height * rng.uniform(1.3, 1.9)
    return Plant(x, z, width, height, pick(rng, BUSH_KINDS), rng.uniform(0.8, 1.15))


def _terrace(rng: Generator, side: Roadside, z: float, end: float) -> Iterator[Thing]:
    for style in rng.permutation(TERRACE_STYLES).tolist():
        if z + facade(style).width > end:
            break
        yield Building(side.sign * (side.boundary + rng.uniform(0, 0.3)), z, style)
        z += facade(style).width
    if end - z > 3:
        yield _tree(rng, side.sign * (side.boundary + 4), (z + end) / 2, 8)
    yield from _backdrop(rng, side, end - 8, end)


def _gardens(rng: Generator, side: Roadside, start: float, end: float) -> Iterator[Thing]:
    for z in np.arange(start, end - 15, 17):
        x = side.boundary + rng.uniform(4, 7)
        yield Building(side.sign * x, z + rng.uniform(0, 2), pick(rng, HOUSE_STYLES))
        yield _tree(rng, side.sign * (x + rng.uniform(-2, 4)), z + 14, 8.5)
        for offset in (2, 7, 12):
            yield _bush(rng, side.sign * (side.boundary + rng.uniform(1.8, 3)), z + offset, 1.8)
    for z in np.arange(start, end - PANEL_M, PANEL_M + 1.5):
        yield Boundary(side.sign * side.boundary, z, int(rng.integers(3)))
    yield from _backdrop(rng, side, start, end)


def _park(rng: Generator, side: Roadside, start: float, end: float) -> Iterator[Thing]:
    for z in np.arange(start + 2, end, 8):
        yield _tree(rng, side.sign * (side.boundary + rng.uniform(3, 16)), z, 10)
        yield _bush(rng, side.sign * (side.boundary + rng.uniform(5, 18)), z + 3, 2.4)
    yield from _backdrop(rng, side, start, end)


def _backdrop(rng: Generator, side: Roadside, start: float, end: float) -> Iterator[Thing]:
    """Thickets that close the view behind the plots."""
    for z in np.arange(start + 4, end, 16):
        yield _bush(rng, side.sign * (side.boundary + rng.uniform(26, 34)), z, 8)


def _far_woods(rng: Generator, z: float) -> Iterator[Thing]:
    for x in range(-190, 191, 19):
        yield _bush(rng, x, z + rng.uniform(0, 8), 15)


def _kerbside(rng: Generator, side: Roadside, start: float, end: float) -> Iterator[Thing]:
    x = side.sign * (side.kerb + 0.75)
    for z in np.arange(start + rng.uniform(2, 12), end - 6, 26):
        yield Post(x, z, None)
    yield Post(x, end - 3.5, GREEN_LIGHT)
    for z in (start + rng.uniform(0, 20), end - rng.uniform(12, 36)) if side.sign > 0 else ():
        yield Post(x - 0.25, z, pick(rng, SIGNS))
    if side.verge or rng.random() < 0.4:
        for z in np.arange(start + rng.uniform(3, 8), end - 10, rng.uniform(11, 18)):
            yield _tree(rng, side.sign * (side.kerb + 0.7 + side.verge / 3), z, 7.5)
