"""The calibrations that ship for the default models, measured on KITTI."""

import functools

from cpviz.core.choices import Method, Shift
from cpviz.core.storage import ASSETS
from cpviz.engine.calibration_file import StoredCalibration
from cpviz.engine.scope import Scope

REFERENCES = ASSETS / "calibrations"

_load = functools.cache(StoredCalibration.load)


def reference_calibration(
    scope: Scope, method: Method = Method.SETS, shift: Shift | None = None
) -> StoredCalibration | None:
    """The shipped calibration for exactly this model, classes and mode, if there is one.

    Without `shift`, an adaptive one is preferred.
    """
    for each in (Shift.ADAPTIVE, Shift.NONE) if shift is None else (shift,):
        path = REFERENCES / f"{scope.task}-{scope.mode}-{each}.safetensors"
        if path.exists():
            stored = _load(path)
            if method in stored.calibrations and not stored.scope.differences(scope):
                return stored.using(method)
    return None
