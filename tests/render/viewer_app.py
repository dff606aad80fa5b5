"""A Streamlit page with the viewer alone, for the tests and the benchmark, and its server.

The address chooses `show=film`, `show=wipe`, `show=chart` for a risk curve below the viewer, or
`show=plain` for `st.slider` with `st.image`.
"""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import streamlit as st

from cpviz.core.choices import Task
from cpviz.dashboard.widgets.panels import show_chart
from cpviz.dashboard.widgets.viewer import viewer
from cpviz.data.scenes import generated_scenes
from cpviz.render.charts.risk import risk_coverage_chart
from cpviz.render.layers import ViewState
from cpviz.render.overlays import draw_overlay
from cpviz.render.viewer.film import Film, film_frame
from cpviz.render.viewer.scene import Scene
from tests.render.staged import SCENES, stage

FRAMES = len(SCENES)


@contextmanager
def serving_viewer(size_wh):
    """Yields the page's address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    root = Path(__file__).parents[2]
    command = [sys.executable, "-u", "-m", "streamlit", "run", __file__, f"--server.port={port}"]
    command += ["--server.headless=true", "--", *map(str, size_wh)]
    # Starting in the checkout picks up its .streamlit/config.toml, with the loopback address.
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("URL:" in line for line in process.stdout), "The server ended."
            yield f"http://127.0.0.1:{port}/"
        finally:
            process.kill()


@st.cache_resource
def _staged():
    width, height = sys.argv[1:]
    scenes = generated_scenes(FRAMES, (int(width), int(height)))
    return scenes, [stage(scenes, task) for task in (Task.SEGMENTATION, Task.DETECTION)]


@st.cache_resource
def _inspections(frame):
    scenes, tasks = _staged()
    return [each.inspect(scenes.entries[frame]) for each in tasks]


@st.cache_resource
def _film_frames():
    return [film_frame(_inspections(frame), ViewState()) for frame in range(FRAMES)]


def main():
    st.set_page_config(layout="wide")
    session, show = st.session_state, st.query_params.get("show")
    state, frame = session.setdefault("state", ViewState()), session.setdefault("frame", 0)
    if show == "plain":
        alpha = st.slider("α", 0.01, 0.5, 0.1)
        st.image(draw_overlay(_inspections(frame), alpha))
        return
    scenes, tasks = _staged()
    rival = tasks[0].inspect(scenes.entries[frame], "entropy") if show == "wipe" else None
    times = [each / int(st.query_params.get("rate", 10)) for each in range(FRAMES + 1)]
    viewer(
        Scene(_inspections(frame), "Ours" if rival else "", [t.evaluation for t in tasks]),
        state,
        key="viewer",
        other=rival and Scene([rival], "The paper's"),
        film=Film(_film_frames(), times, frame) if show == "film" else None,
        presenting="presenting" in st.query_params,
        on_change=lambda new: session.update(state=new),
        on_step=lambda step: session.update(frame=(session.frame + step) % FRAMES),
        on_seek=lambda position: session.update(frame=position),
    )
    if show == "chart":
        evaluation = tasks[0].evaluation
        chart = risk_coverage_chart({"Ours": evaluation.curve}, *evaluation.results([state.alpha]))
        show_chart(chart, "Risk–coverage of segmentation")
    session.runs = session.get("runs", 0) + 1
    st.text(f"Python has frame {frame} at α {state.alpha} in run {session.runs}.")
    st.button("Rerun")
    st.button("Set α", on_click=lambda: session.update(state=ViewState(0.2)))


if __name__ == "__main__":
    main()
