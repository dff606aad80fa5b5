"""The plan of an endless straight street: its cross-section, and blocks between junctions."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator

from cpviz.data.scenes.canvas import Canvas
from cpviz.data.scenes.daylight import Daylight

SIDES = (-1, 1)
BLOCK_M = 84
JUNCTION_M = 9
"""The width of the side street with which each block starts."""
SIGHT_M = 170
PARKING_M = 2.2
CYCLE_LANE_M = 1.2


class Thing(Protocol):
    @property
    def x(self) -> float: ...

    @property
    def z(self) -> float: ...

    def cast_shadow(self, daylight: Daylight) -> None: ...

    def draw(self, canvas: Canvas, daylight: Daylight) -> None: ...


@dataclass(frozen=True)
class Roadside:
    """Widths and distances from the centre line, on the left (sign −1) or the right."""

    sign: int
    lane: float
    cycling: bool
    parking: bool
    verge: float
    pavement: float

    @property
    def kerb(self) -> float:
        return self.lane + self.cycling * CYCLE_LANE_M + self.parking * PARKING_M

    @property
    def boundary(self) -> float:
        return self.kerb + self.verge + self.pavement


class Street:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        rng = self.rng("section")
        lane = rng.uniform(2.8, 3.4)
        self.urban = rng.uniform(0.1, 1)
        """The chance that a block's side is a terrace, and not gardens or a park."""
        self.sides = [
            Roadside(
                sign,
                lane,
                cycling=rng.random() < 0.3,
                parking=rng.random() < 0.65,
                verge=rng.uniform(1.2, 2.4) * (rng.random() > 0.8 * self.urban),
                pavement=rng.uniform(2.2, 3.4),
            )
            for sign in SIDES
        ]

    def rng(self, purpose: str, *place: int) -> Generator:
        """Each part has its own generator, so it looks the same from wherever it is seen."""
        return np.random.default_rng([self._seed, *(n % 2**32 for n in place), *purpose.encode()])

    def blocks(self, z: float) -> range:
        """The blocks in sight from `z`. Block n starts at n × BLOCK_M."""
        return range(int(z // BLOCK_M), int((z + SIGHT_M) // BLOCK_M) + 1)
