"""The three steps from shots to records: reading, predicting and summarising."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from cpviz.core.choices import Task
from cpviz.core.errors import FrameError
from cpviz.core.pipelining import Batcher, map_ahead, surviving
from cpviz.core.predictions import PixelPrediction, Prediction
from cpviz.data.dataset import Frame
from cpviz.scoring.boxed import Boxed
from cpviz.scoring.hardware import DEVICE
from cpviz.scoring.keys import Keys
from cpviz.scoring.packing import pack_prediction, unpack_prediction
from cpviz.scoring.records import Record
from cpviz.scoring.stamps import read_steadily
from cpviz.scoring.store import store

if TYPE_CHECKING:
    from cpviz.scoring.scorer import Scorer, Shot

READERS = min(8, os.cpu_count() or 1)
_QUICK_BATCH_SECONDS = 0.15
_LARGEST_BATCH = 32
_MOST_BYTES_TO_KEEP = 192 << 20
"""Packing a larger map would treble its memory, for a cache that holds a few."""

# Freeing one large block teaches glibc to keep smaller ones, instead of faulting them in anew for
# each frame. That saves a quarter of a summary's time.
np.empty(31 << 20, np.uint8)

Outcome = tuple[str, bytes] | FrameError
"""A record's key and content, or why there is none."""


@dataclass
class Work:
    """A shot that has been read."""

    shot: "Shot"
    keys: Keys
    frame: Frame
    output: Prediction | None = None
    error: FrameError | None = None
    is_prepared: bool = False
    """Whether the output shipped with cpviz. It is rounded, so the cache keeps nothing of it."""

    @property
    def prediction(self) -> Prediction:
        """Raises the FrameError of a shot that has none."""
        if self.output is None:
            raise self.error or FrameError(f"{self.shot.entry.name} has no prediction.")
        return self.output


Batch = list[Work | FrameError]


@dataclass(frozen=True)
class Job:
    scorer: "Scorer"
    size: int = 1
    """How many shots it has in all. The cache keeps a large job from pushing out other work."""
    urgent: bool = False

    def run(self, shots: Iterable["Shot"]) -> Iterator[Outcome]:
        """An outcome for each shot, in order. The three steps overlap."""

        def read(some: Sequence["Shot"]) -> Batch:
            return [surviving(self.read, shot) for shot in some]

        def predict(batch: Batch) -> Batch:
            self.predict([work for work in batch if isinstance(work, Work)])
            return [work.error or work if isinstance(work, Work) else work for work in batch]

        def summarise(batch: Batch) -> list[Outcome]:
            records = iter(self.summarise([work for work in batch if isinstance(work, Work)]))
            return [
                (work.keys.record, next(records)) if isinstance(work, Work) else work
                for work in batch
            ]

        batcher = Batcher(_QUICK_BATCH_SECONDS, _LARGEST_BATCH)
        with ThreadPoolExecutor(READERS) as readers, ThreadPoolExecutor(1) as summariser:
            loaded = map_ahead(readers, read, batcher.batches(shots), READERS)
            predicted = batcher.timed(map(predict, loaded))
            yield from chain.from_iterable(map_ahead(summariser, summarise, predicted, 1))

    def read(self, shot: "Shot") -> Work:
        """With its prediction, if the cache has it."""
        scorer = self.scorer
        own = replace(shot, entry=shot.entry.for_task(scorer.task))
        keys, frame = read_steadily(
            own.entry, lambda: (scorer.keys.both(shot.entry, shot.weather), own.load(scorer.seed))
        )
        work = Work(shot, keys, scorer.labelling.translate(frame), scorer.prepared_prediction(shot))
        work.is_prepared = work.output is not None
        if not work.is_prepared:
            self._recall(work)
        return work

    def predict(self, batch: Sequence[Work]) -> None:
        """Give each its output or its error."""
        if not (missing := [work for work in batch if work.output is None]):
            return
        if self.scorer.source.fixed:
            self._ask_source(missing)
            return
        # Not during a turn, as other models may run meanwhile.
        self.scorer.source.fetch()
        with DEVICE.take(urgent=self.urgent):
            # Another visitor may have scored them while this one waited.
            for work in missing:
                self._recall(work)
            if missing := [work for work in missing if work.output is None]:
                self._ask_source(missing)

    def summarise(self, batch: Sequence[Work]) -> list[bytes]:
        """Each one's packed record, which the cache gets too."""
        frames = [work.frame for work in batch]
        predictions = [self.scorer.restricted(work.prediction) for work in batch]
        records = Record.of(self.scorer.labelling, frames, predictions)
        contents = [record.to_bytes() for record in records]
        for work, content in zip(batch, contents, strict=True):
            if not work.is_prepared:
                store("records").put(work.keys.record, content, self.size)
                if self.scorer.task is Task.DETECTION:
                    Boxed.of(work.frame, work.prediction).keep(work.keys.record, self.size)
        return contents

    def _recall(self, work: Work) -> None:
        if self.scorer.source.fixed:
            return
        if content := store("predictions").get(work.keys.prediction):
            work.output = unpack_prediction(content)

    def _ask_source(self, batch: Sequence[Work]) -> None:
        entries, frames = [work.shot.entry for work in batch], [work.frame for work in batch]
        seeds = [work.shot.model_seed(self.scorer.seed) for work in batch]
        try:
            predictions = self.scorer.source.predict(entries, frames, seeds)
        except FrameError as error:
            if len(batch) == 1:
                batch[0].error = FrameError(f"{entries[0].name}: {error}")
                return
            # One bad frame must not fail the others.
            for work in batch:
                self._ask_source([work])
            return
        for work, prediction in zip(batch, predictions, strict=True):
            if not self.scorer.source.fixed:
                work.output = self._keep(work.keys.prediction, prediction)
            elif surviving(self.scorer.key, work.shot) == work.keys.record:
                work.output = prediction
            else:
                work.error = FrameError(f"{work.shot.entry.name} changed while it was read.")

    def _keep(self, key: str, prediction: Prediction) -> Prediction:
        """The prediction as the cache will give it back."""
        recipe = self.scorer.source.identity.recipe
        compact = bool(recipe and recipe.compact) and self.scorer.task is Task.SEGMENTATION
        size = prediction.probabilities.nbytes if isinstance(prediction, PixelPrediction) else 0
        if compact or size <= _MOST_BYTES_TO_KEEP:
            content, prediction = pack_prediction(prediction, compact)
            store("predictions").put(key, content, self.size)
        return prediction
