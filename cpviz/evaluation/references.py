"""The calibrations that ship for the default models, measured on KITTI."""

import functools
from pathlib import Path

from cpviz.core.choices import Method, Mode, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.core.storage import ASSETS
from cpviz.evaluation.calibration import StoredCalibration
from cpviz.evaluation.scope import Scope

REFERENCES = ASSETS / "calibrations"

_load = functools.cache(StoredCalibration.load)


def reference_path(task: Task, mode: Mode, shift: Shift) -> Path:
    return REFERENCES / f"{task}-{mode}-{shift}.cpviz"


def default_reference(task: Task) -> StoredCalibration:
    """For the task's default model in its default mode."""
    if not (path := reference_path(task, Mode.VANILLA, Shift.ADAPTIVE)).exists():
        raise CpvizError(f"No calibration ships for {task}. Make one with `cpviz calibrate`.")
    return _load(path)


def reference_calibration(
    scope: Scope, method: Method = Method.SETS, shift: Shift | None = None
) -> StoredCalibration | None:
    """The shipped calibration for exactly this model, classes and mode, if there is one.

    Without `shift`, an adaptive one is preferred.
    """
    for each in (Shift.ADAPTIVE, Shift.NONE) if shift is None else (shift,):
        if (path := reference_path(scope.task, scope.mode, each)).exists():
            stored = _load(path)
            if method in stored.calibrations and not stored.scope.differences(scope):
                return stored.using(method)
    return None
