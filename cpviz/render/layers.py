"""What can be drawn on a picture, and the viewer's settings. Light to import."""

from dataclasses import dataclass
from enum import StrEnum

from cpviz.core.links import between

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
NO_LAYERS = "none"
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


def parse_layers(text: str) -> tuple[Layer, ...]:
    return () if text == NO_LAYERS else tuple(map(Layer, text.split(",")))


def parse_opacities(text: str) -> tuple[tuple[Layer, float], ...]:
    """From text such as `prediction:0.8,boxes:0.5`."""
    pairs = (each.split(":") for each in text.split(","))
    return tuple((Layer(name), between(0, 1)(opacity)) for name, opacity in pairs)


def parse_zoom(shown: str, text: str) -> tuple[float, ...] | None:
    """From `left,top,right,bottom@frame`. None if that is not the frame `shown`."""
    corners, _, frame = text.partition("@")
    left, top, right, bottom = map(between(-1e5, 1e5), corners.split(","))
    box = left, top, max(right, left + 1), max(bottom, top + 1)
    return box if frame == shown else None
