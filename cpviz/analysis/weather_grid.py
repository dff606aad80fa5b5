"""Coverage in every weather under every shift method, each calibrated on clear frames."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import torch

from cpviz.analysis.grid_cell import Cell, Cells, shipped_cells
from cpviz.conformal.bounds import allowed_loss
from cpviz.conformal.shift.methods import SHIFT_METHODS
from cpviz.core.choices import DEFAULT_METHOD, Shift
from cpviz.core.errors import CpvizError
from cpviz.core.progress import Progress, no_progress
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.results import Result
from cpviz.evaluation.running import evaluate
from cpviz.evaluation.sample import Sample, ShotId
from cpviz.evaluation.sample_records import Records
from cpviz.weather import KINDS, SEVERITIES, Weather

SHIFTS = (Shift.NONE, Shift.ADAPTIVE, Shift.RLSCP, Shift.WQLCP, Shift.WEIGHTED)
CELLS = (None, *(Weather(kind, severity) for kind in KINDS for severity in SEVERITIES))
USUAL_ALPHAS = (0.1, 0.05, 0.2)
"""Worked out beside the one that is asked for, as they then cost little."""
_GRID_SPLITS = 20
_FRAMES_FOR_EACH_IN_A_SKETCH = 20


def grid_experiments(base: Experiment) -> dict[Shift, Experiment]:
    """One column of the grid: the shift methods that apply. A paper's rule takes none."""
    plain = replace(
        base,
        method=DEFAULT_METHOD if base.rule.published else base.method,
        shift=Shift.NONE,
        calibration_weather=None,
        confidence=None,
        splits=base.splits or _GRID_SPLITS,
    )
    variants = {}
    for shift in SHIFTS:
        with suppress(CpvizError):
            variants[shift] = replace(plain, shift=shift)
    return variants


def _calibrated_for(shift: Shift, weather: Weather | None) -> tuple[Shift, Weather | None]:
    """Methods that study the test frames have a calibration for each weather."""
    method = SHIFT_METHODS[shift]
    return shift, weather if method.uses_vae or method.uses_embedding else None


class WeatherGrid:
    """It can be read while it is filled in, and holds results but no records."""

    def __init__(self, experiment: Experiment) -> None:
        if experiment.source.fixed:
            raise CpvizError(f"Simulated weather is off. {experiment.source.fixed}")
        self.variants = grid_experiments(replace(experiment, weather=None))
        self.cells: Cells = shipped_cells(self.variants)
        self.changes = 0
        self._calibrations: dict[tuple[Shift, Weather | None], Calibration] = {}
        self._lock = threading.Lock()

    def results(self, shift: Shift, alpha: float) -> dict[Weather | None, Result]:
        found = {at: cell.results.get((shift, alpha)) for at, cell in self.cells.items()}
        return {weather: result for weather, result in found.items() if result}

    def calibration(self, shift: Shift, weather: Weather | None) -> Calibration | None:
        """To draw that cell's frames with, once there is one."""
        cell = self.cells.get(weather)
        results = [each for (own, _), each in cell.results.items() if own is shift] if cell else []
        if not results:
            return None
        ceiling = results[0].ceiling
        ceilings = {} if ceiling is None else {str(weather or "clear"): ceiling}
        if (key := _calibrated_for(shift, weather)) not in self._calibrations:
            asked = replace(self.variants[shift], weather=key[1])
            self._calibrations[key] = evaluate(asked).calibration
        return replace(self._calibrations[key], ceilings=ceilings)

    def aimed_at(self, alpha: float) -> float:
        """The coverage that so few calibration frames must show, to promise 1 − α for a new one."""
        frames = next(iter(self.cells[None].results.values())).n_calibration
        return min(1, 1 - float(allowed_loss(torch.tensor(alpha), torch.tensor(frames))) / frames)

    def is_cautious(self, alpha: float) -> bool:
        """Whether the want of frames takes more than half of α."""
        return 1 - self.aimed_at(alpha) < alpha / 2

    def missing(self, alpha: float) -> int:
        return sum(len(self._unfinished(weather, [alpha])) for weather in CELLS)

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
        # Methods that use a VAE leave out the frames that fitted it, so they may have other frames.
        by_use = {SHIFT_METHODS[shift].uses_vae: each for shift, each in self.variants.items()}
        shared = {vae: Records(Sample.of(each, progress)) for vae, each in by_use.items()}
        if len({len(each.sample.entries) for each in shared.values()}) == 1:
            shared = dict.fromkeys(shared, shared[False])
        records = {shift: shared[SHIFT_METHODS[shift].uses_vae] for shift in self.variants}
        frames, done = int(shared[False].sample.weathered.sum()), set[ShotId]()
        pictures = len(shared[False].sample.entries) + (len(CELLS) - 1) * frames
        latest: dict[Shift, Evaluation] = {}

        def score(shift: Shift, shots: Sequence[ShotId], stage: str) -> bool:
            if cached_only and not records[shift].are_cached(shots):
                return False
            for shot in records[shift].score(shots):
                done.add(shot)
                progress(stage, len(done), pictures)
            return True

        def column(weather: Weather | None, shifts: Sequence[Shift], stride: int = 1) -> None:
            stage = f"Testing in {weather.kind if weather else 'clear weather'}: picture"
            for shift in shifts:
                sample = records[shift].sample
                own = range(0, sample.weathered.sum() if weather else len(sample.entries), stride)
                if not score(shift, [(frame, weather) for frame in own], stage):
                    return
            todo = [shift for shift in shifts if shift in self._unfinished(weather, alphas)]
            for shift in todo:
                evaluation = Evaluation(
                    replace(self.variants[shift], weather=weather), records[shift]
                )
                evaluation.share_calibration(latest.get(shift, evaluation))
                latest[shift] = evaluation
            self._measure(weather, {shift: latest[shift] for shift in todo}, alphas, stride > 1)

        plain = [shift for shift in self.variants if shift is not Shift.ADAPTIVE]
        column(None, plain)
        if None not in self.cells:
            return
        everything = [(frame, weather) for weather in CELLS for frame in range(frames)]
        if not cached_only and not shared[False].are_cached(everything):
            # With the clear frames, this is a tenth of the work.
            for weather in CELLS[1:]:
                column(weather, plain, min(_FRAMES_FOR_EACH_IN_A_SKETCH, max(2, frames // 3)))
        adaptive = self.variants[Shift.ADAPTIVE]
        copies = [shot for frame in range(frames) for shot in adaptive.copies(frame)]
        shifts = (
            [*self.variants] if score(Shift.ADAPTIVE, copies, "Calibrating: picture") else plain
        )
        # Middling and extreme severities first, so that the trend settles early.
        order = (0, 3, 5, 1, 4, 2)
        for weather in sorted(CELLS, key=lambda each: order.index(each.severity if each else 0)):
            column(weather, shifts)

    def _unfinished(self, weather: Weather | None, alphas: Sequence[float]) -> list[Shift]:
        cell = self.cells.get(weather)
        known = cell.results if cell and not cell.sketch else {}
        return [each for each in self.variants if any((each, at) not in known for at in alphas)]

    def _measure(
        self,
        weather: Weather | None,
        evaluations: Mapping[Shift, Evaluation],
        alphas: Sequence[float],
        sketch: bool,
    ) -> None:
        results: dict[tuple[Shift, float], Result] = {}
        cell = self.cells.get(weather)
        for shift, evaluation in evaluations.items():
            if sketch and not evaluation.has_results:
                return
            results |= {(shift, each.alpha): each for each in evaluation.results(alphas)}
            if (key := _calibrated_for(shift, weather))[1] or key not in self._calibrations:
                self._calibrations[key] = evaluation.calibration
            if shift is Shift.NONE and (cell is None or cell.sketch):
                frames = tuple(entry for entry, _ in evaluation.frame_coverage(alphas[0]))
                cell = Cell({}, self._signals(evaluation), frames, sketch)
        with self._lock:
            if cell and results:
                now = self.cells.get(weather, cell)
                kept = now.results if now.sketch == sketch else {}
                self.cells = {**self.cells, weather: replace(cell, results={**kept, **results})}
                self.changes += 1

    def _signals(self, evaluation: Evaluation) -> dict[str, float]:
        alarm, vae = self._calibrations[Shift.NONE, None].alarm, evaluation.experiment.vae
        found: dict[str, list[torch.Tensor]] = {}
        for record in evaluation.batches:
            signals = {
                "Difficulty (adaptive)": record.difficulty(evaluation.rule)[:, 0],
                "Mean entropy": record.summary["frame.entropy"],
                **(
                    {"Feature distance (alarm)": alarm.distances(record.embedding)} if alarm else {}
                ),
                "VAE loss (RLSCP, WQLCP)": record.reconstruction_loss(vae),
            }
            for name, values in signals.items():
                found.setdefault(name, []).append(values)
        return {name: float(torch.cat(values).mean()) for name, values in found.items()}
