"""The one choice of calibration for the frames on screen."""

import functools
from dataclasses import dataclass

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Entry
from cpviz.engine.calibration_file import StoredCalibration
from cpviz.engine.experiment import Experiment
from cpviz.engine.findings import Findings
from cpviz.engine.inspection import Inspection
from cpviz.engine.references import reference_calibration
from cpviz.engine.scope import Scope
from cpviz.engine.scoring import Scorer, Shot, View
from cpviz.ui import sources
from cpviz.ui.background import StudyRun, start_study
from cpviz.ui.choices import Choices

_USEFUL_FRAMES = 20
"""Enough to certify α = 0.05."""
_MOST_BORROWED_FRAMES = 200
_PATIENCE_SECONDS = 0.1


@dataclass(frozen=True)
class Calibrated:
    scorer: Scorer
    stored: StoredCalibration | None
    """None while the first frames are being scored: show the prediction and its entropy."""
    origin: str
    """Where it came from, in words. Always show it."""
    study: StudyRun | None = None
    """Pass it to `background.watch`, with `milestone`."""
    own_frames: frozenset[str] = frozenset()
    """The frames that come from the same pool as those that calibrated."""

    def inspect(self, shot: Shot, view: View) -> Inspection | None:
        if self.stored is None:
            return None
        return Inspection(self.scorer, shot, view, self.stored, self.is_own(shot.entry))

    def is_own(self, entry: Entry) -> bool:
        return entry.name in self.own_frames

    def milestone(self) -> bool:
        """Changes when the study can take over."""
        return self.study is not None and _is_useful(self.study)


def calibration_for(choices: Choices, task: Task, slot: str = "calibration") -> Calibrated:
    """The file or the data that the visitor chose; else the data's own labels; else the shipped
    calibration, which also stands in while the data is scored; else the generated scenes.

    It was always made for this model, these prompts and this mode.
    """
    scorer, slot = choices.scorer(task), f"{slot}-{task}"
    other, preface = choices.calibrate_on, ""
    if sources.is_calibration_file(other):
        stored, other = StoredCalibration.load(sources.locate(other)), ""
        try:
            stored.require(Scope.of(scorer))
            origin = f"Calibrated from a file, on {stored.source}."
            return Calibrated(scorer, stored.using(choices.methods[task]), origin)
        except CpvizError as error:
            preface = f"The file is not used. {error} " * (stored.scope.task is task)
    if other and sources.open_source(other, choices.difficulty).labelled(task):
        return _borrowed(choices, scorer, other, slot, preface)
    if not choices.dataset.labelled(task):
        preface += f"{choices.dataset.name} has no labels for {task}. "
        shipped = _shipped(scorer, choices.experiment(task, splits=0))
        if shipped:
            return Calibrated(scorer, shipped, f"{preface}{_shipped_origin(shipped)}")
        return _borrowed(choices, scorer, sources.SCENES, slot, preface)
    return _own(choices, scorer, slot, preface)


def _own(choices: Choices, scorer: Scorer, slot: str, preface: str) -> Calibrated:
    task = scorer.setup.task
    experiment = choices.experiment(task)
    study = start_study(slot, task.capitalize(), experiment)
    if (findings := _useful_findings(study)) is not None:
        stored = _stored(findings)
        pool = findings.plan.entries if experiment.limit else choices.dataset.labelled(task)
        origin = f"{preface}Calibrated on {stored.source}."
        return Calibrated(scorer, stored, origin, study, frozenset(each.name for each in pool))
    if shipped := _shipped(scorer, choices.experiment(task, splits=0)):
        until = "These labels cannot calibrate." if study.job.error else "Own labels are next."
        return Calibrated(scorer, shipped, f"{preface}{_shipped_origin(shipped)} {until}", study)
    if study.job.error:
        return _borrowed(choices, scorer, sources.SCENES, f"{slot}-2", f"{study.job.error} ")
    return Calibrated(scorer, None, f"{preface}Calibrating on {choices.dataset.name}.", study)


def _borrowed(choices: Choices, scorer: Scorer, source: str, slot: str, preface: str) -> Calibrated:
    task, data = scorer.setup.task, sources.open_source(source, choices.difficulty)
    limit = choices.limit or _MOST_BORROWED_FRAMES
    experiment = choices.experiment(task, data=data, splits=0, weather=None, limit=limit)
    study = start_study(slot, f"Calibrating {task}", experiment)
    if (findings := _useful_findings(study)) is None:
        return Calibrated(scorer, None, f"{preface}Calibrating on {data.name}.", study)
    stored = _stored(findings)
    return Calibrated(scorer, stored, f"{preface}Calibrated on {stored.source}.", study)


def _shipped(scorer: Scorer, experiment: Experiment) -> StoredCalibration | None:
    if experiment.confidence is not None:
        return None
    return reference_calibration(Scope.of(scorer), experiment.method, experiment.shift)


def _shipped_origin(shipped: StoredCalibration) -> str:
    return f"This is the shipped calibration, on {shipped.source}."


def _is_useful(study: StudyRun) -> bool:
    findings = study.findings
    frames = len(findings.splits[0].calibration) if findings else 0
    return frames >= _USEFUL_FRAMES or (frames > 0 and study.job.finished)


def _useful_findings(study: StudyRun) -> Findings | None:
    if study.job.value is None:
        study.job.wait(_PATIENCE_SECONDS)
    return study.findings if _is_useful(study) else None


@functools.lru_cache(maxsize=4)
def _stored(findings: Findings) -> StoredCalibration:
    return findings.stored()
