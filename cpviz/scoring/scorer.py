"""From frames to predictions and records, through the cache."""

import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice

import torch
import xxhash

from cpviz.core.choices import Mode, Task
from cpviz.core.errors import FrameError
from cpviz.core.pipelining import map_ahead, surviving
from cpviz.core.predictions import PixelPrediction, Prediction
from cpviz.data.dataset import Dataset, Entry, Frame
from cpviz.scoring.hardware import DEVICE
from cpviz.scoring.labelling import Labelling
from cpviz.scoring.packing import pack_prediction, unpack_prediction
from cpviz.scoring.records import Record
from cpviz.scoring.sources.source import Identity, PredictionSource
from cpviz.scoring.stamps import read_steadily
from cpviz.scoring.store import cache_key, store
from cpviz.weather import RENDERER_VERSION, Weather, apply_weather

READERS = min(8, os.cpu_count() or 1)
_CACHE_VERSION = 2
"""Raise it when the same source and frame would give another record. It only empties the cache."""
_QUICK_BATCH_SECONDS = 0.15
"""Batches grow while they are this quick, so that the frame on screen never waits long."""
_LARGEST_BATCH = 32
_SHOTS_PER_CLUSTER_TASK = 8
_CLUSTER_TASKS_AHEAD = 256


@dataclass(frozen=True)
class Shot:
    """A frame in some weather."""

    entry: Entry
    weather: Weather | None = None

    def load(self, seed: int = 0) -> Frame:
        entry, frame = self.entry, self.entry.load()
        own_seed = _seed_for(seed, entry.sequence or entry.name)
        return replace(
            frame, image=apply_weather(frame.image, self.weather, own_seed, entry.position)
        )


@dataclass(frozen=True)
class Scored:
    """All that is needed to draw a shot."""

    scorer: "Scorer"
    shot: Shot
    frame: Frame
    """In its weather, with labels in the model's classes."""
    prediction: Prediction
    record: Record


@dataclass
class _Work:
    place: int
    """In its job, of which the cache keeps only so much."""
    shot: Shot
    prediction_key: str
    record_key: str
    frame: Frame
    prediction: Prediction | FrameError | None = None


@dataclass(frozen=True)
class Scorer:
    """One source, on one dataset's labels. It can be sent to a cluster's worker."""

    source: PredictionSource
    labelling: Labelling
    seed: int = 0
    """Decides weather and dropout."""

    @staticmethod
    def of(
        source: PredictionSource,
        dataset: Dataset,
        subset: tuple[int, ...] | None = None,
        seed: int = 0,
    ) -> "Scorer":
        return Scorer(source.on(dataset), Labelling.of(source.identity, dataset, subset), seed)

    @property
    def task(self) -> Task:
        return self.labelling.task

    @cached_property
    def identity(self) -> Identity:
        labelling = self.labelling
        return replace(self.source.identity, classes=labelling.classes, subset=labelling.subset)

    def scored(self, shot: Shot, *, urgent: bool = True, place: int = 0) -> Scored:
        """Score one shot, by default ahead of all background work."""
        work = self._load(place, shot)
        self._predict([work], urgent)
        if not isinstance(work.prediction, Prediction):
            raise work.prediction or FrameError(shot.entry.name)
        content = store("records").get(work.record_key) or self._records([work])[0]
        assert isinstance(content, bytes)
        on_cpu = {name: each.cpu() for name, each in vars(self._restrict(work.prediction)).items()}
        prediction = type(work.prediction)(**on_cpu)
        return Scored(self, shot, work.frame, prediction, Record.from_bytes(content))

    def has_prediction(self, shot: Shot) -> bool:
        """Whether `scored` would return without running a model."""
        return bool(self.source.fixed) or self._prediction_key(shot) in store("predictions")

    def has_record(self, shot: Shot) -> bool:
        """Whether `records` would return without running a model."""
        key = surviving(self.key, shot)
        return isinstance(key, FrameError) or key in store("records") or self.has_prediction(shot)

    def records(
        self, shots: Sequence[Shot], cluster: Executor | None = None
    ) -> Iterator[tuple[int, bytes | FrameError]]:
        """Yield (index into `shots`, packed record or why it cannot be had), cached ones first."""
        missing, cached = [], store("records")
        for index, shot in enumerate(shots):
            key = surviving(self.key, shot)
            if found := key if isinstance(key, FrameError) else cached.get(key):
                yield index, found
            else:
                missing.append((index, shot))
        # Files are quicker to read than to send.
        cluster = None if self.source.fixed else cluster
        results = self._compute(missing) if cluster is None else self._compute_on(cluster, missing)
        for (index, _), (_, result) in zip(missing, results, strict=True):
            yield index, result

    def key(self, shot: Shot) -> str:
        """Changes with all that the shot's record depends on."""
        return self._record_key(self._prediction_key(shot), shot)

    @cached_property
    def _own_keys(self) -> tuple[str, str]:
        labels = (self.labelling.class_map, self.labelling.subset)
        return cache_key(_CACHE_VERSION, self.source.key()), cache_key(labels)

    def _prediction_key(self, shot: Shot) -> str:
        entry, weather, source = shot.entry, shot.weather, self.source
        drawn = weather and (str(weather), RENDERER_VERSION, entry.sequence, entry.position)
        is_random = weather or source.identity.mode in (Mode.MC_DROPOUT, Mode.HYBRID)
        seeds = is_random and (self.seed, entry.name)
        picture = (entry.picture_fingerprint(), source.frame_key(entry))
        return cache_key(self._own_keys[0], picture, drawn, seeds)

    def _record_key(self, prediction_key: str, shot: Shot) -> str:
        return cache_key(prediction_key, self._own_keys[1], shot.entry.fingerprint())

    def _load(self, place: int, shot: Shot) -> _Work:
        def read() -> _Work:
            key, frame = self._prediction_key(shot), self.labelling.translate(shot.load(self.seed))
            return _Work(place, shot, key, self._record_key(key, shot), frame)

        work = read_steadily(shot.entry, read)
        self._recall(work)
        return work

    def _recall(self, work: _Work) -> None:
        if not self.source.fixed and (content := store("predictions").get(work.prediction_key)):
            work.prediction = unpack_prediction(content)

    def _predict(self, batch: Sequence[_Work], urgent: bool = False) -> None:
        if not (todo := [work for work in batch if work.prediction is None]):
            return None
        if self.source.fixed:
            return self._run(todo)
        with DEVICE.take(urgent=urgent):
            # Another visitor may have scored them while this one waited.
            for work in todo:
                self._recall(work)
            return self._run([work for work in todo if work.prediction is None])

    def _run(self, batch: Sequence[_Work]) -> None:
        entries, recipe = [work.shot.entry for work in batch], self.source.identity.recipe
        frames = [work.frame for work in batch]
        seeds = [_seed_for(self.seed, each.name) for each in entries]
        try:
            predictions = self.source.predict(entries, frames, seeds) if batch else []
        except FrameError as error:
            for work in batch:
                if len(batch) > 1:
                    self._run([work])
                else:
                    work.prediction = FrameError(f"{work.shot.entry.name}: {error}")
            return
        compact = bool(recipe and recipe.compact) and self.task is Task.SEGMENTATION
        for work, prediction in zip(batch, predictions, strict=True):
            if not self.source.fixed:
                content, prediction = pack_prediction(prediction, compact)
                store("predictions").put(work.prediction_key, content, work.place)
            elif self._prediction_key(work.shot) != work.prediction_key:
                work.prediction = FrameError(f"{work.shot.entry.name} changed while it was read.")
                continue
            work.prediction = prediction

    def _records(self, batch: Sequence[_Work | FrameError]) -> list[bytes | FrameError]:
        outputs = [work if isinstance(work, FrameError) else work.prediction for work in batch]
        pairs = [
            (work.frame, self._restrict(output))
            for work, output in zip(batch, outputs, strict=True)
            if isinstance(work, _Work) and isinstance(output, Prediction)
        ]
        records = iter(Record.of(self.labelling, *zip(*pairs, strict=True)) if pairs else ())
        results: list[bytes | FrameError] = []
        for work, output in zip(batch, outputs, strict=True):
            if isinstance(output, FrameError):
                results.append(output)
            elif isinstance(work, _Work):
                results.append(content := next(records).to_bytes())
                store("records").put(work.record_key, content, work.place)
        return results

    def _compute(
        self, shots: Sequence[tuple[int, Shot]]
    ) -> Iterator[tuple[str, bytes | FrameError]]:
        """Each record with its key. Reading, the model and summarising overlap."""
        size = 1

        def load(some: Sequence[tuple[int, Shot]]) -> list[_Work | FrameError]:
            return [surviving(partial(self._load, place), shot) for place, shot in some]

        def predicted(readers: Executor) -> Iterator[list[_Work | FrameError]]:
            nonlocal size
            waiting = iter(shots)
            chunks = iter(lambda: list(islice(waiting, size)), [])
            start = time.monotonic()
            for batch in map_ahead(readers, load, chunks, READERS):
                self._predict([work for work in batch if isinstance(work, _Work)])
                yield batch
                seconds, start = time.monotonic() - start, time.monotonic()
                fits = int(len(batch) * _QUICK_BATCH_SECONDS / max(seconds, 1e-3))
                size = max(1, min(fits, 2 * size, _LARGEST_BATCH))

        def finish(batch: list[_Work | FrameError]) -> list[tuple[str, bytes | FrameError]]:
            keys = (work.record_key if isinstance(work, _Work) else "" for work in batch)
            return list(zip(keys, self._records(batch), strict=True))

        with ThreadPoolExecutor(READERS) as readers, ThreadPoolExecutor(1) as finisher:
            yield from chain.from_iterable(map_ahead(finisher, finish, predicted(readers), 1))

    def _restrict(self, prediction: Prediction) -> Prediction:
        if self.labelling.subset is None or not isinstance(prediction, PixelPrediction):
            return prediction
        kept = prediction.probabilities[torch.tensor(self.labelling.subset)].clamp(min=1e-30)
        return replace(prediction, probabilities=kept / kept.sum(0))

    def _compute_on(
        self, cluster: Executor, shots: Sequence[tuple[int, Shot]]
    ) -> Iterator[tuple[str, bytes | FrameError]]:
        starts = range(0, len(shots), _SHOTS_PER_CLUSTER_TASK)
        tasks = (shots[start : start + _SHOTS_PER_CLUSTER_TASK] for start in starts)
        done = map_ahead(cluster, partial(_work_for_cluster, self), tasks, _CLUSTER_TASKS_AHEAD)
        for (place, _), (key, result) in zip(shots, chain.from_iterable(done), strict=True):
            if isinstance(result, bytes):
                store("records").put(key, result, place)
            yield key, result


def _work_for_cluster(
    scorer: Scorer, shots: Sequence[tuple[int, Shot]]
) -> list[tuple[str, bytes | FrameError]]:
    return list(scorer._compute(shots))


def _seed_for(seed: int, name: str) -> int:
    return xxhash.xxh32_intdigest(repr((seed, name)).encode())
