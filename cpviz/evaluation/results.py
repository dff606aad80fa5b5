"""What an experiment measured at one α."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from cpviz.conformal.metrics import METRICS, Estimate, percent
from cpviz.conformal.shift.methods import SHIFT_METHODS
from cpviz.core.choices import Shift
from cpviz.evaluation.aims import listed
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.verdicts import Promise, Standing

_NEARLY = 0.9
_POOLED_GAP = 0.03


class Attainment(StrEnum):
    """Whether a measured value meets its target."""

    MET = "the target is met"
    WITHIN_CHANCE = "a little short, but within the luck of so few frames"
    MISSED = "the target is missed, by more than chance explains"
    TRIVIAL = "that is no success, as little or nothing is ruled out"


def frame_gap(promise: Promise, alpha: float, coverage: float) -> str:
    """Why one frame's coverage and a higher guarantee are both true. `Result.gap` comes first."""
    if not _below(promise, alpha, coverage):
        return ""
    asked = percent(1 - alpha)
    return f"{coverage:.1%} here breaks no promise: the {asked} is for the average frame."


def _below(promise: Promise, alpha: float, value: float) -> bool:
    """Whether a figure, as it is printed, stands below a guarantee."""
    return promise.standing.is_guarantee and max(value, round(value, 3)) < round(1 - alpha, 9)


@dataclass(frozen=True)
class Omissions:
    """What is left out of the figures."""

    excluded: int = 0
    """Frames that fitted the model or repeat a calibration frame."""
    unmatched: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    """From the data's reader and the predictions' source."""

    def notes(self) -> list[str]:
        notes = list(self.remarks)
        if self.excluded:
            notes.append(
                f"Frames left out for fitting the model or repeating calibration: {self.excluded}."
            )
        if self.unmatched:
            notes.append(f"Not judged, as the model lacks them: {listed(self.unmatched)}.")
        if self.skipped:
            notes += [f"Frames skipped: {len(self.skipped)}.", *self.skipped[:10]]
        return notes


@dataclass(frozen=True)
class Result:
    """
    >>> [result] = cpviz.evaluate("kitti_object", "detection", alphas=[0.2])  # doctest: +SKIP
    >>> result["coverage"], result.figures["coverage"].interval  # doctest: +SKIP
    """

    experiment: Experiment
    alpha: float
    splits: int
    n_calibration: int
    n_test: int
    figures: Mapping[str, Estimate]
    """By the names of `conformal.metrics.METRICS`."""
    by_class: Mapping[str, tuple[float, int]]
    """Each class's coverage as a mean over frames, and how many test frames hold it."""
    by_condition: Mapping[str, Mapping[str, Estimate]]
    """Coverage and its cost in each real condition, if the test frames name several."""
    aurc: float
    thresholds: Mapping[str, float]
    """Overall and by group, in the first split: an entropy or a score, at the median test frame."""
    ceiling: float | None
    """For detection: the test frames' coverage if every box is kept."""
    alarm_rate: float | None
    promise: Promise
    omissions: Omissions

    def __getitem__(self, metric: str) -> float:
        return self.figures[metric].value

    @property
    def threshold(self) -> float:
        """The loosest, for pixel sets; else the overall one."""
        scores = list(self.thresholds.values())
        return min(scores) if self.experiment.rule.cost == "set_size" else scores[0]

    @property
    def coverage_by_condition(self) -> dict[str, float]:
        found = self.by_condition.items()
        return {name: each["coverage"].value for name, each in found if "coverage" in each}

    @property
    def cost(self) -> float:
        return self[self.experiment.rule.cost]

    @property
    def attainment(self) -> Attainment | None:
        """None if no test frame holds anything to judge."""
        if (measured := self.figures.get(self.experiment.rule.target)) is None:
            return None
        if measured.value >= 1 - self.alpha:
            # A shift method can fill the sets, which no promise foresees.
            others = len(self.experiment.source.identity.classes) - 1
            full = self.experiment.rule.cost == "set_size" and self.cost - 1 > _NEARLY * others
            return Attainment.TRIVIAL if self.promise.rules_nothing_out or full else Attainment.MET
        by_chance = not measured.interval or measured.interval[1] >= 1 - self.alpha
        unreachable = self.promise.standing is Standing.UNREACHABLE
        return Attainment.WITHIN_CHANCE if by_chance and not unreachable else Attainment.MISSED

    @property
    def broken(self) -> bool:
        """Whether thresholds that aim at the target miss it, by more than chance explains."""
        hopeless = self.promise.rules_nothing_out or self.promise.standing is Standing.UNREACHABLE
        if self.attainment is not Attainment.MISSED or hopeless:
            return False
        interval = self.figures[self.experiment.rule.target].interval
        return interval is not None and interval[1] < 1 - self.alpha

    @property
    def tone(self) -> str:
        return "error" if self.broken else self.promise.standing.tone

    @property
    def people_left_behind(self) -> float | None:
        """Their coverage, where it is clearly below both the target and the average."""
        people = self.figures.get("coverage_people")
        if people is None or not people.interval:
            return None
        short = people.interval[1] < min(1 - self.alpha, self["coverage"])
        return people.value if short else None

    def gap(self) -> str:
        """One line on a figure below the target: that it breaks it, or why a guarantee stands."""
        if self.attainment is None:
            return ""
        value, asked = self[self.experiment.rule.target], percent(1 - self.alpha)
        if self.broken:
            return f"Missed: {value:.1%} on the test frames is too far below {asked} to be chance."
        if self.attainment is Attainment.WITHIN_CHANCE and _below(self.promise, self.alpha, value):
            return f"{value:.1%} on the test frames is within chance of {asked}, itself an average."
        return ""

    def verdict(self) -> str:
        """The measurement against its target, as a sentence."""
        if self.attainment is None:
            return "No test frame holds anything to judge."
        target = self.experiment.rule.target
        return (
            f"{METRICS[target].label} is {self[target]:.1%} where {percent(1 - self.alpha)} was "
            f"asked for: {self.attainment}."
        )

    def row(self) -> dict[str, Any]:
        """The result as `cpviz evaluate --json` prints it."""
        experiment, model = self.experiment, self.experiment.source.identity
        uses_vae = SHIFT_METHODS[experiment.chosen_shift].uses_vae
        reach = {
            "ceiling": self.ceiling,
            "unreachable": self.promise.standing is Standing.UNREACHABLE,
        }
        return {
            "task": str(model.task),
            "model": model.model,
            "mode": str(model.mode),
            "method": experiment.method,
            "shift": str(experiment.chosen_shift),
            "alpha": self.alpha,
            "splits": self.splits,
            "n_calibration": self.n_calibration,
            "n_test": self.n_test,
            **{name: estimate.value for name, estimate in self.figures.items()},
            "coverage_by_class": {name: share for name, (share, _) in self.by_class.items()},
            "coverage_by_condition": self.coverage_by_condition,
            "aurc": self.aurc,
            "threshold": self.threshold,
            "thresholds": dict(self.thresholds),
            **(reach if self.ceiling is not None else {}),
            "weather": str(experiment.weather or "clear"),
            "calibration_weather": str(experiment.calibration_weather or "clear"),
            "confidence": experiment.confidence,
            "data": experiment.data.name,
            "test_data": experiment.test_data.name if experiment.test_data else None,
            "tiled": (model.tiled or not experiment.rule.has_ceiling) if model.recipe else None,
            "vae": Path(experiment.vae).stem if uses_vae else None,
            "bank": list(experiment.bank) if experiment.chosen_shift is Shift.ADAPTIVE else [],
            "guaranteed": self.promise.holds,
            "standing": str(self.promise.standing),
            "promise": str(self.promise),
            "attainment": self.attainment and self.attainment.name.lower(),
            "alarm_rate": self.alarm_rate,
            "intervals": {name: estimate.interval for name, estimate in self.figures.items()},
            "fallback_classes": list(self.promise.fallback),
            "unmatched_classes": list(self.omissions.unmatched),
            "n_excluded": self.omissions.excluded,
            "n_skipped": len(self.omissions.skipped),
        }

    def notes(self) -> list[str]:
        """What the figures leave out or could hide, in words."""
        return [
            *self._people_note(),
            *self._pooled_note(),
            *self._fallback_note(),
            *self.omissions.notes(),
        ]

    def _people_note(self) -> list[str]:
        if (share := self.people_left_behind) is None:
            return []
        return [f"At α = {self.alpha:g}, the coverage of people is only {share:.0%}."]

    def _pooled_note(self) -> list[str]:
        if "coverage" not in self.figures:
            return []
        pooled, mean = self["coverage_pooled"], self["coverage"]
        if pooled >= min(1 - self.alpha, mean) - _POOLED_GAP:
            return []
        items = "objects" if self.experiment.rule.has_ceiling else "pixels"
        return [
            f"At α = {self.alpha:g}, only {pooled:.1%} of all {items} are covered, against "
            f"{mean:.1%} in the average frame: crowded frames do worse, and the promise is about "
            "the average frame."
        ]

    def _fallback_note(self) -> list[str]:
        if not (names := self.promise.fallback_in_words):
            return []
        return [f"No threshold of their own in some split at α = {self.alpha:g}: {listed(names)}."]
