"""Light, pre-drawn frames that the viewer plays without asking Python."""

from collections.abc import Sequence
from dataclasses import dataclass

from cpviz.evaluation.inspection import Inspection
from cpviz.render.layers import ViewState
from cpviz.render.overlays import draw_overlay, to_jpeg

_WIDTH = 828
_QUALITY = 75


@dataclass(frozen=True)
class Film:
    frames: Sequence[bytes | None]
    """From `film_frame`; None for a frame that is not scored yet, where playback waits."""
    times: Sequence[float]
    """The second at which each frame appears, and then the last one's end."""
    position: int
    """The frame that the scene shows."""


def film_frame(inspections: Sequence[Inspection], state: ViewState) -> bytes:
    width = min(_WIDTH, inspections[0].frame.image.shape[1])
    overlay = draw_overlay(inspections, state.alpha, state.layers, width, state.opacity_by_layer)
    return to_jpeg(overlay, _QUALITY)
