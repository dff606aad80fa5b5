"""From frames to records and predictions, through the cache."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

import torch
import xxhash

from cpviz.core.choices import Task
from cpviz.core.errors import FrameError
from cpviz.core.pipelining import map_ahead, surviving
from cpviz.core.predictions import PixelPrediction, Prediction
from cpviz.data.dataset import Dataset, Entry, Frame
from cpviz.models.inference.modes import predict
from cpviz.models.inference.runtime import pick_runtime
from cpviz.models.registry import Weights
from cpviz.scoring.hardware import DEVICE, loaded_adapter
from cpviz.scoring.labelling import Labelling
from cpviz.scoring.records import Record, prediction_from_bytes, prediction_to_bytes
from cpviz.scoring.setups import PIPELINE_VERSION, Setup
from cpviz.scoring.store import cache_key, store
from cpviz.weather import RENDERER_VERSION, Weather, apply_weather

READERS = min(8, os.cpu_count() or 1)
_SHOTS_PER_CLUSTER_TASK = 8
_CLUSTER_TASKS_AHEAD = 256


@dataclass(frozen=True)
class Shot:
    """A frame in some weather."""

    entry: Entry
    weather: Weather | None = None


_Loaded = tuple[Shot, str, Frame]
"""A shot, its key and its picture."""


@dataclass(frozen=True)
class View:
    """All that is needed to draw a shot."""

    frame: Frame
    """In its weather, with labels in the model's classes."""
    prediction: Prediction
    record: Record


@dataclass(frozen=True)
class Scorer:
    """One model, in one mode, on one dataset's labels. It can be sent to a cluster's worker."""

    setup: Setup
    card: Weights
    labelling: Labelling

    @staticmethod
    def of(setup: Setup, dataset: Dataset, subset: tuple[int, ...] | None = None) -> "Scorer":
        card = setup.card()
        return Scorer(setup, card, Labelling.of(card, dataset, subset))

    def frame(self, shot: Shot) -> Frame:
        entry = shot.entry
        frame = self.labelling.translate(entry.load())
        seed = self._seed(entry.sequence or entry.name)
        return replace(frame, image=apply_weather(frame.image, shot.weather, seed, entry.position))

    def view(self, shot: Shot, *, urgent: bool = True) -> View:
        """Score one shot, by default ahead of all background work."""
        frame, key = self.frame(shot), self.key(shot)
        if (found := _stored_view(frame, key)) is not None:
            return found
        with DEVICE.take(urgent=urgent):
            view = _stored_view(frame, key) or self._score([(shot, key, frame)], True)[0]
        if isinstance(view, FrameError):
            raise view
        return view

    def has_view(self, shot: Shot) -> bool:
        """Whether `view` would return without running the model."""
        return self.key(shot) in store("predictions")

    def has_record(self, shot: Shot) -> bool:
        """Whether `records` would return without running the model."""
        key = surviving(self.key, shot)
        return isinstance(key, FrameError) or key in store("records")

    def records(
        self,
        shots: Sequence[Shot],
        *,
        keep_predictions: bool = False,
        cluster: Executor | None = None,
    ) -> Iterator[tuple[int, Record | FrameError]]:
        """Yield (index into `shots`, record or why it cannot be had), cached ones first."""
        missing: list[tuple[int, str]] = []
        # A frame comes in several weathers, and hashing it once is enough.
        key_of = partial(self._key, self.identity(), fingerprints={})
        for index, shot in enumerate(shots):
            key = surviving(key_of, shot)
            if isinstance(key, FrameError):
                yield index, key
            elif (record := _stored_record(key, keep_predictions)) is not None:
                yield index, record
            else:
                missing.append((index, key))
        work = [(shots[index], key) for index, key in missing]
        if cluster is None:
            results = self._compute(work, keep_predictions)
        else:
            results = self._compute_on(cluster, work)
        yield from zip((index for index, _ in missing), results, strict=True)

    def key(self, shot: Shot) -> str:
        return self._key(self.identity(), shot, {})

    def identity(self) -> str:
        """All that decides a record, apart from the shot."""
        card, setup, runtime = self.card, self.setup, pick_runtime()
        return cache_key(
            (PIPELINE_VERSION, card.task, card.family, card.revision, card.classes),
            (setup.mode, setup.tiled, setup.seed, runtime.device.type, runtime.dtype),
            (self.labelling.class_map, self.labelling.subset),
        )

    def _key(self, identity: str, shot: Shot, fingerprints: dict[str, str]) -> str:
        entry = shot.entry
        if entry.name not in fingerprints:
            fingerprints[entry.name] = entry.fingerprint()
        weather = shot.weather and (str(shot.weather), RENDERER_VERSION)
        seeds = (entry.name, entry.sequence, entry.position)
        return cache_key(identity, fingerprints[entry.name], weather, seeds)

    def _seed(self, name: str) -> int:
        return xxhash.xxh32_intdigest(repr((self.setup.seed, name)).encode())

    def _compute(
        self, work: Sequence[tuple[Shot, str]], keep_predictions: bool
    ) -> Iterator[Record | FrameError]:
        # On a CPU, batching big pictures gains nothing and would delay the frame on screen.
        small = self.card.task is Task.CLASSIFICATION
        size = 32 if pick_runtime().device.type == "cuda" else 8 if small else 1
        with ThreadPoolExecutor(READERS) as readers:
            shots = (shot for shot, _ in work)
            frames = map_ahead(readers, partial(surviving, self.frame), shots, size + 1)
            loaded = ((*each, frame) for each, frame in zip(work, frames, strict=True))
            while batch := list(islice(loaded, size)):
                yield from self._compute_batch(batch, keep_predictions)

    def _compute_batch(
        self, batch: Sequence[tuple[Shot, str, Frame | FrameError]], keep_predictions: bool
    ) -> list[Record | FrameError]:
        found: dict[str, Record | FrameError] = {}
        todo = []
        with DEVICE.take():
            for shot, key, frame in batch:
                if isinstance(frame, FrameError):
                    found[key] = frame
                # Another visitor may have scored it while this one waited.
                elif (record := _stored_record(key, keep_predictions)) is not None:
                    found[key] = record
                else:
                    todo.append((shot, key, frame))
            views = self._score(todo, keep_predictions) if todo else []
        for (_, key, _), view in zip(todo, views, strict=True):
            found[key] = view if isinstance(view, FrameError) else view.record
        return [found[key] for _, key, _ in batch]

    def _score(self, batch: Sequence[_Loaded], keep: bool) -> Sequence[View | FrameError]:
        try:
            return self._score_together(batch, keep)
        except FrameError as error:
            if len(batch) > 1:
                return [self._score([each], keep)[0] for each in batch]
            return [FrameError(f"{batch[0][0].entry.name}: {error}")]

    def _score_together(self, batch: Sequence[_Loaded], keep: bool) -> list[View]:
        predictions = predict(
            loaded_adapter(self.card, pick_runtime()),
            [frame.image for _, _, frame in batch],
            self.setup.mode,
            [self._seed(shot.entry.name) for shot, _, _ in batch],
            self.setup.tiled,
        )
        views = []
        for (_, key, frame), whole in zip(batch, predictions, strict=True):
            prediction = self._restrict(whole)
            content = Record.of(self.card.task, frame, prediction).to_bytes()
            store("records").put(key, content)
            # Read back, as tensors that lie among the model's freed buffers fragment the heap.
            record = Record.from_bytes(content)
            if keep:
                store("predictions").put(key, content := prediction_to_bytes(prediction))
                prediction = prediction_from_bytes(content)
            views.append(View(frame, prediction, record))
        return views

    def _restrict(self, prediction: Prediction) -> Prediction:
        if self.labelling.subset is None or not isinstance(prediction, PixelPrediction):
            return prediction
        kept = prediction.probabilities[torch.tensor(self.labelling.subset)].clamp(min=1e-30)
        return replace(prediction, probabilities=kept / kept.sum(0))

    def _compute_on(
        self, cluster: Executor, work: Sequence[tuple[Shot, str]]
    ) -> Iterator[Record | FrameError]:
        starts = range(0, len(work), _SHOTS_PER_CLUSTER_TASK)
        tasks = (work[start : start + _SHOTS_PER_CLUSTER_TASK] for start in starts)
        done = map_ahead(cluster, partial(_work_for_cluster, self), tasks, _CLUSTER_TASKS_AHEAD)
        for (_, key), result in zip(work, chain.from_iterable(done), strict=True):
            if isinstance(result, FrameError):
                yield result
            else:
                store("records").put(key, result)
                yield Record.from_bytes(result)


def _work_for_cluster(scorer: Scorer, work: Sequence[tuple[Shot, str]]) -> list[bytes | FrameError]:
    results = scorer._compute(work, keep_predictions=False)
    return [each if isinstance(each, FrameError) else each.to_bytes() for each in results]


def _stored_record(key: str, with_prediction: bool) -> Record | None:
    if with_prediction and key not in store("predictions"):
        return None
    content = store("records").get(key)
    return None if content is None else Record.from_bytes(content)


def _stored_view(frame: Frame, key: str) -> View | None:
    record, content = _stored_record(key, True), store("predictions").get(key)
    if record is None or content is None:
        return None
    return View(frame, prediction_from_bytes(content), record)
