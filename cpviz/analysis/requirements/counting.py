"""What each frame holds, misses and costs under a requirement, at every level."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from cpviz.analysis.requirements.file import Requirement
from cpviz.conformal.grid import LEVELS, NEVER
from cpviz.conformal.summaries.boxes import FALSE_ALARM, MATCH_IOU, match_boxes, score_levels
from cpviz.conformal.summaries.pixels import read_tally
from cpviz.conformal.summaries.probe import probe_weights
from cpviz.conformal.summaries.scores import Score
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.choices import Task
from cpviz.core.classes import VOID, match_classes, spelling
from cpviz.core.errors import CpvizError, FrameError, quoted
from cpviz.core.pipelining import map_ahead, surviving
from cpviz.core.progress import Progress
from cpviz.data.dataset import Entry
from cpviz.evaluation.aims import listed
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.sample import Sample, ShotId
from cpviz.evaluation.sample_records import Records
from cpviz.scoring.boxed import Boxed
from cpviz.scoring.job import READERS
from cpviz.scoring.scorer import Shot
from cpviz.weather import Weather


class Target(NamedTuple):
    """An object that a requirement counts."""

    frame: int
    class_id: int
    entry: int
    """The level from which it is found."""
    xyxy: tuple[float, ...]
    height_px: float
    distance_m: float


class Row(NamedTuple):
    total: float
    missed: NDArray[np.float32]
    cost: NDArray[np.float32]
    room: float
    """The most that the frame could hold."""


@dataclass
class Counts:
    """Filled a frame at a time, and then read. For pixels, the cost is the share abstained."""

    requirement: Requirement
    classes: tuple[int, ...]
    weather: Weather | None
    """Simulated."""
    wanted: frozenset[int]
    """Frames of the sample."""
    entries: Sequence[Entry] = ()
    """The sample's."""
    rows: dict[int, Row] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)

    @staticmethod
    def empty(requirement: Requirement, experiment: Experiment, sample: Sample) -> "Counts":
        weather, frames = _weather(requirement.weather or "", experiment, sample)
        classes = _classes(requirement, experiment, sample)
        return Counts(requirement, classes, weather, frames, sample.entries)

    @cached_property
    def frames(self) -> list[int]:
        return sorted(self.rows)

    @cached_property
    def columns(self) -> tuple[NDArray[np.float32], ...]:
        """(frames,) totals, (frames, levels) missed and cost, and (frames,) room."""
        rows = (self.rows[frame] for frame in self.frames)
        return tuple(np.array(each, np.float32) for each in zip(*rows, strict=True))

    def add(self, frame: int, found: Boxed | Summary) -> None:
        row = self._boxes(frame, found) if isinstance(found, Boxed) else self._pixels(found)
        self.rows[frame] = row

    @torch.inference_mode()  # It saves a quarter of the time of such small tensors.
    def _boxes(self, frame: int, boxed: Boxed) -> Row:
        asked, prediction, objects = self.requirement, boxed.prediction, boxed.objects
        assert objects is not None
        scores = torch.zeros_like(prediction.scores)
        scores[:, self.classes] = prediction.scores[:, self.classes]
        matching = match_boxes(prediction.xyxy, scores, objects, iou=asked.iou or MATCH_IOU)
        judged, scale = matching.judged.numpy(), boxed.scale[1]
        height = (objects.xyxy[judged, 3] - objects.xyxy[judged, 1]) * scale
        metres = height * np.nan if objects.distance_m is None else objects.distance_m[judged]
        counted = np.isin(objects.class_id[judged], self.classes)
        counted &= height.round(2) >= (asked.min_height_px or 0)
        if asked.max_distance_m is not None:
            if np.isnan(metres[counted]).any():
                raise CpvizError(
                    f"{quoted(asked.name)} filters by distance, but the labels of "
                    f"{self.entries[frame].name} give none. KITTI's object, tracking and raw "
                    "labels do. Use min_height_px instead."
                )
            counted &= metres <= asked.max_distance_m
        entry = matching.entry.numpy()
        self.targets += [
            Target(
                frame, int(objects.class_id[own]), int(entry[at]), (*objects.xyxy[own].tolist(),),
                float(height[at]), float(metres[at]),
            )
            for at, own in enumerate(judged)
            if counted[at]
        ]  # fmt: skip
        false = score_levels(scores.amax(1))[matching.box_match == FALSE_ALARM].numpy()
        total = int(counted.sum())
        return Row(total, total - _up_to(entry[counted]), _up_to(false), np.inf)

    def _pixels(self, summary: Summary) -> Row:
        def own(table: str) -> tuple[np.ndarray, np.ndarray]:
            _, true_class, level, pixels = (each.numpy() for each in read_tally(summary, table))
            return level, pixels * np.isin(true_class, self.classes)

        entry, wrong = own(Score.LAC)
        levels = summary[f"probe.{Score.LAC}"][:, self.classes]
        joins = levels.masked_fill(levels == 0, NEVER).amin(1).numpy()
        return Row(
            own("right")[1].sum() + wrong.sum(),
            wrong.sum() - _up_to(entry, wrong),
            _up_to(joins, probe_weights(summary).numpy()).clip(max=1),
            sum(int(summary[f"{table}.pixels"].sum()) for table in ("right", Score.LAC)),
        )


def count(all_counts: Sequence[Counts], records: Records, progress: Progress) -> None:
    """Fill the counts. Each frame is scored once for each weather."""
    shots = [(frame, each.weather) for each in all_counts for frame in sorted(each.wanted)]
    shots = list(dict.fromkeys(shots))
    for done, ((frame, weather), found) in enumerate(_scored(shots, records), 1):
        progress("Checking frames", done, len(shots))
        for counts in all_counts:
            if found is not None and counts.weather == weather and frame in counts.wanted:
                counts.add(frame, found)
    for counts in all_counts:
        if not counts.rows:
            cause = next(iter(records.failures.values()))
            raise CpvizError(f"No frame is left for {quoted(counts.requirement.name)}. {cause}")


def _scored(
    shots: Sequence[ShotId], records: Records
) -> Iterator[tuple[ShotId, Boxed | Summary | None]]:
    scorer, entries, spool = records.sample.scorers[0], records.sample.entries, records.spool
    if scorer.task is not Task.DETECTION:
        for shot in records.score(shots):
            yield shot, spool.record(shot).summary if shot in spool else None
        return

    def score(shot: ShotId) -> Boxed:
        # A record knows neither distances nor any other IoU.
        frame, weather = shot
        return scorer.boxed(Shot(entries[frame], weather), len(shots))

    with ThreadPoolExecutor(READERS) as readers:
        results = map_ahead(readers, partial(surviving, score), shots, READERS)
        for shot, found in zip(shots, results, strict=True):
            if isinstance(found, FrameError):
                records.failures[shot[0]] = str(found)
            yield shot, None if isinstance(found, FrameError) else found


def _up_to(levels: np.ndarray, weights: np.ndarray | None = None) -> NDArray[np.float32]:
    return np.bincount(levels, weights, NEVER + 1).cumsum()[:LEVELS].astype(np.float32)


def _classes(asked: Requirement, experiment: Experiment, sample: Sample) -> tuple[int, ...]:
    labelling = sample.scorers[0].labelling
    judged, names = sorted(set(labelling.class_map) - {VOID}), asked.classes or ()
    in_data = map(spelling, experiment.data.classes(experiment.task))
    by_data_name = dict(zip(in_data, labelling.class_map, strict=True))
    found = []
    for name, index in zip(names, match_classes(names, labelling.classes), strict=True):
        found.append(index if index in judged else by_data_name.get(spelling(name), VOID))
        if found[-1] == VOID:
            raise CpvizError(
                f"{quoted(asked.name)} names the class {quoted(name)}, but the model and the "
                f"labels share only {listed([labelling.classes[each] for each in judged])}."
            )
    return tuple(sorted(set(found or judged)))


def _weather(
    text: str, experiment: Experiment, sample: Sample
) -> tuple[Weather | None, frozenset[int]]:
    """A real condition of that name chooses its frames. Any other is simulated on all."""
    conditions = [spelling(entry.condition) for entry in sample.entries]
    if text and spelling(text) in conditions:
        return None, frozenset(at for at, each in enumerate(conditions) if each == spelling(text))
    try:
        weather = replace(experiment, weather=Weather.parse(text or "clear")).weather
    except CpvizError as error:
        real = sorted(set(conditions) - {""})
        hint = f" The frames' own conditions are {listed(real)}." if real else ""
        raise CpvizError(f"{error}{hint}") from None
    return weather, frozenset(range(len(conditions)))
