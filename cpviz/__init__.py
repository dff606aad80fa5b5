"""cpviz shows where a vision model can be trusted."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cpviz.api.auditing import audit
    from cpviz.api.check import check
    from cpviz.api.comparing import compare
    from cpviz.api.datasets import calibrate, evaluate
    from cpviz.api.outputs import PixelSets
    from cpviz.api.own_outputs import calibrate_boxes, calibrate_probabilities
    from cpviz.api.predictor import Predictor, load
    from cpviz.api.preparing import prepare
    from cpviz.api.show import show
    from cpviz.core.errors import CpvizError

__all__ = [
    "CpvizError",
    "PixelSets",
    "Predictor",
    "audit",
    "calibrate",
    "calibrate_boxes",
    "calibrate_probabilities",
    "check",
    "compare",
    "evaluate",
    "load",
    "prepare",
    "show",
]
_HOMES = {
    "CpvizError": "core.errors",
    "PixelSets": "api.outputs",
    "audit": "api.auditing",
    "compare": "api.comparing",
    "prepare": "api.preparing",
    "show": "api.show",
    "check": "api.check",
    **dict.fromkeys(("Predictor", "load"), "api.predictor"),
    **dict.fromkeys(("calibrate", "evaluate"), "api.datasets"),
    **dict.fromkeys(("calibrate_boxes", "calibrate_probabilities"), "api.own_outputs"),
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line and `cpviz.conformal` start without it all."""
    if name not in _HOMES:
        raise AttributeError(f"module 'cpviz' has no attribute '{name}'")
    return getattr(importlib.import_module(f"cpviz.{_HOMES[name]}"), name)
