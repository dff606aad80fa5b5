"""The canvas viewer as a Streamlit component."""

import struct
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import streamlit as st

from cpviz.dashboard.server.internals import serve_bytes
from cpviz.render.layers import ViewState
from cpviz.render.overlays import to_jpeg
from cpviz.render.viewer.blob import Blob, pack
from cpviz.render.viewer.bundle import script, source
from cpviz.render.viewer.film import Film
from cpviz.render.viewer.payload import design, scene_payload
from cpviz.render.viewer.scene import Scene
from cpviz.scoring.scorer import Shot


def viewer(
    scene: Scene,
    state: ViewState,
    *,
    key: str,
    other: Scene | None = None,
    film: Film | None = None,
    focus: tuple[float, ...] | None = None,
    presenting: bool = False,
    slide: bool = False,
    on_change: Callable[[ViewState], None] | None = None,
    on_step: Callable[[int], None] | None = None,
    on_seek: Callable[[int], None] | None = None,
) -> None:
    """Show a scene with its layers, α slider, figures and promise.

    The callbacks run before the page's script, like any widget's, so the whole page sees the new
    value. The viewer follows `state` whenever the page changes it. Keep `key` and the viewer's
    place on the page the same from run to run, and its zoom stays.

    Args:
        scene: What to draw, for each task.
        state: α, layers, their opacities and wipe.
        other: A second scene of the same frame, right of a wipe. Give both a caption.
        film: Adds a player over pre-drawn frames.
        focus: A box to zoom on, as xyxy.
        presenting: Large type and fewer controls.
        slide: Take the height that the page leaves, and give the picture what remains of it.
        on_change: Gets the new state when a slider is released or a layer is switched.
        on_step: Gets how many frames to move, negative for back. Adds arrow keys and buttons.
        on_seek: Gets the film's frame when it is paused, scrubbed or stepped.
    """
    message: dict[str, Any] = {
        "design": design(),
        "scenes": [scene_payload(each, _serve) for each in (scene, other) if each],
        "state": asdict(state),
        "focus": focus,
        "presenting": presenting,
        "slide": slide,
        "steps": on_step is not None,
    }
    if film is not None:
        message["film"] = {
            "frames": _serve(Blob(pack({"frames": film.frames}))),
            "length": len(film.frames),
            "ready": sum(map(bool, film.frames)),
            "position": film.position,
            "times": list(film.times),
        }

    def relay(event: str, callback: Callable[[Any], None] | None) -> Callable[[], None]:
        return lambda: callback and callback(st.session_state[key][event])

    # Registering is cheap, and each new runtime, such as a test's, starts without components.
    canvas = st.components.v2.component(
        "cpviz_viewer", js=script("streamlit.js"), css=source("viewer.css")
    )
    canvas(
        key=key,
        data=_dated(key, pack(message)),
        on_view_change=relay("view", on_change and (lambda new: on_change(ViewState(**new)))),
        on_step_change=relay("step", on_step),
        on_seek_change=relay("seek", on_seek),
    )


def plain_picture(shot: Shot) -> None:
    """In the viewer's place, until a model has been fetched."""
    st.image(to_jpeg(shot.load().image), width="stretch", alt=shot.entry.name)


def _dated(key: str, content: bytes) -> bytes:
    """Ends with the time of the last change, as a busy browser can take messages out of order."""
    earlier, date = st.session_state.get(f"{key}-sent", (None, 0.0))
    if hash(content) != earlier:
        date = max(time.time(), date + 0.001)
        st.session_state[f"{key}-sent"] = hash(content), date
    return content + struct.pack("<d", date)


def _serve(blob: Blob) -> str:
    """Sent with the page, each megabyte would cost about 50 ms, looked at or not."""
    return serve_bytes(blob.content, blob.key)
