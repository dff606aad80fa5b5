"""cpviz shows where a vision model can be trusted."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cpviz.api.datasets import calibrate, evaluate
    from cpviz.api.own_outputs import calibrate_boxes, calibrate_probabilities
    from cpviz.api.predictor import PixelSets, Predictor, load
    from cpviz.core.errors import CpvizError

__all__ = [
    "CpvizError",
    "PixelSets",
    "Predictor",
    "calibrate",
    "calibrate_boxes",
    "calibrate_probabilities",
    "evaluate",
    "load",
]
_HOMES = ("core.errors", "api.predictor", "api.own_outputs", "api.datasets")


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line and `cpviz.conformal` start without it all."""
    if name in __all__:
        for home in _HOMES:
            if hasattr(module := importlib.import_module(f"cpviz.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'cpviz' has no attribute '{name}'")
