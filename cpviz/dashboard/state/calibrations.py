"""The one choice of calibration for the frames on screen."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.dashboard.state import sources
from cpviz.dashboard.state.background import StudyRun, start_study
from cpviz.dashboard.state.choices import Choices
from cpviz.evaluation.calibration import StoredCalibration
from cpviz.evaluation.findings import Findings
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.references import reference_calibration
from cpviz.evaluation.scope import Scope
from cpviz.evaluation.study import Study
from cpviz.scoring.scorer import Scorer, Shot, View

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
    findings: Findings | None = None
    """What the data's other frames show under this calibration, if it is the data's own."""
    own_frames: frozenset[str] = frozenset()
    """The frames that come from the same pool as those that calibrated."""

    def inspect(self, shot: Shot, view: View) -> Inspection | None:
        if self.stored is None:
            return None
        own = shot.entry.name in self.own_frames
        ceiling = self.findings.ceiling if self.findings else None
        return Inspection(self.scorer, shot, view, self.stored, own, ceiling)

    def milestone(self) -> int:
        """Changes when the study has a better calibration to offer."""
        settled = self.study and _settle(self.study)
        return settled.stored.source.frames if settled else 0


def calibration_for(choices: Choices, task: Task, slot: str = "calibration") -> Calibrated:
    """The file or the data that the visitor chose; else the data's own labels; else the shipped
    calibration, which also stands in while the data is scored; else the generated scenes.

    It was always made for this model, these prompts and this mode.
    """
    scorer, slot = choices.scorer(task), f"{slot}-{task}"
    other, preface = choices.calibrate_on, ""
    if sources.is_calibration_file(other):
        stored = StoredCalibration.load(sources.locate(other))
        try:
            stored.require(Scope.of(scorer))
            origin = f"Calibrated from a file, on {stored.source}."
            return Calibrated(scorer, stored.using(choices.methods[task]), origin)
        except CpvizError as error:
            preface = f"The file is not used. {error} " if stored.scope.task is task else ""
    elif other and sources.open_source(other, choices.difficulty).labelled(task):
        return _borrowed(choices, scorer, other, slot)
    if choices.dataset.labelled(task):
        found = _own(choices, scorer, slot)
    else:
        preface += f"{choices.dataset.name} has no labels for {task}. "
        found = shipped_calibration(choices, scorer) or _borrowed(
            choices, scorer, sources.SCENES, slot
        )
    return replace(found, origin=preface + found.origin)


def _own(choices: Choices, scorer: Scorer, slot: str) -> Calibrated:
    task = scorer.setup.task
    study = start_study(slot, task.capitalize(), choices.experiment(task))
    if settled := _await_cached(study):
        findings, stored = settled.findings, settled.stored
        pool = findings.plan.entries if choices.limit else choices.dataset.labelled(task)
        own = frozenset(entry.name for entry in pool)
        return Calibrated(scorer, stored, f"Calibrated on {stored.source}.", study, findings, own)
    shipped = shipped_calibration(choices, scorer)
    if study.job.error or study.job.finished:
        other = shipped or _borrowed(choices, scorer, sources.SCENES, f"{slot}-borrowed")
        cause = study.job.error or "No frame could be scored."
        return replace(other, origin=f"These labels cannot calibrate. {cause} {other.origin}")
    if shipped:
        origin = f"{shipped.origin} It stands in until these frames are scored."
        return replace(shipped, origin=origin, study=study)
    return Calibrated(scorer, None, f"Calibrating on {choices.dataset.name}.", study)


def _borrowed(choices: Choices, scorer: Scorer, source: str, slot: str) -> Calibrated:
    task, data = scorer.setup.task, sources.open_source(source, choices.difficulty)
    limit = choices.limit or _MOST_BORROWED_FRAMES
    experiment = choices.experiment(task, data=data, splits=0, weather=None, limit=limit)
    study = start_study(slot, f"Calibrating {task}", experiment)
    if settled := _await_cached(study):
        return Calibrated(scorer, settled.stored, f"Calibrated on {settled.stored.source}.", study)
    doing = "Cannot calibrate" if study.job.error else "Calibrating"
    origin = f"{doing} on {data.name}. Choose other frames under Rule and calibration."
    return Calibrated(scorer, None, origin, study)


def shipped_calibration(choices: Choices, scorer: Scorer) -> Calibrated | None:
    asked = choices.experiment(scorer.setup.task)
    stored = reference_calibration(Scope.of(scorer), asked.method, asked.shift)
    if stored is None or asked.confidence is not None:
        return None
    return Calibrated(scorer, stored, f"This is the shipped calibration, on {stored.source}.")


@dataclass(frozen=True)
class _Settled:
    findings: Findings
    stored: StoredCalibration


_SETTLED: WeakKeyDictionary[Study, _Settled] = WeakKeyDictionary()


def _settle(run: StudyRun) -> _Settled | None:
    """Renewed only when the frames have doubled and at the end, so that the picture holds still."""
    finished, study = run.job.finished, run.job.value
    if study is None:
        return None
    findings, earlier = study.findings(), _SETTLED.get(study)
    if earlier and earlier.findings is findings:
        return earlier
    frames = len(findings.splits[0].calibration)
    needed = 1 if finished else 2 * earlier.stored.source.frames if earlier else _USEFUL_FRAMES
    if frames >= needed:
        _SETTLED[study] = _Settled(findings, findings.stored())
    return _SETTLED.get(study)


def _await_cached(run: StudyRun) -> _Settled | None:
    if run.job.value is None:
        run.job.wait(_PATIENCE_SECONDS)
    return _settle(run)
