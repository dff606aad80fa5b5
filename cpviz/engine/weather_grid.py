"""Coverage in every weather under every shift method, each calibrated on clear frames."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from cpviz.core.choices import Shift
from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.dataset import Entry
from cpviz.engine.calibration_file import StoredCalibration
from cpviz.engine.experiment import Experiment
from cpviz.engine.findings import Findings
from cpviz.engine.plan import Plan, ShotId
from cpviz.engine.progress import Progress, no_progress
from cpviz.engine.records import Record
from cpviz.engine.results import Result
from cpviz.engine.scoring import Scorer, Shot
from cpviz.engine.study import Study
from cpviz.models.vae import load_vae
from cpviz.weather import KINDS, Weather

SHIFTS = (Shift.NONE, Shift.ADAPTIVE, Shift.RLSCP, Shift.WQLCP, Shift.WEIGHTED)
# Middling and extreme severities first, so that a half-filled grid already shows the trend.
WEATHERS = (None, *(Weather(kind, severity) for severity in (3, 5, 1, 4, 2) for kind in KINDS))


@dataclass(frozen=True)
class Cell:
    results: Mapping[Shift, Mapping[float, Result]]
    """By α."""
    signals: Mapping[str, float]
    """What can be told without labels, as means over the first split's test frames."""
    frames: tuple[Entry, ...]
    """Those frames, from the least to the best covered without a shift method."""


@dataclass(frozen=True)
class WeatherGrid:
    scorer: Scorer
    shifts: tuple[Shift, ...]
    cells: Mapping[Weather | None, Cell]
    calibrations: Mapping[Shift, StoredCalibration]
    """The first split's, without a shift method and with `adaptive`."""

    @property
    def complete(self) -> bool:
        return len(self.cells) == len(WEATHERS) and Shift.ADAPTIVE in self.calibrations

    def results(self, shift: Shift, alpha: float) -> dict[Weather | None, Result]:
        cells = self.cells.items()
        return {at: cell.results[shift][alpha] for at, cell in cells if shift in cell.results}


def fill_weather_grid(
    experiment: Experiment,
    alphas: Sequence[float],
    progress: Progress = no_progress,
    *,
    cached_only: bool = False,
) -> Iterator[WeatherGrid]:
    """Yield the grid each time it gains a cell. One cell's test records are held at a time."""
    variants = {}
    for shift in SHIFTS:
        # Not every shift method applies to every rule.
        with suppress(CpvizError):
            variants[shift] = replace(experiment, shift=shift)
    # All methods get the same frames and splits: those that also leave out what a VAE has seen.
    plan = Study(variants.get(Shift.RLSCP, variants[Shift.NONE]), progress).plan
    frames = range(len(plan.entries))
    bank = replace(plan, experiment=variants[Shift.ADAPTIVE])
    calibrating = [shot for frame in frames for shot in bank.calibration_shots(frame)]
    reader = _Reader(plan, progress, cached_only)
    if not reader.keep([(frame, None) for frame in frames]):
        return
    grid = WeatherGrid(plan.scorer, tuple(variants), {}, {})
    usable = {shift: each for shift, each in variants.items() if shift is not Shift.ADAPTIVE}
    if not reader.has(calibrating):
        # The clear cell is shown while the slowest step runs.
        yield (grid := _with_cell(grid, reader, usable, None, alphas))
    if reader.keep(calibrating):
        usable = variants
    for weather in WEATHERS:
        if not cached_only or reader.has([(frame, weather) for frame in frames]):
            yield (grid := _with_cell(grid, reader, usable, weather, alphas))


class _Reader:
    """Holds the calibration frames' records, and counts progress over the whole grid."""

    def __init__(self, plan: Plan, progress: Progress, cached_only: bool) -> None:
        self.plan, self._progress, self._cached_only = plan, progress, cached_only
        self._kept: dict[ShotId, Record] = {}
        self._seen: set[ShotId] = set()
        self._failures: dict[int, str] = {}

    @property
    def failures(self) -> tuple[str, ...]:
        return tuple(self._failures.values())

    def has(self, ids: Sequence[ShotId]) -> bool:
        return all(self.plan.scorer.has_record(self._shot(each)) for each in ids)

    def keep(self, ids: Sequence[ShotId]) -> bool:
        if self._cached_only and not self.has(ids):
            return False
        self._kept = self.read(ids, "Scoring the calibration frames")
        return True

    def read(self, ids: Sequence[ShotId], stage: str) -> dict[ShotId, Record]:
        """These records, together with those that are kept."""
        records, ids = dict(self._kept), [each for each in ids if each not in self._kept]
        for index, found in self.plan.scorer.records([self._shot(each) for each in ids]):
            if isinstance(found, FrameError):
                self._failures[ids[index][0]] = str(found)
            else:
                records[ids[index]] = found
            self._seen.add(ids[index])
            self._progress(stage, len(self._seen), len(WEATHERS) * len(self.plan.entries))
        return records

    def _shot(self, shot: ShotId) -> Shot:
        return Shot(self.plan.entries[shot[0]], shot[1])


def _with_cell(
    grid: WeatherGrid,
    reader: _Reader,
    variants: Mapping[Shift, Experiment],
    weather: Weather | None,
    alphas: Sequence[float],
) -> WeatherGrid:
    plan = reader.plan
    stage = f"Testing in {weather.describe() if weather else 'clear weather'}"
    records = reader.read([(frame, weather) for frame in range(len(plan.entries))], stage)
    results, calibrations = {}, dict(grid.calibrations)
    plain = None
    for shift, variant in variants.items():
        varied = replace(plan, experiment=replace(variant, weather=weather))
        findings = Findings(varied, records, reader.failures)
        results[shift] = dict(zip(alphas, findings.results(alphas), strict=True))
        if shift in (Shift.NONE, Shift.ADAPTIVE) and shift not in calibrations:
            calibrations[shift] = findings.stored()
        plain = plain or findings
    assert plain is not None
    stored, tested = calibrations[Shift.NONE], plain.splits[0].test.tolist()
    record = Record.join([records[frame, weather] for frame in tested])
    order = stored.measure(alphas[:1], record)["coverage"][0].argsort(stable=True)
    frames = tuple(plan.entries[tested[index]] for index in order)
    cell = Cell(results, _signals(stored, record), frames)
    return replace(grid, cells={**grid.cells, weather: cell}, calibrations=calibrations)


def _signals(stored: StoredCalibration, record: Record) -> dict[str, float]:
    assert stored.alarm is not None
    signals = {
        "Difficulty (adaptive)": stored.calibration.rule.difficulty(record.summary),
        "Mean entropy": record.summary["frame.entropy"],
        "Feature distance (alarm)": stored.alarm.distances(record.embedding),
        "VAE loss (RLSCP, WQLCP)": load_vae(stored.source.vae).losses(record.thumbnail)[0],
    }
    return {name: float(values.mean()) for name, values in signals.items()}
