"""What is set in the viewer, kept in the page's address."""

from functools import partial

from cpviz.core.links import between
from cpviz.dashboard.state import address
from cpviz.dashboard.state.choices import DEFAULT_ALPHA, Choices
from cpviz.render.layers import (
    ALPHAS,
    NO_LAYERS,
    ViewState,
    parse_layers,
    parse_opacities,
    parse_zoom,
)

_TOUR = "tour_"
TOUR_VIEW = tuple(_TOUR + name for name in ("alpha", "layers", "opacity", "wipe"))
"""Each step has a view of its own, which must neither follow Inspect's nor change it."""


def view_state(choices: Choices) -> ViewState:
    return _read(choices.alpha, ViewState())


def remember_view(state: ViewState) -> None:
    _write(state, ViewState(DEFAULT_ALPHA))


def tour_view(usual: ViewState) -> ViewState:
    alpha = address.parsed(f"{_TOUR}alpha", usual.alpha, between(ALPHAS[0], ALPHAS[-1]))
    return _read(alpha, usual, _TOUR)


def remember_tour_view(usual: ViewState, state: ViewState) -> None:
    _write(state, usual, _TOUR)


def zoom_text(frame: str, xyxy: tuple[float, ...]) -> str:
    """For the address's `zoom`. It names the frame, as other frames do not hold the box."""
    return f"{','.join(f'{each:.0f}' for each in xyxy)}@{frame}" if xyxy else ""


def zoomed_box(choices: Choices) -> tuple[float, ...] | None:
    return address.parsed("zoom", None, partial(parse_zoom, choices.entry.name))


def _read(alpha: float, usual: ViewState, prefix: str = "") -> ViewState:
    return ViewState(
        alpha,
        address.parsed(f"{prefix}layers", usual.layers, parse_layers),
        address.parsed(f"{prefix}opacity", usual.opacities, parse_opacities),
        address.parsed(f"{prefix}wipe", usual.wipe, between(0, 1)),
    )


def _write(state: ViewState, usual: ViewState, prefix: str = "") -> None:
    values = {
        "alpha": None if state.alpha == usual.alpha else state.alpha,
        "layers": None if state.layers == usual.layers else ",".join(state.layers) or NO_LAYERS,
        "opacity": ",".join(f"{layer}:{opacity:g}" for layer, opacity in state.opacities),
        "wipe": None if state.wipe == usual.wipe else round(state.wipe, 3),
    }
    address.write(**{prefix + name: value for name, value in values.items()})
