"""Which calibration applies to the frames that someone has opened."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cpviz.core.choices import DEFAULT_METHOD, Mode, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.core.storage import ASSETS
from cpviz.data.dataset import Dataset
from cpviz.evaluation.calibration import Calibration, Role
from cpviz.evaluation.calibration_file import load_calibration
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.running import USEFUL_FRAMES
from cpviz.evaluation.sample import Sample
from cpviz.evaluation.sample_records import Records
from cpviz.evaluation.verdicts import Standing
from cpviz.scoring.scorer import Scorer

_load = functools.cache(load_calibration)


@dataclass(frozen=True)
class Selection:
    """What a frame is scored and drawn with: the experiment's calibration, else the ready one."""

    scorer: Scorer
    experiment: Experiment | None = None
    ready: Calibration | None = None
    origin: str = ""
    """Of the ready one, in words."""
    remarks: tuple[str, ...] = ()
    """What was chosen and does not apply."""
    alpha: float = 0.1
    """What a calibration must certify, lest a larger one draw in its place."""

    def instead_of(self, own: Evaluation) -> "Selection | None":
        """What to draw with where `own` rules nothing out for want of frames, if anything does.

        That is more of the data, where it is scored already, and else the ready calibration.
        """
        experiment, calibration = own.experiment, own.calibration
        if not calibration.thresholds.reach(self.alpha).trivial:
            return None
        frames, limit = calibration.origin.frames, experiment.limit
        limited = limit is not None and limit < len(experiment.data.labelled(experiment.task))
        standing = calibration.promise(self.alpha).standing
        # With enough frames, a model that cannot reach α is a finding, which must not be hidden.
        if not (limited or standing is Standing.TOO_FEW or frames < USEFUL_FRAMES):
            return None
        remark = f"{frames} frames of {experiment.data.name} cannot certify α = {self.alpha:g}"
        if limited and (more := _most_scored(experiment)) != experiment:
            remark += ", so frames beyond the limit are used."
            return replace(self, experiment=more, remarks=(*self.remarks, remark))
        if self.ready is None or self.ready.thresholds.reach(self.alpha).trivial:
            return None
        remark += ", so they do not decide what is drawn."
        return replace(self, experiment=None, remarks=(*self.remarks, remark))


def origin_of(evaluation: Evaluation) -> str:
    """Where an evaluation's calibration came from, in words."""
    origin = evaluation.calibration.origin
    by_luck = origin.frames < USEFUL_FRAMES and len(evaluation.sample.splits) > 1
    luck = " With so few, this one split may do far better or worse than the mean of all splits."
    return f"Calibrated on {origin}.{luck * by_luck}"


def _most_scored(experiment: Experiment) -> Experiment:
    """With the limit doubled while that runs no model, so that few frames are read in vain."""
    data = experiment.data
    usual = data.costly_frames or len(data.labelled(experiment.task))
    while limit := experiment.limit:
        more = replace(experiment, limit=2 * limit if 2 * limit < usual else None)
        sample = Sample.of(more)
        if len(sample.pools[0]) <= limit or not Records(sample).are_cached(sample.shots(more)):
            break
        experiment = more
    return experiment


def select(
    asked: Experiment, chosen: Calibration | Dataset | None, last_resort: Dataset
) -> Selection:
    """The file or the data that was chosen; else the data's own labels; else the shipped
    calibration, which also stands in while the data is scored; else `last_resort`.
    """
    task, data, remarks = asked.task, asked.data, []
    scorer = Scorer.of(asked.source, data, seed=asked.seed)
    if isinstance(chosen, Calibration):
        try:
            return _from_file(asked, chosen)
        except CpvizError as error:
            remarks.append(f"The file is not used. {error}")
    elif chosen is not None and chosen.labelled(task):
        return Selection(scorer, borrowing(asked, chosen))
    elif chosen is not None:
        remarks.append(f"{chosen.name} has no labels for {task}, so it cannot calibrate.")
    ready = shipped_calibration(scorer, asked.method, asked.shift) if not asked.confidence else None
    origin = f"This is the shipped calibration, on {ready.origin}." if ready else ""
    if data.labelled(task):
        # It may know these pictures, but with other labels, so it promises nothing for them.
        ready = ready and replace(ready, roles=np.full_like(ready.roles, Role.NEW))
        return Selection(scorer, asked, ready, origin, tuple(remarks))
    remarks.append(f"{data.name} has no labels for {task}.")
    if asked.source.fixed:
        remarks.append("Choose a calibration file for these predictions.")
    experiment = None if ready or asked.source.fixed else borrowing(asked, last_resort)
    return Selection(scorer, experiment, ready, origin, tuple(remarks))


def borrowing(asked: Experiment, other: Dataset, tested: bool = True) -> Experiment:
    """Calibrate on other data, and test on the asked data if it has labels."""
    if tested and asked.data.labelled(asked.task):
        return replace(asked, data=other, calibration_weather=None, test_data=asked.data)
    return replace(asked, data=other, calibration_weather=None, splits=0, weather=None)


def _from_file(asked: Experiment, file: Calibration) -> Selection:
    """The file decides tiling and scoring, which nobody can choose beside it."""
    own, model = file.identity, asked.source.identity
    scorer = Scorer.of(asked.source, asked.data, seed=asked.seed)
    if own.recipe and (own.classes, own.mode) == (model.classes, model.mode):
        scorer = replace(file.scorer(asked.data, model.model), seed=asked.seed)
    file.require(scorer)
    thresholds, remarks = file.using(asked.method).thresholds, []
    if asked.shift not in (None, thresholds.shift):
        remarks.append(f"The shift method is the file's own, '{thresholds.shift}'.")
    if asked.confidence not in (None, thresholds.confidence):
        remarks.append(f"The confidence is the file's own: {thresholds.confidence or 'none'}.")
    origin = f"Calibrated from a file, on {file.origin}."
    return Selection(scorer, None, file.using(asked.method), origin, tuple(remarks))


def shipped_path(task: Task, mode: Mode, shift: Shift) -> Path:
    return ASSETS / "calibrations" / f"{task}-{mode}-{shift}.cpviz"


def default_calibration(task: Task) -> Calibration:
    """The shipped one for the task's default model in its default mode."""
    if not (path := shipped_path(task, Mode.VANILLA, Shift.ADAPTIVE)).exists():
        raise CpvizError(f"No calibration ships for {task}. Make one with `cpviz calibrate`.")
    return _load(path)


def shipped_calibration(
    scorer: Scorer, method: str = DEFAULT_METHOD, shift: Shift | None = None
) -> Calibration | None:
    """The one for exactly this model, classes and mode. Without `shift`, an adaptive one."""
    for each in (Shift.ADAPTIVE, Shift.NONE) if shift is None else (shift,):
        usual = shipped_path(scorer.task, scorer.identity.mode, each)
        # Those for other prompts have longer names, and are read last.
        for path in sorted(usual.parent.glob(f"{usual.stem}*.cpviz"), reverse=True):
            shipped = _load(path)
            if method in shipped.by_method and not shipped.differences(scorer):
                return shipped.using(method)
    return None
