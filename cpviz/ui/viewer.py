"""The canvas viewer as a Streamlit component."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import streamlit as st

from cpviz.render.blob import pack
from cpviz.render.bundle import script, source
from cpviz.render.film import Film
from cpviz.render.layers import ViewState
from cpviz.render.payload import design, scene_payload
from cpviz.render.scene import Scene


def viewer(
    scene: Scene,
    state: ViewState,
    *,
    key: str,
    other: Scene | None = None,
    film: Film | None = None,
    presenting: bool = False,
    on_change: Callable[[ViewState], None] | None = None,
    on_step: Callable[[int], None] | None = None,
    on_seek: Callable[[int], None] | None = None,
) -> None:
    """Show a scene with its layers, α slider, figures and promise.

    The callbacks run before the page's script, like any widget's, so the whole page sees the new
    value. The viewer follows `state` whenever the page changes it. Keep `key` and the viewer's
    place on the page the same from run to run, and its zoom stays.

    Args:
        scene: `Scene([inspection, ...], caption, [Measured.of(findings), ...])`. A `Preview` stands
            in for an inspection that has no calibration yet.
        state: α, layers, opacity and wipe.
        other: A second scene of the same frame, right of a wipe. Give both a caption.
        film: Adds a player over pre-drawn frames.
        presenting: Large type and fewer controls.
        on_change: Gets the new state when a slider is released or a layer is switched.
        on_step: Gets how many frames to move, negative for back. Adds arrow keys and buttons.
        on_seek: Gets the film's frame when it is paused, scrubbed or stepped.
    """
    scenes, blobs = map(list, zip(*map(scene_payload, filter(None, (scene, other))), strict=True))
    message: dict[str, Any] = {
        "design": design(),
        "scenes": scenes,
        "state": asdict(state),
        "presenting": presenting,
        "steps": on_step is not None,
    }
    if film is not None:
        blobs.append(pack({"frames": list(film.frames)}))
        message["film"] = {
            "blob": blobs[-1].key,
            "position": film.position,
            "rate": film.frames_per_second,
        }

    def relay(event: str, callback: Callable[[Any], None] | None) -> Callable[[], None]:
        return lambda: callback and callback(st.session_state[key][event])

    # Registering is cheap, and each new runtime, such as a test's, starts without components.
    canvas = st.components.v2.component(
        "cpviz_viewer", js=script("streamlit.js"), css=source("viewer.css")
    )
    carrier = st.components.v2.component("cpviz_carrier", js=script("carrier.js"))
    with st.container(gap=None):
        canvas(
            key=key,
            data=message,
            on_view_change=relay("view", on_change and (lambda new: on_change(ViewState(**new)))),
            on_step_change=relay("step", on_step),
            on_seek_change=relay("seek", on_seek),
        )
        # Each blob is an element of its own, which Streamlit sends again only if it has changed.
        for index, blob in enumerate(blobs):
            carrier(key=f"{key}-blob-{index}", data=blob.key.encode() + blob.content)
