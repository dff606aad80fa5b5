"""What can be drawn on a picture, and the viewer's settings. Light to import."""

from dataclasses import dataclass
from enum import StrEnum

ALPHAS = tuple(thousandths / 1000 for thousandths in (*range(10, 100, 5), *range(100, 501, 10)))
"""The stops of the α slider, finer where a good model starts to abstain. At most 63."""


class Layer(StrEnum):
    PREDICTION = "prediction"
    ENTROPY = "entropy"
    SET_SIZE = "set-size"
    TRUTH = "truth"
    ABSTAINED = "abstained"
    SILENT_ERRORS = "silent-errors"
    BOXES = "boxes"
    DROPPED = "dropped"
    TRUE_BOXES = "true-boxes"
    MISSED = "missed"


FILLS = (Layer.PREDICTION, Layer.ENTROPY, Layer.SET_SIZE, Layer.TRUTH)
"""These colour every pixel, so only the first that is chosen shows."""
SCALES = (Layer.ENTROPY, Layer.SET_SIZE)
"""Fills that take the square root of the opacity, or the picture's own light would drown them."""
DEFAULT_LAYERS = (Layer.PREDICTION, Layer.ABSTAINED, Layer.BOXES, Layer.MISSED)
DEFAULT_OPACITY = 0.45


def nearest_alpha(alpha: float) -> float:
    return min(ALPHAS, key=lambda stop: abs(stop - alpha))


@dataclass(frozen=True)
class ViewState:
    """All that a link needs to restore the viewer."""

    alpha: float = 0.1
    """Moved to the nearest of ALPHAS."""
    layers: tuple[Layer, ...] = DEFAULT_LAYERS
    opacity: float = DEFAULT_OPACITY
    """Of the fill."""
    wipe: float = 0.5
    """The share of the width that shows the first of two scenes."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", nearest_alpha(self.alpha))
        object.__setattr__(self, "layers", tuple(each for each in Layer if each in self.layers))
