"""Coverage in every weather under every shift method, each calibrated on clear frames."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from cpviz.conformal.shift.difficulty import contrast
from cpviz.core.choices import Shift
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.progress import Progress, no_progress
from cpviz.data.dataset import Entry
from cpviz.evaluation.calibration import StoredCalibration
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.findings import Findings
from cpviz.evaluation.plan import Plan, ShotId
from cpviz.evaluation.results import Result
from cpviz.evaluation.study import Study
from cpviz.models.training.vae import load_vae
from cpviz.scoring.records import Record
from cpviz.scoring.scorer import Shot
from cpviz.weather import KINDS, Weather

SHIFTS = (Shift.NONE, Shift.ADAPTIVE, Shift.RLSCP, Shift.WQLCP, Shift.WEIGHTED)
# Middling and extreme severities first, so that a half-filled grid already shows the trend.
WEATHERS = (None, *(Weather(kind, severity) for severity in (3, 5, 1, 4, 2) for kind in KINDS))


@dataclass(frozen=True)
class Cell:
    results: Mapping[tuple[Shift, float], Result]
    """By shift method and α."""
    signals: Mapping[str, float]
    """What can be told without labels, as means over the first split's test frames."""
    frames: tuple[Entry, ...]
    """Those frames, from the least to the best covered without a shift method."""


class WeatherGrid:
    """It can be read while it is filled in, and holds results but no records."""

    def __init__(self, experiment: Experiment) -> None:
        self.cells: Mapping[Weather | None, Cell] = {}
        self.calibrations: dict[Shift, StoredCalibration] = {}
        """The first split's, without a shift method and with `adaptive`."""
        self.variants: dict[Shift, Experiment] = {}
        """For the shift methods that apply to the experiment's rule."""
        self._lock = threading.Lock()
        for shift in SHIFTS:
            with suppress(CpvizError):
                self.variants[shift] = replace(experiment, shift=shift)

    def results(self, shift: Shift, alpha: float) -> dict[Weather | None, Result]:
        found = {at: cell.results.get((shift, alpha)) for at, cell in self.cells.items()}
        return {weather: result for weather, result in found.items() if result}

    def missing(self, alpha: float) -> int:
        filled = sum(len(self.results(shift, alpha)) for shift in self.variants)
        return len(self.variants) * len(WEATHERS) - filled

    def fill(
        self,
        alphas: Sequence[float],
        progress: Progress = no_progress,
        *,
        cached_only: bool = False,
    ) -> None:
        """Work out what is missing at these α. `cached_only` leaves out what needs the model."""
        if not any(map(self.missing, alphas)):
            return
        # All methods get the same frames and splits: those that also leave out what a VAE saw.
        plan = Study(self.variants.get(Shift.RLSCP, self.variants[Shift.NONE]), progress).plan
        reader = _Reader(plan, progress, cached_only)
        if not reader.keep(reader.shots_in(None)):
            return
        # The clear cell is shown while the slowest step runs.
        shifts: list[Shift] = [shift for shift in self.variants if shift is not Shift.ADAPTIVE]
        self._fill_cell(reader, None, shifts, alphas)
        bank = replace(plan, experiment=self.variants[Shift.ADAPTIVE]).calibration_shots
        if reader.keep([shot for frame in range(len(plan.entries)) for shot in bank(frame)]):
            shifts = list(self.variants)
        for weather in WEATHERS:
            self._fill_cell(reader, weather, shifts, alphas)

    def _fill_cell(
        self,
        reader: "_Reader",
        weather: Weather | None,
        shifts: Sequence[Shift],
        alphas: Sequence[float],
    ) -> None:
        cell = self.cells.get(weather)
        known = cell.results if cell else {}
        todo = {shift: [each for each in alphas if (shift, each) not in known] for shift in shifts}
        stage = f"Testing in {weather.kind if weather else 'clear weather'}: picture"
        if not any(todo.values()):
            reader.done.update(reader.shots_in(weather))
            return
        if (records := reader.read(reader.shots_in(weather), stage)) is None:
            return
        results: dict[tuple[Shift, float], Result] = {}
        for shift, wanted in todo.items():
            if wanted:
                plan = replace(
                    reader.plan, experiment=replace(self.variants[shift], weather=weather)
                )
                findings = Findings(plan, records, tuple(reader.failures.values()))
                results |= {(shift, each.alpha): each for each in findings.results(wanted)}
                if shift in (Shift.NONE, Shift.ADAPTIVE) and shift not in self.calibrations:
                    self.calibrations[shift] = findings.stored()
        cell = cell or self._new_cell(reader.plan, records, weather, alphas[0])
        with self._lock:
            merged = {**self.cells.get(weather, cell).results, **results}
            self.cells = {**self.cells, weather: replace(cell, results=merged)}

    def _new_cell(
        self, plan: Plan, records: Mapping[ShotId, Record], weather: Weather | None, alpha: float
    ) -> Cell:
        stored = self.calibrations[Shift.NONE]
        assert stored.alarm is not None
        tested = [frame for frame in plan.splits[0].test.tolist() if (frame, weather) in records]
        if not tested:
            raise CpvizError("No frame is left to test on. Use more frames, or other data.")
        record = Record.join([records[frame, weather] for frame in tested])
        order = stored.measure([alpha], record)["coverage"][0].argsort(stable=True)
        signals = {
            "Difficulty (adaptive)": stored.calibration.rule.difficulty(
                record.summary, contrast(record.thumbnail)
            )[:, 0],
            "Mean entropy": record.summary["frame.entropy"],
            "Feature distance (alarm)": stored.alarm.distances(record.embedding),
            "VAE loss (RLSCP, WQLCP)": load_vae(stored.source.vae).losses(record.thumbnail)[0],
        }
        means = {name: float(values.mean()) for name, values in signals.items()}
        return Cell({}, means, tuple(plan.entries[tested[index]] for index in order))


class _Reader:
    """Holds the calibration frames' records, and counts progress over the whole grid."""

    def __init__(self, plan: Plan, progress: Progress, cached_only: bool) -> None:
        self.plan, self._progress, self._cached_only = plan, progress, cached_only
        self.failures: dict[int, str] = {}
        self._kept: dict[ShotId, Record] = {}
        self.done: set[ShotId] = set()

    def shots_in(self, weather: Weather | None) -> list[ShotId]:
        return [(frame, weather) for frame in range(len(self.plan.entries))]

    def keep(self, ids: Sequence[ShotId]) -> bool:
        records = self.read(ids, "Calibrating: picture")
        self._kept = records or self._kept
        return records is not None

    def read(self, ids: Sequence[ShotId], stage: str) -> dict[ShotId, Record] | None:
        """These records with those that are kept; None if they may not be scored."""
        plan, records = self.plan, dict(self._kept)
        ids = [each for each in ids if each not in records]
        shots = [Shot(plan.entries[frame], weather) for frame, weather in ids]
        if self._cached_only and not all(map(plan.scorer.has_record, shots)):
            return None
        for index, found in plan.scorer.records(shots):
            if isinstance(found, FrameError):
                self.failures[ids[index][0]] = str(found)
            else:
                records[ids[index]] = found
            self.done.add(ids[index])
            self._progress(stage, len(self.done), len(WEATHERS) * len(plan.entries))
        return records
