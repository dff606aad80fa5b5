"""An experiment's frames and splits. Frames are numbered through the pools, in order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cpviz.conformal.splits import Indices, Split
from cpviz.data.dataset import Entry
from cpviz.engine.experiment import Experiment
from cpviz.engine.pools import Pool
from cpviz.engine.scoring import Scorer
from cpviz.weather import Weather

ShotId = tuple[int, Weather | None]


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    scorer: Scorer
    test_scorer: Scorer
    pools: tuple[Pool, ...]
    """The data's, then the test data's if there is any."""
    splits: tuple[Split, ...]

    @cached_property
    def entries(self) -> tuple[Entry, ...]:
        return tuple(entry for pool in self.pools for entry in pool.entries)

    @cached_property
    def blocks(self) -> Indices:
        """Frames that share a number are not independent."""
        starts = (0, len(self.pools[0]))
        return np.concatenate(
            [at + pool.kinship.block for at, pool in zip(starts, self.pools, strict=False)]
        )

    def scorer_of(self, frame: int) -> Scorer:
        return self.scorer if frame < len(self.pools[0]) else self.test_scorer

    def calibration_shots(self, frame: int) -> list[ShotId]:
        return [(frame, weather) for weather in self.experiment.calibration_weathers(frame)]
