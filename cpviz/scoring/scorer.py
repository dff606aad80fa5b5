"""From frames to predictions and records, through the cache."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import torch
import xxhash

from cpviz.core.choices import Task
from cpviz.core.errors import FrameError
from cpviz.core.pipelining import map_ahead, surviving
from cpviz.core.predictions import PixelPrediction, Prediction
from cpviz.data.dataset import Dataset, Entry, Frame
from cpviz.models.training.vae import SHIPPED
from cpviz.scoring.boxed import Boxed
from cpviz.scoring.job import Job, Outcome
from cpviz.scoring.keys import KeyMaker, weather_position
from cpviz.scoring.labelling import Labelling
from cpviz.scoring.prepared import prepared
from cpviz.scoring.records import Record
from cpviz.scoring.sources.source import Identity, PredictionSource
from cpviz.scoring.store import store
from cpviz.weather import Weather, apply_weather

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
        position = weather_position(entry, self.weather)
        return replace(frame, image=apply_weather(frame.image, self.weather, own_seed, position))

    def model_seed(self, seed: int) -> int:
        return _seed_for(seed, self.entry.name)


@dataclass(frozen=True)
class Scored:
    """All that is needed to draw a shot."""

    scorer: "Scorer"
    shot: Shot
    frame: Frame
    """In its weather, with labels in the model's classes."""
    prediction: Prediction
    record: Record


@dataclass(frozen=True)
class Scorer:
    """One source, on one dataset's labels. It can be sent to a cluster's worker."""

    source: PredictionSource
    labelling: Labelling
    seed: int = 0
    """Decides weather and dropout."""
    uses_prepared: bool = False
    """Whether results that ship with cpviz serve, where there are any."""

    @staticmethod
    def of(
        source: PredictionSource,
        dataset: Dataset,
        subset: tuple[int, ...] | None = None,
        seed: int = 0,
    ) -> "Scorer":
        labelling = Labelling.of(source.identity, dataset, subset)
        return Scorer(source.on(dataset), labelling, seed, dataset.generated)

    def for_vae(self, vae: str) -> "Scorer":
        """Prepared records lack the views that a user's own VAE would judge."""
        return self if vae in SHIPPED else replace(self, uses_prepared=False)

    @property
    def task(self) -> Task:
        return self.labelling.task

    @cached_property
    def identity(self) -> Identity:
        labelling = self.labelling
        return replace(self.source.identity, classes=labelling.classes, subset=labelling.subset)

    @cached_property
    def keys(self) -> KeyMaker:
        return KeyMaker(self.source, self.labelling, self.seed)

    @cached_property
    def _keys_for_any_machine(self) -> KeyMaker:
        return KeyMaker(self.source, self.labelling, self.seed, any_machine=True)

    def prepared_key(self, shot: Shot) -> str:
        return self._keys_for_any_machine.both(shot.entry, shot.weather).record

    def is_prepared(self, shot: Shot) -> bool:
        return self.uses_prepared and self.prepared_key(shot) in prepared()

    def prepared_prediction(self, shot: Shot) -> Prediction | None:
        return prepared().prediction(self.prepared_key(shot)) if self._ships(shot) else None

    def _ships(self, shot: Shot) -> bool:
        has_boxes = self.task is Task.DETECTION
        return self.is_prepared(shot) and (has_boxes or prepared().has_map(self.prepared_key(shot)))

    def key(self, shot: Shot) -> str:
        """Changes with all that the shot's record depends on."""
        return self.keys.both(shot.entry, shot.weather).record

    def has_prediction(self, shot: Shot) -> bool:
        """Whether `scored` would return without running a model."""
        if self.source.fixed or self._ships(shot):
            return True
        return self.keys.prediction(shot.entry, shot.weather) in store("predictions")

    def has_record(self, shot: Shot) -> bool:
        """Whether `records` would return without running a model."""
        if self.is_prepared(shot):
            return True
        key = surviving(self.key, shot)
        return isinstance(key, FrameError) or key in store("records") or self.has_prediction(shot)

    def is_ready(self, shot: Shot) -> bool:
        """Whether both its prediction and its record are at hand."""
        recorded = self.is_prepared(shot) or self.key(shot) in store("records")
        return recorded and self.has_prediction(shot)

    def needs_download(self, shot: Shot) -> bool:
        """Whether `scored` would have to fetch the model first."""
        return not self.source.is_fetched and not self.has_prediction(shot)

    def scored(self, shot: Shot, *, urgent: bool = True, job_size: int = 1) -> Scored:
        """Score one of `job_size` shots, by default ahead of all background work."""
        job = Job(self, job_size, urgent)
        job.predict([work := job.read(shot)])
        prediction = self.restricted(work.prediction)
        cached = None if work.is_prepared else store("records").get(work.keys.record)
        content = cached or job.summarise([work])[0]
        on_cpu = type(prediction)(**{name: each.cpu() for name, each in vars(prediction).items()})
        return Scored(self, shot, work.frame, on_cpu, Record.from_bytes(content))

    def boxed(self, shot: Shot, job_size: int = 1) -> Boxed:
        """For detection. It reads the picture only if the cache lacks the boxes."""
        # Those that ship are rounded, so they must not pass for the model's own.
        mark = "prepared" * self.is_prepared(shot)
        if (found := Boxed.kept(self.key(shot) + mark)) is None:
            job = Job(self, job_size)
            job.predict([work := job.read(shot)])
            (found := Boxed.of(work.frame, work.prediction)).keep(work.keys.record + mark, job_size)
        return found

    def record(self, shot: Shot) -> Record:
        if self.is_prepared(shot):
            return prepared().record(self.prepared_key(shot))
        return self.scored(shot).record

    def records(
        self, shots: Sequence[Shot], cluster: Executor | None = None
    ) -> Iterator[tuple[int, bytes | FrameError]]:
        """Yield (index into `shots`, packed record or why it cannot be had), cached ones first."""
        missing, cached = [], store("records")
        shipped = {at for at, shot in enumerate(shots) if self.is_prepared(shot)}
        # Those of one weather are stored together.
        for index in sorted(shipped, key=lambda at: (str(shots[at].weather), at)):
            yield index, self.record(shots[index]).to_bytes()
        for index, shot in enumerate(shots):
            if index in shipped:
                continue
            key = surviving(self.key, shot)
            if found := key if isinstance(key, FrameError) else cached.get(key):
                yield index, found
            else:
                missing.append(index)
        job, todo = Job(self, len(shots)), [shots[index] for index in missing]
        # Files are quicker to read than to send.
        cluster = None if self.source.fixed else cluster
        outcomes = job.run(todo) if cluster is None else _run_on(cluster, job, todo)
        for index, outcome in zip(missing, outcomes, strict=True):
            yield index, outcome if isinstance(outcome, FrameError) else outcome[1]

    def restricted(self, prediction: Prediction) -> Prediction:
        """To the classes that are judged."""
        if self.labelling.subset is None or not isinstance(prediction, PixelPrediction):
            return prediction
        kept = prediction.probabilities[torch.tensor(self.labelling.subset)].clamp(min=1e-30)
        return replace(prediction, probabilities=kept / kept.sum(0))


def _run_on(cluster: Executor, job: Job, shots: Sequence[Shot]) -> Iterator[Outcome]:
    starts = range(0, len(shots), _SHOTS_PER_CLUSTER_TASK)
    tasks = (shots[start : start + _SHOTS_PER_CLUSTER_TASK] for start in starts)
    done = map_ahead(cluster, partial(_cluster_task, job), tasks, _CLUSTER_TASKS_AHEAD)
    for outcome in chain.from_iterable(done):
        # A worker on another machine has its own cache.
        if not isinstance(outcome, FrameError):
            store("records").put(*outcome, job.size)
        yield outcome


def _cluster_task(job: Job, shots: Sequence[Shot]) -> list[Outcome]:
    return list(job.run(shots))


def _seed_for(seed: int, name: str) -> int:
    return xxhash.xxh32_intdigest(repr((seed, name)).encode())
