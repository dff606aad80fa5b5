"""Following a drive or a video frame by frame, in weather that may roll in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from cpviz.conformal.shift.alarm import MEMORY
from cpviz.conformal.shift.online import OnlineThreshold
from cpviz.core.choices import Shift, Task
from cpviz.core.errors import FrameError
from cpviz.data.dataset import Entry
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.inspection import Inspection, Runs
from cpviz.scoring.scorer import Scored, Scorer, Shot
from cpviz.weather import Weather

_ROLLING_IN = (0.2, 0.7)
"""The shares of a drive at which the weather starts, and reaches its full severity."""


@dataclass(frozen=True)
class Moment:
    """What is kept of one frame of a drive."""

    weather: Weather | None
    steered: Mapping[Task, Mapping[float, Tensor] | None]
    """Its levels at each α, where they were set online."""
    metrics: Mapping[Task, Mapping[str, Tensor]]
    """At each of the drive's α; NaN where the frame lacks the labels."""
    alarms: Mapping[Task, bool]

    @property
    def alarm(self) -> bool:
        return any(self.alarms.values())


@dataclass(frozen=True)
class Drive:
    entries: Sequence[Entry]
    models: Sequence[tuple[Scorer, Calibration]]
    """At most one a task."""
    alphas: tuple[float, ...]
    weather: Weather | None = None
    rolls_in: bool = False
    online: bool = False
    """Whether thresholds follow the labels of earlier frames."""
    every: int = 1
    """Only every nth frame is scored. Indices still count all of `entries`."""

    @property
    def frames(self) -> range:
        return range(0, len(self.entries), self.every)

    def shot(self, index: int) -> Shot:
        weather = self.weather
        if weather and self.rolls_in:
            first, now, last = (self.entries[at].seconds for at in (0, index, -1))
            along = (now - first) / (last - first or 1)
            severity = round(float(np.interp(along, _ROLLING_IN, (0, weather.severity))), 2)
            weather = Weather(weather.kind, severity) if severity else None
        return Shot(self.entries[index], weather)

    def follow(
        self, stop: int, start: int = 0
    ) -> Iterator[tuple[int, tuple[Moment, list[Inspection]] | FrameError]]:
        """Score frames in order, and hold none. That begins with the frames that `start` depends
        on: a few for the alarm, and online all.
        """
        labelled = {task for entry in self.entries for task in entry.labelled}
        followers = {
            each.task: OnlineThreshold(each.thresholds.first, self.alphas)
            for _, each in self.models
            if self.online and each.task in labelled
        }
        size = len(range(0, stop, self.every))
        first = 0 if self.online else max(0, start - (MEMORY - 1) * self.every)
        runs = Runs()
        for index in range(first, stop, self.every):
            shot = self.shot(index)
            try:
                found = [each.scored(shot, urgent=False, job_size=size) for each, _ in self.models]
            except FrameError as error:
                yield index, error.with_traceback(None)
                continue
            inspections = [
                runs.judge(self._inspect(each, self._steer(followers.get(each.scorer.task), each)))
                for each in found
            ]
            moment = Moment(
                shot.weather,
                {each.scorer.task: each.steered for each in inspections},
                {each.scorer.task: each.metrics(self.alphas) for each in inspections},
                {each.scorer.task: each.alarm for each in inspections},
            )
            yield index, (moment, inspections)

    def inspect(self, scored: Scored, moment: Moment | None) -> Inspection:
        """A frame as it was when it was followed, or else on its own."""
        if moment is None:
            return self._inspect(scored, None)
        task = scored.scorer.task
        alone = self._inspect(scored, moment.steered[task])
        return replace(alone, alarm_of_run=moment.alarms[task])

    def _inspect(self, scored: Scored, steered: Mapping[float, Tensor] | None) -> Inspection:
        calibration = self._calibration(scored)
        if steered is not None:
            online = replace(calibration.thresholds.first, shift=Shift.ONLINE)
            calibration = replace(calibration, by_method={calibration.method: online})
        return Inspection.of(scored, calibration, steered)

    def _calibration(self, scored: Scored) -> Calibration:
        return next(each for _, each in self.models if each.task is scored.scorer.task)

    def _steer(
        self, follower: OnlineThreshold | None, scored: Scored
    ) -> Mapping[float, Tensor] | None:
        if follower is None:
            return None
        calibration, record = self._calibration(scored), scored.record
        levels = follower.follow(
            calibration.rule.losses(record.summary), calibration.signals(record)
        )
        return dict(zip(self.alphas, levels[:, 0], strict=True))
