"""Scoring a sample's frames, and keeping their records."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from itertools import groupby
from weakref import WeakValueDictionary

import torch

from cpviz.core.errors import FrameError
from cpviz.evaluation.sample import Sample, ShotId
from cpviz.scoring.records import Batches, Spool
from cpviz.scoring.scorer import Shot


@dataclass
class Records:
    """A sample's records as they arrive. Experiments on one sample can share them."""

    sample: Sample
    spool: Spool = field(default_factory=Spool)
    failures: dict[int, str] = field(default_factory=dict)
    _in_use: WeakValueDictionary[tuple[ShotId, ...], Batches] = field(
        default_factory=WeakValueDictionary
    )

    def batches(self, shots: Sequence[ShotId], device: torch.device) -> Batches:
        """Evaluations that need the same records unpack them once."""
        return self._in_use.setdefault(tuple(shots), Batches(self.spool, shots, device))

    def score(self, shots: Sequence[ShotId], cluster: Executor | None = None) -> Iterator[ShotId]:
        """Yield each shot once it is scored or has failed."""
        sample = self.sample
        yield from (shot for shot in shots if shot in self.spool)
        missing = [shot for shot in shots if shot not in self.spool]
        for _, group in groupby(missing, key=lambda shot: id(sample.scorer_of(shot[0]))):
            ids = list(group)
            own = [Shot(sample.entries[frame], weather) for frame, weather in ids]
            for index, found in sample.scorer_of(ids[0][0]).records(own, cluster):
                if isinstance(found, FrameError):
                    self.failures[ids[index][0]] = str(found)
                else:
                    self.spool.add(ids[index], found)
                yield ids[index]

    def are_cached(self, shots: Sequence[ShotId]) -> bool:
        """Whether `score` would end without running a model."""
        sample = self.sample
        return all(
            shot in self.spool
            or sample.scorer_of(shot[0]).has_record(Shot(sample.entries[shot[0]], shot[1]))
            for shot in shots
        )
