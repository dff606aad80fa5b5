"""Scoring ahead of time all that the pages and the Tour may ask for."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, islice

from cpviz.analysis.weather_grid import CELLS
from cpviz.core.choices import Mode
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.pipelining import surviving
from cpviz.core.progress import Progress, no_progress
from cpviz.data.dataset import Entry
from cpviz.data.scenes import generated_scenes
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.sample import Sample, signature_of
from cpviz.evaluation.selection import Selection, select
from cpviz.models.inference.modes import SCHEDULES
from cpviz.scoring.boxed import boxed_key
from cpviz.scoring.job import Job
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.scoring.store import SHARES, store
from cpviz.weather import Weather

_TRIAL_SECONDS = 2
_MOST_TRIALS = 200
_FRAMES_AT_ONCE = 16
"""These go through all weathers and modes together, while their pictures are at hand."""
_USABLE_SHARE_OF_THE_CACHE = 0.85

Shots = Mapping[Scorer, Sequence[Shot]]


@dataclass(frozen=True)
class Estimate:
    pictures: int
    missing: int
    seconds: float

    def __str__(self) -> str:
        if not self.missing:
            return f"All {self.pictures:,} pictures are scored."
        minutes = math.ceil(self.seconds / 60)
        wait = f"{minutes} min" if minutes < 120 else f"{minutes / 60:.1f} hours"
        return f"{self.missing:,} of {self.pictures:,} pictures are left to score: about {wait}."


def settings(
    source_modes: Sequence[Mode], first: Mode, crossed: bool
) -> list[tuple[Mode, Weather | None]]:
    """Every weather in the `first` mode and the other modes in clear weather, or every pair."""
    pairs = ((mode, weather) for mode in source_modes for weather in CELLS)
    return [(mode, weather) for mode, weather in pairs if crossed or mode is first or not weather]


@dataclass(frozen=True)
class Preparation:
    shots: Shots
    unreadable: Sequence[str] = ()

    @staticmethod
    def of(
        experiments: Sequence[Experiment],
        crossed: bool = False,
        progress: Progress = no_progress,
    ) -> "Preparation":
        """For one experiment a task, in clear weather. This runs no model."""
        variants = [
            replace(
                each, source=each.source.in_mode(mode), weather=weather, calibration_weather=weather
            )
            for each in experiments
            for mode, weather in settings(each.source.modes, each.source.identity.mode, crossed)
            if not (weather and each.source.fixed)
        ]
        shots: dict[Scorer, dict[str, Shot]] = defaultdict(dict)
        scenes = generated_scenes()
        unreadable = cache(_why_unreadable)
        faults: dict[str, None] = {}
        for done, variant in enumerate(variants, 1):
            for scorer, shot in _shots_of(variant, select(variant, None, scenes)):
                if fault := unreadable(shot.entry):
                    faults[fault] = None
                else:
                    shots[scorer][scorer.key(shot)] = shot
            progress("Listing weathers and modes", done, len(variants))
        if not shots:
            raise CpvizError(f"No frame can be read. {' '.join(islice(faults, 1))}")
        return Preparation({scorer: [*own.values()] for scorer, own in shots.items()}, [*faults])

    def __len__(self) -> int:
        return sum(map(len, self.shots.values()))

    def missing(self) -> Shots:
        found = {
            scorer: [shot for shot in shots if not scorer.is_ready(shot)]
            for scorer, shots in self.shots.items()
        }
        return {scorer: shots for scorer, shots in found.items() if shots}

    def estimate(self, progress: Progress = no_progress) -> Estimate:
        """From a short trial of each model, which is kept. Raises if the cache is too small."""
        missing, seconds, room = self.missing(), 0.0, defaultdict[str, float](float)
        for task in dict.fromkeys(scorer.task for scorer in missing):
            progress("Timing the model", 0, 1)
            own = [scorer for scorer in missing if scorer.task is task]
            tried = min(own, key=_views)
            a_view = _seconds_a_picture(tried, missing[tried]) / _views(tried)
            seconds += sum(a_view * _views(each) * len(missing[each]) for each in own)
            count = sum(len(shots) for scorer, shots in self.shots.items() if scorer.task is task)
            keys = tried.keys.both(missing[tried][0].entry, missing[tried][0].weather)
            kinds = ("predictions", "records", "records")
            for kind, key in zip(kinds, (*keys, boxed_key(keys.record)), strict=True):
                room[kind] += count * len(store(kind).get(key) or b"")
        _require_room(room)
        return Estimate(len(self), sum(map(len, self.missing().values())), seconds)

    def run(self, progress: Progress = no_progress) -> list[str]:
        """Score what is missing, and return a message for each frame that could not be."""
        failures: dict[str, str] = {}
        # A full cache may drop old results of ours to make room. The second round restores them.
        for _ in range(2):
            missing = self.missing()
            done = len(self) - sum(map(len, missing.values()))
            for scorer, shots in _frame_by_frame(missing):
                for shot, outcome in zip(shots, Job(scorer).run(shots), strict=True):
                    if isinstance(outcome, FrameError):
                        failures[shot.entry.name] = str(outcome)
                    progress("Scoring pictures", done := done + 1, len(self))
        return [*self.unreadable, *failures.values()]


def _shots_of(asked: Experiment, selection: Selection) -> Iterator[tuple[Scorer, Shot]]:
    """Those that a page shows, and those that calibrate and test."""
    costly = asked.weather or asked.source.identity.mode is not Mode.VANILLA
    limit = asked.limit or (asked.data.costly_frames if costly else None)
    yield from (
        (selection.scorer, Shot(each, asked.weather)) for each in asked.data.entries[:limit]
    )
    if experiment := selection.experiment:
        # Data that cannot calibrate still has pictures, and the pages say why.
        with suppress(CpvizError):
            sample = Sample.of(experiment)
            for frame, weather in sample.shots(experiment):
                yield sample.scorer_of(frame), Shot(sample.entries[frame], weather)


def _why_unreadable(entry: Entry) -> str:
    return str(found) if isinstance(found := surviving(signature_of, entry), FrameError) else ""


def _views(scorer: Scorer) -> int:
    return len(SCHEDULES[scorer.identity.mode].views)


def _seconds_a_picture(scorer: Scorer, shots: Sequence[Shot]) -> float:
    """The first picture loads the model, and is not timed."""
    list(Job(scorer).run(shots[:1]))
    start, count = time.monotonic(), 0
    for _ in Job(scorer).run(islice(shots, 1, _MOST_TRIALS)):
        count += 1
        if time.monotonic() - start > _TRIAL_SECONDS:
            break
    return (time.monotonic() - start) / max(count, 1)


def _require_room(room: Mapping[str, float]) -> None:
    if any(size > _USABLE_SHARE_OF_THE_CACHE * store(kind).limit for kind, size in room.items()):
        needed = max(size / SHARES[kind] for kind, size in room.items())
        raise CpvizError(
            "The cache is too small to keep these results. Take fewer frames with a limit, or set "
            f"CPVIZ_CACHE_GB to {math.ceil(needed / _USABLE_SHARE_OF_THE_CACHE / 1e9)}."
        )


def _frame_by_frame(missing: Shots) -> Iterator[tuple[Scorer, list[Shot]]]:
    """Work that is stopped early has then finished its first frames."""
    places: dict[str, int] = {}
    for shots in missing.values():
        for shot in shots:
            places.setdefault(shot.entry.name, len(places))
    turns = sorted(
        (places[shot.entry.name] // _FRAMES_AT_ONCE, number, places[shot.entry.name], at)
        for number, shots in enumerate(missing.values())
        for at, shot in enumerate(shots)
    )
    scorers = [*missing]
    for (_, number), own in groupby(turns, key=lambda turn: turn[:2]):
        yield scorers[number], [missing[scorers[number]][turn[-1]] for turn in own]
