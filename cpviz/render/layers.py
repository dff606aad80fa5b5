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
DEFAULT_LAYERS = (Layer.PREDICTION, Layer.ABSTAINED, Layer.BOXES, Layer.MISSED)
DEFAULT_OPACITIES = dict.fromkeys(Layer, 1.0) | {
    Layer.PREDICTION: 0.45,
    Layer.TRUTH: 0.45,
    # A scale needs more, or the picture's own light would drown it.
    Layer.ENTROPY: 0.7,
    Layer.SET_SIZE: 0.7,
    Layer.ABSTAINED: 0.55,
    Layer.SILENT_ERRORS: 0.85,
    Layer.DROPPED: 0.6,
}


def nearest_alpha(alpha: float) -> float:
    return min(ALPHAS, key=lambda stop: abs(stop - alpha))


@dataclass(frozen=True)
class ViewState:
    """All that a link needs to restore the viewer."""

    alpha: float = 0.1
    """Moved to the nearest of ALPHAS."""
    layers: tuple[Layer, ...] = DEFAULT_LAYERS
    opacities: tuple[tuple[Layer, float], ...] = ()
    """Only those that differ from DEFAULT_OPACITIES."""
    wipe: float = 0.5
    """The share of the width that shows the first of two scenes."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", nearest_alpha(self.alpha))
        object.__setattr__(self, "layers", tuple(each for each in Layer if each in self.layers))
        opacity = self.opacity_by_layer
        changed = (each for each in Layer if opacity[each] != DEFAULT_OPACITIES[each])
        object.__setattr__(self, "opacities", tuple((each, opacity[each]) for each in changed))

    @property
    def opacity_by_layer(self) -> dict[Layer, float]:
        return DEFAULT_OPACITIES | dict(self.opacities)
