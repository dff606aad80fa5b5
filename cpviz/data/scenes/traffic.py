"""Who is on the street at a given moment."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from cpviz.data.scenes.people import Outfit, Person
from cpviz.data.scenes.street import (
    BLOCK_M,
    CYCLE_LANE_M,
    JUNCTION_M,
    PARKING_M,
    Roadside,
    Street,
    Thing,
)
from cpviz.data.scenes.textures import pick
from cpviz.data.scenes.vehicle_paint import PAINTS
from cpviz.data.scenes.vehicle_shapes import BUS, HATCHBACK, SALOON, SUV, TRUCK, VAN, Shape
from cpviz.data.scenes.vehicles import Vehicle

SPEED_M_PER_S = 8.0
_SIGHT_M = 75
_CARS = (*[HATCHBACK] * 5, *[SALOON] * 5, SUV, SUV, VAN)
_MOVING = (*_CARS, *_CARS, TRUCK, TRUCK, BUS)
_BUS_PAINTS = ((196, 40, 36), (226, 184, 44))


def traffic(street: Street, camera_z: float, seconds: float) -> Iterator[Thing]:
    def stream(
        purpose: str, side: Roadside, gap: float, speed: float, share: float
    ) -> Iterator[tuple[Generator, float]]:
        """The places in sight of an endless file that has a slot every `gap` metres."""
        moved = speed * seconds
        first = int((camera_z - moved) // gap)
        for slot in range(first, first + int(_SIGHT_M / gap) + 1):
            rng = street.rng(purpose, side.sign, slot)
            if rng.random() < share:
                yield rng, slot * gap + moved

    for side in street.sides:
        heading = 0 if side.sign > 0 else np.pi
        occupied = street.rng("parking", side.sign).uniform(0.35, 0.85) * side.parking
        for rng, z in stream("parked", side, 5.8, 0, occupied):
            if JUNCTION_M + 4 < z % BLOCK_M < BLOCK_M - 9:
                x = side.sign * (side.kerb - PARKING_M / 2 + rng.uniform(-0.1, 0.1))
                yield _vehicle(rng, x, z + rng.uniform(-0.3, 0.3), heading, _CARS)
        for rng, z in stream("cyclist", side, 24, 4.5 * side.sign, 0.6 * side.cycling):
            x, z = side.sign * (side.lane + CYCLE_LANE_M / 2), z + rng.uniform(0, 16)
            yield Person(x, z, heading, 2 * z, Outfit.random(rng), cycling=True)
        for way, share_of_pavement in ((1, 0.35), (-1, 0.72)):
            x = side.sign * (side.boundary - side.pavement * (1 - share_of_pavement))
            for rng, z in stream(f"walker{way}", side, 12, 1.3 * way, 0.1 + 0.25 * street.urban):
                z += rng.uniform(0, 10)
                facing = (way < 0) * np.pi + rng.uniform(-0.3, 0.3)
                yield Person(x, z, facing, 4.4 * z, Outfit.random(rng))
        yield from _waiting(street, side, camera_z)

    left, right = street.sides
    for rng, z in stream("oncoming", left, 22, -SPEED_M_PER_S, 0.6):
        yield _vehicle(rng, -left.lane / 2, z + rng.uniform(0, 9), np.pi, _MOVING)
    # The traffic ahead keeps pace with the camera, which therefore never runs into it.
    rng = street.rng("ahead")
    for gap in rng.uniform(12, 34) + np.array([0, 24]):
        if rng.random() < 0.7:
            z = camera_z + gap + 2 * np.sin(0.6 * seconds)
            yield _vehicle(rng, right.lane / 2 + rng.uniform(-0.2, 0.2), z, 0, _MOVING)


def _waiting(street: Street, side: Roadside, camera_z: float) -> Iterator[Thing]:
    """Cars and people who wait at the next junctions."""
    for block in street.blocks(camera_z)[:2]:
        rng = street.rng("waiting", block, side.sign)
        inwards = -side.sign * np.pi / 2
        z = block * BLOCK_M + JUNCTION_M * (0.5 + 0.25 * side.sign)
        for place in range(rng.integers(3)):
            yield _vehicle(rng, side.sign * (side.kerb + 2.4 + 6 * place), z, inwards, _CARS)
        if rng.random() < 0.6:
            x = side.sign * (side.kerb + 1.1)
            yield Person(x, block * BLOCK_M - 3, inwards, 0.4, Outfit.random(rng))


def _vehicle(
    rng: Generator, x: float, z: float, heading: float, shapes: tuple[Shape, ...]
) -> Vehicle:
    shape = pick(rng, shapes)
    paint = pick(rng, _BUS_PAINTS if shape is BUS else PAINTS)
    return Vehicle(x, z, heading + rng.uniform(-0.02, 0.02), shape, paint)
