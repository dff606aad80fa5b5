"""What an experiment measured at one α."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cpviz.conformal.metrics import Figure
from cpviz.conformal.shift.methods import SHIFT_METHODS
from cpviz.core.choices import Shift
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.verdicts import Ceiling, Promise, Standing


@dataclass(frozen=True)
class Result:
    experiment: Experiment
    alpha: float
    n_calibration: int
    n_test: int
    figures: Mapping[str, Figure]
    aurc: float
    threshold: float
    """In the first split: an entropy in nats or a score, at the median test frame."""
    ceiling: Ceiling | None
    """For detection."""
    alarm_rate: float
    promise: Promise
    fallback: tuple[str, ...]
    """Classes that were too rare for a threshold of their own in some split."""
    unmatched: tuple[str, ...]
    excluded: int
    """Frames left out because they fitted the model or duplicate a calibration frame."""
    skipped: tuple[str, ...]
    subset: int = 0

    def __getitem__(self, figure: str) -> float:
        return self.figures[figure].value

    def row(self) -> dict[str, Any]:
        """The result as `cpviz evaluate --json` prints it."""
        experiment, setup = self.experiment, self.experiment.setup
        uses_vae = SHIFT_METHODS[experiment.chosen_shift].uses_vae
        reach = {
            "ceiling": self.ceiling and self.ceiling.tested,
            "unreachable": self.promise.standing is Standing.UNREACHABLE,
        }
        return {
            "task": str(setup.task),
            "model": setup.model,
            "mode": str(setup.mode),
            "method": str(experiment.method),
            "shift": str(experiment.chosen_shift),
            "alpha": self.alpha,
            "n_calibration": self.n_calibration,
            "n_test": self.n_test,
            **{name: figure.value for name, figure in self.figures.items()},
            "aurc": self.aurc,
            "threshold": self.threshold,
            **(reach if self.ceiling is not None else {}),
            "weather": str(experiment.weather or "clear"),
            "calibration_weather": str(experiment.calibration_weather or "clear"),
            "confidence": experiment.confidence,
            "data": experiment.data.name,
            "test_data": experiment.test_data.name if experiment.test_data else None,
            "tiled": setup.tiled,
            "vae": Path(experiment.vae).stem if uses_vae else None,
            "bank": list(experiment.bank) if experiment.chosen_shift is Shift.ADAPTIVE else [],
            "guaranteed": self.promise.holds,
            "standing": str(self.promise.standing),
            "promise": str(self.promise),
            "alarm_rate": self.alarm_rate,
            "intervals": {name: figure.interval for name, figure in self.figures.items()},
            "fallback_classes": list(self.fallback),
            "unmatched_classes": list(self.unmatched),
            "n_excluded": self.excluded,
            "n_skipped": len(self.skipped),
        }

    def notes(self) -> list[str]:
        return omission_notes(
            self.excluded, self.unmatched, self.skipped, self.fallback, self.subset
        )


def omission_notes(
    excluded: int,
    unmatched: Sequence[str],
    skipped: Sequence[str],
    fallback: Sequence[str] = (),
    subset: int = 0,
) -> list[str]:
    """What was left out of the figures, in words."""
    notes = []
    if excluded:
        notes.append(f"Frames left out for fitting the model or repeating calibration: {excluded}.")
    if subset:
        notes.append(f"The model chooses among the data's {subset} ImageNet classes only.")
    if unmatched:
        notes.append(f"Not judged, as the model lacks them: {', '.join(unmatched[:30])}.")
    if fallback:
        notes.append(f"Too rare for a guarantee of their own: {', '.join(fallback[:30])}.")
    if skipped:
        notes += [f"Frames skipped: {len(skipped)}.", *skipped[:10]]
    return notes
