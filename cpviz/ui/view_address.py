"""What is set in the viewer, kept in the page's address."""

from cpviz.render.layers import DEFAULT_LAYERS, Layer, ViewState
from cpviz.ui import address
from cpviz.ui.choices import DEFAULT_ALPHA, Choices

_NO_LAYERS = "none"


def view_state(choices: Choices) -> ViewState:
    usual = ViewState()
    return ViewState(
        choices.alpha,
        address.parsed("layers", usual.layers, _layers),
        address.parsed("opacity", usual.opacity, address.between(0, 1)),
        address.parsed("wipe", usual.wipe, address.between(0, 1)),
    )


def remember_view(state: ViewState) -> None:
    usual = ViewState()
    address.write(
        alpha=None if state.alpha == DEFAULT_ALPHA else state.alpha,
        layers=None if state.layers == DEFAULT_LAYERS else ",".join(state.layers) or _NO_LAYERS,
        opacity=None if state.opacity == usual.opacity else round(state.opacity, 2),
        wipe=None if state.wipe == usual.wipe else round(state.wipe, 3),
    )


def _layers(text: str) -> tuple[Layer, ...]:
    return () if text == _NO_LAYERS else tuple(map(Layer, text.split(",")))
