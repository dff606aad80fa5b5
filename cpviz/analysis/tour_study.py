"""What the Tour measures for one task, and the α, frame and weather that it picks from that."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from cpviz.core.choices import DEFAULT_METHOD, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.core.progress import Progress
from cpviz.data.dataset import Entry
from cpviz.data.kinship import Indices, Split
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.results import Attainment, Result
from cpviz.evaluation.sample import Sample
from cpviz.evaluation.sample_records import Records
from cpviz.scoring.scorer import Shot
from cpviz.weather import Weather

Evaluate = Callable[[Experiment, Progress], Evaluation]

UNGUARDED_ALPHA = 0.5
"""So loose that the model's own answer shows."""
KINDS = ("rain", "night", "fog", "snow")
"""From the most everyday."""
GRADES = {3: "moderate", 4: "heavy", 5: "extreme"}
TRIED = tuple(Weather(kind, severity) for severity in GRADES for kind in KINDS)
_ALPHAS = {Task.SEGMENTATION: (0.1, 0.05, 0.02), Task.DETECTION: (0.1, 0.2, 0.3)}
_MOST_FRAMES = 300
_MOST_CALIBRATING_IN_WEATHER, _MOST_TESTED_IN_WEATHER = 100, 50
_MISTAKES_CAUGHT = 1 / 3
_CLEAR_SHORTFALL = 0.02
_ORDINARY = 0.3
"""Neither in the best nor in the worst fifth."""


class Typicality(NamedTuple):
    """How a frame compares with the other test frames in clear weather."""

    coverage: float
    median: float
    oddness: float
    """How far its rank lies from the middle, up to 1/2: by coverage or price, whichever is more."""
    kinds_of_road_user: int

    @property
    def ordinary(self) -> bool:
        return self.oddness <= _ORDINARY


class Study:
    """Nothing is scored until it is asked for.

    Weather is tested on frames that the clear calibration's first split holds out, so every step
    judges the thresholds that it draws with, and each picture serves both calibrations.
    """

    def __init__(self, asked: Experiment, progress: Progress, evaluate: Evaluate) -> None:
        many = min(asked.limit or np.inf, len(asked.data.labelled(asked.task))) > _MOST_FRAMES
        self.experiment = replace(
            asked,
            method=DEFAULT_METHOD,
            shift=None,
            weather=None,
            calibration_weather=None,
            test_data=None,
            splits=asked.splits or None,
            limit=_MOST_FRAMES if many else asked.limit,
        )
        self.task, self.has_weather = asked.task, not asked.source.fixed
        self._progress, self._evaluate = progress, evaluate
        self._records: dict[Shift, Records] = {}
        self._in_weather: dict[Shift, dict[Weather, Evaluation]] = {}

    @cached_property
    def clear(self) -> Evaluation:
        return self._evaluate(self.experiment, self._reporting("clear weather"))

    @cached_property
    def alpha(self) -> float:
        """The first at which there is something to see: mistakes caught, or objects guaranteed."""
        unguarded, *results = self.clear.results([UNGUARDED_ALPHA, *_ALPHAS[self.task]])
        useful = [each for each in results if _is_on_target(each)]

        def shows(result: Result) -> bool:
            if self.task is Task.DETECTION:
                return result.promise.holds
            return result["silent_errors"] <= (1 - _MISTAKES_CAUGHT) * unguarded["silent_errors"]

        return next(filter(shows, useful), (useful or results)[0]).alpha

    @cached_property
    def test_frames(self) -> dict[Entry, Typicality]:
        """Those that no step calibrates on, and that hold something to judge."""
        frames = self._by_frame().reindex(self._sample.splits[0].test).dropna()
        oddness = (frames[["coverage", "price"]].rank() - 0.5).div(len(frames)).sub(0.5).abs()
        median = frames["coverage"].median()
        found = {
            self._sample.entries[at]: Typicality(
                frames.coverage[at], median, oddness.loc[at].max(), int(frames.kinds[at])
            )
            for at in frames.index.intersection(self._weather_split.test.tolist())
        }
        if not found:
            raise CpvizError(f"No test frame of {self.experiment.data.name} has anything to judge.")
        return found

    def in_weather(self, weather: Weather, shift: Shift) -> Evaluation:
        """Calibrated on clear frames, or also on their weathered copies if `shift` is adaptive."""
        known = self._in_weather.setdefault(shift, {})
        if weather not in known:
            experiment = replace(self.experiment, shift=shift, weather=weather, splits=1)
            records = self._records.setdefault(shift, Records(self._sample_for(shift)))
            shots, report = records.sample.shots(experiment), self._reporting(in_words(weather))
            for done, _ in enumerate(records.score(shots), 1):
                report("Scoring frames", done, len(shots))
            known[weather] = Evaluation(experiment, records)
            known[weather].share_calibration(next(iter(known.values())))
        return known[weather]

    def breaking_weather(self) -> tuple[Weather, bool]:
        """The first that clearly breaks the promise, else the worst; and whether that does."""
        kept, coverage, broken = _is_on_target(self.clear.at(self.alpha)), {}, []
        for weather in TRIED if kept else TRIED[-len(KINDS) :]:
            result = self.in_weather(weather, Shift.NONE).at(self.alpha)
            coverage[weather] = result["coverage"] if result.attainment else 1
            if kept and result.broken:
                if coverage[weather] <= 1 - self.alpha - _CLEAR_SHORTFALL:
                    return weather, True
                broken.append(weather)
        return min(broken or coverage, key=coverage.__getitem__), bool(broken)

    def shots(self) -> list[Shot]:
        """All that it may score."""
        shots = self._sample.shots(self.experiment)
        for weather in TRIED if self.has_weather else ():
            adaptive = replace(self.experiment, shift=Shift.ADAPTIVE, weather=weather)
            shots += self._sample_for(Shift.ADAPTIVE).shots(adaptive)
        return [Shot(self._sample.entries[at], weather) for at, weather in dict.fromkeys(shots)]

    @cached_property
    def _sample(self) -> Sample:
        return Sample.of(self.experiment, self._progress)

    @cached_property
    def _weather_split(self) -> Split:
        split = self._sample.splits[0]
        if not self.has_weather:
            return split
        weathered = np.flatnonzero(self._sample.weathered)
        return Split(
            _spread(np.intersect1d(split.calibration, weathered), _MOST_CALIBRATING_IN_WEATHER),
            _spread(np.intersect1d(split.test, weathered), _MOST_TESTED_IN_WEATHER),
        )

    def _sample_for(self, shift: Shift) -> Sample:
        split = self._weather_split
        if shift is Shift.NONE:
            split = Split(self._sample.splits[0].calibration, split.test)
        return replace(self._sample, splits=(split,))

    def _by_frame(self) -> pd.DataFrame:
        """Each clear frame's coverage and price, and how many of vehicles and people it shows."""
        rule, parts = self.clear.rule, []
        price = "boxes_per_frame" if self.task is Task.DETECTION else "abstained"
        for batch in self.clear.batches:
            record = replace(batch, summary=batch.summary.to("cpu"))
            levels = self.clear.calibration.levels([self.alpha], record)
            metrics = rule.meter(record.summary)(levels).metrics
            own = pd.DataFrame({name: each.values()[0].numpy() for name, each in metrics.items()})
            kinds = own.filter(["coverage_vehicles", "coverage_people"]).notna().sum(axis=1)
            parts.append(own[["coverage"]].assign(price=own[price], kinds=kinds))
        return pd.concat(parts).set_axis(self.clear.frames)

    def _reporting(self, weather: str) -> Progress:
        return lambda stage, *counts: self._progress(
            f"{self.task.capitalize()} in {weather} · {stage}", *counts
        )


def typical_frame(studies: Sequence[Study]) -> Entry:
    """One with road users that the first study tests, and if possible is typical for them all."""

    def rank(entry: Entry) -> tuple[float, ...]:
        own = [each.test_frames[entry] for each in studies if entry in each.test_frames]
        kinds = min(each.kinds_of_road_user for each in own)
        oddness = max(each.oddness for each in own)
        return not kinds, -len(own), max(oddness, _ORDINARY), -kinds, oddness

    return min(studies[0].test_frames, key=rank)


def in_words(weather: Weather) -> str:
    """
    >>> in_words(Weather("fog", 4)), in_words(Weather("night", 3))
    ('heavy fog', 'moderate night')
    """
    return f"{GRADES[int(weather.severity)]} {weather.kind}"


def _is_on_target(result: Result) -> bool:
    return result.attainment in (Attainment.MET, Attainment.WITHIN_CHANCE)


def _spread(frames: Indices, most: int) -> Indices:
    return frames[np.linspace(0, len(frames) - 1, min(most, len(frames))).round().astype(int)]
