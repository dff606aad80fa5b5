"""Following a drive or a video frame by frame, in weather that may roll in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cpviz.conformal.shift.online import OnlineThreshold
from cpviz.core.choices import Shift, Task
from cpviz.core.errors import FrameError
from cpviz.data.dataset import Dataset, Entry
from cpviz.evaluation.calibration import StoredCalibration
from cpviz.evaluation.inspection import Inspection
from cpviz.scoring.records import Record
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.weather import Weather

_ROLLING_IN = (0.2, 0.7)
"""The shares of a drive at which the weather starts, and reaches its full severity."""


def sequences_of(dataset: Dataset) -> dict[str, list[Entry]]:
    """The frames of each drive or video, in order."""
    sequences: dict[str, list[Entry]] = {}
    for entry in dataset.entries:
        if entry.sequence is not None:
            sequences.setdefault(entry.sequence, []).append(entry)
    return {
        name: sorted(frames, key=lambda each: each.position) for name, frames in sequences.items()
    }


@dataclass(frozen=True)
class Moment:
    """What is kept of one frame of a drive."""

    weather: Weather | None
    calibrations: Mapping[Task, StoredCalibration]
    """As they stood at this frame."""
    figures: Mapping[Task, Mapping[str, Tensor]]
    """At each of the drive's α; NaN where the frame lacks the labels."""
    alarm: bool


@dataclass(frozen=True)
class Drive:
    entries: Sequence[Entry]
    models: Sequence[tuple[Scorer, StoredCalibration]]
    """At most one a task."""
    alphas: tuple[float, ...]
    weather: Weather | None = None
    rolls_in: bool = False
    online: bool = False
    """Whether thresholds follow the labels of earlier frames."""

    def shot(self, index: int) -> Shot:
        weather = self.weather
        if weather and self.rolls_in:
            along = index / max(1, len(self.entries) - 1)
            severity = round(float(np.interp(along, _ROLLING_IN, (0, weather.severity))), 2)
            weather = Weather(weather.kind, severity) if severity else None
        return Shot(self.entries[index], weather)

    def follow(
        self, stop: int, start: int = 0
    ) -> Iterator[tuple[int, tuple[Moment, list[Inspection]] | FrameError]]:
        """Score frames in order, and hold none. Online, that begins at the drive's first frame."""
        thresholds = [OnlineThreshold(each.calibration, self.alphas) for _, each in self.models]
        labelled = {task for entry in self.entries for task in entry.labelled}
        for index in range(0 if self.online else start, stop):
            shot = self.shot(index)
            try:
                views = [scorer.view(shot, urgent=False) for scorer, _ in self.models]
            except FrameError as error:
                yield index, error.with_traceback(None)
                continue
            inspections = []
            for (scorer, stored), threshold, view in zip(
                self.models, thresholds, views, strict=True
            ):
                if self.online and stored.scope.task in labelled:
                    stored = _Steered.by(threshold, stored, self.alphas, view.record)
                # Frames of a drive are never exchangeable with those that calibrated.
                inspections.append(Inspection(scorer, shot, view, stored, own_frames=False))
            moment = Moment(
                shot.weather,
                {each.stored.scope.task: each.stored for each in inspections},
                {each.stored.scope.task: each.figures(self.alphas) for each in inspections},
                any(each.alarm for each in inspections),
            )
            yield index, (moment, inspections)


@dataclass(frozen=True)
class _Steered(StoredCalibration):
    """A calibration whose thresholds were set online, for one frame."""

    @staticmethod
    def by(
        threshold: OnlineThreshold,
        stored: StoredCalibration,
        alphas: Sequence[float],
        record: Record,
    ) -> "_Steered":
        calibration = stored.calibration
        signals = record.signals(calibration.rule, calibration.shift, stored.source.vae)
        levels = threshold.follow(calibration.rule.losses(record.summary), signals)
        state = {"alphas": torch.tensor(alphas, dtype=torch.float64), "levels": levels}
        steered = {stored.method: replace(calibration, shift=Shift.ONLINE, state=state)}
        return _Steered(stored.scope, stored.source, steered, stored.alarm, stored.signatures)

    def levels(self, alphas: Sequence[float], record: Record) -> Tensor:
        state = self.calibration.state
        followed = state["alphas"].tolist()
        return state["levels"][[followed.index(alpha) for alpha in alphas]]
