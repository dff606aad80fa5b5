"""An experiment's frames and splits. Frames are numbered through the pools, in order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cpviz.conformal.shift.methods import SHIFT_METHODS
from cpviz.data.dataset import Entry
from cpviz.data.kinship import Indices, Split
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.pools import Pool
from cpviz.models.checkpoints import weights_hash
from cpviz.models.training.vae import vae_path
from cpviz.scoring.scorer import Scorer
from cpviz.scoring.store import cache_key
from cpviz.weather import RENDERER_VERSION, Weather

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

    @property
    def excluded(self) -> int:
        return sum(pool.excluded for pool in self.pools)

    @property
    def subset(self) -> int:
        """How many of ImageNet's classes compete, if not all do."""
        return len(self.scorer.labelling.subset or ())

    @property
    def unmatched(self) -> tuple[str, ...]:
        names = (*self.scorer.labelling.unmatched, *self.test_scorer.labelling.unmatched)
        return tuple(dict.fromkeys(names))

    def key(self) -> str:
        """Changes with anything that could change the findings."""
        asked = vars(self.experiment) | {"data": self.experiment.data.name, "test_data": None}
        uses_vae = SHIFT_METHODS[self.experiment.chosen_shift].uses_vae
        return cache_key(
            (asked, RENDERER_VERSION, uses_vae and weights_hash(vae_path(self.experiment.vae))),
            [(each.identity(), each.labelling) for each in (self.scorer, self.test_scorer)],
            [[(each.name, each.fingerprint()) for each in pool.entries] for pool in self.pools],
        )

    def scorer_of(self, frame: int) -> Scorer:
        return self.scorer if frame < len(self.pools[0]) else self.test_scorer

    def calibration_shots(self, frame: int) -> list[ShotId]:
        return [(frame, weather) for weather in self.experiment.calibration_weathers(frame)]
