"""The Sequence page: play a drive or a video with its overlays and a timeline."""

import tempfile
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from cpviz.analysis.timeline import Drive, Moment, sequences_of
from cpviz.core.choices import Task
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.state import address, sources
from cpviz.dashboard.state.background import Run, start, watch
from cpviz.dashboard.state.calibrations import Calibrated, calibration_for, shipped_calibration
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.staging import recent_view
from cpviz.dashboard.state.view_address import remember_view, view_state
from cpviz.dashboard.widgets.messages import caption, empty_state, reporting
from cpviz.dashboard.widgets.panels import (
    PATIENCE_SECONDS,
    Request,
    csv_button,
    current_theme,
    number_in_address,
    passing_choice,
    show_chart,
)
from cpviz.dashboard.widgets.viewer import viewer
from cpviz.data.dataset import Entry
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.results import omission_notes
from cpviz.evaluation.verdicts import percent
from cpviz.render.charts.sequence import timeline_chart, timeline_table
from cpviz.render.export.footage import Reel, export_drive, reels_of
from cpviz.render.layers import ALPHAS, ViewState
from cpviz.render.viewer.film import Film
from cpviz.render.viewer.scene import Preview, Reading, Scene


def show_sequence(choices: Choices) -> None:
    if not sequences_of(choices.dataset):
        caption(f"There is no drive or video in {choices.dataset.name}, so this one is generated.")
        choices = replace(choices, source=sources.DRIVE)
    toolbar = st.container(key="clutter-toolbar", horizontal=True, vertical_alignment="center")
    with toolbar:
        name, entries = _pick_sequence(choices)
        frames, position = _pick_part(len(entries))
        rolls_in, online = _switches(choices, entries)
    calibrations = [_calibration(choices, task) for task in choices.tasks]
    models = [(each.scorer, each.stored) for each in calibrations if each.stored]
    runs: list[Run[Any]] = [each.study for each in calibrations if each.study]
    if models:
        drive = Drive(entries, models, ALPHAS, choices.weather, rolls_in, online)
        keys = tuple((scorer, stored.key()) for scorer, stored in models)
        key = (choices.dataset, name, keys, choices.weather, rolls_in, online)
        state = view_state(choices)
        with toolbar:
            st.space("stretch")
            runs += _export_button(key, drive, state)
        _play(choices, key, drive, frames, position, state)
    else:
        empty_state("Calibrating", "The drive plays as soon as the model has its thresholds.")
    watch(runs, milestone=lambda: [each.milestone() for each in calibrations])
    origins = (f"{each.scorer.card.task.capitalize()}: {each.origin}" for each in calibrations)
    caption(
        f"{' '.join(origins)} Neighbouring frames are not independent, so coverage on a sequence "
        "is measured, never guaranteed."
    )


def _calibration(choices: Choices, task: Task) -> Calibrated:
    """Unless one is chosen, from other frames than those that play, wherever that can be had."""
    if not choices.calibrate_on:
        if shipped := shipped_calibration(choices, choices.scorer(task)):
            return shipped
        if choices.dataset.generated:
            choices = replace(choices, calibrate_on=sources.SCENES)
    return calibration_for(choices, task)


def _pick_sequence(choices: Choices) -> tuple[str, list[Entry]]:
    sequences = sequences_of(choices.dataset)
    name = passing_choice(
        st.selectbox,
        "Drive or video",
        "drive",
        list(sequences),
        resets=["at"],
        label_visibility="collapsed",
        width=270,
        help="The drives and videos in the data. Add your own on the Data page.",
    )
    return name, sequences[name]


def _pick_part(length: int) -> tuple[range, int]:
    """The part on screen, and the index of the frame. The address counts frames from 1."""
    position = number_in_address("at", 1, length) - 1
    reels = reels_of(length)
    frames = st.session_state["reel"] = next(each for each in reels if position in each)
    if len(reels) > 1:
        st.selectbox(
            "Part",
            reels,
            key="reel",
            format_func=lambda each: f"Frames {each.start + 1:,} to {each.stop:,}",
            on_change=lambda: address.write(at=st.session_state["reel"].start + 1),
            label_visibility="collapsed",
            width=220,
            help="A long sequence is played in parts. The MP4 holds all of it.",
        )
    return frames, position


def _switches(choices: Choices, entries: Sequence[Entry]) -> tuple[bool, bool]:
    labelled = any(each.labelled.intersection(choices.tasks) for each in entries)
    rolls_in = address.switch(
        "Weather rolls in",
        "rolls_in",
        disabled=choices.weather is None,
        help="Start clear, and build up to the weather that is chosen in the sidebar.",
    )
    online = address.switch(
        "Learn from labels",
        "online",
        disabled=not labelled,
        help="Online conformal prediction: after each frame, its labels correct the threshold "
        "for the next. It needs a labelled sequence.",
    )
    return rolls_in, online and labelled


def _play(
    choices: Choices, key: Hashable, drive: Drive, frames: range, position: int, state: ViewState
) -> None:
    def work(job: Job[Reel]) -> None:
        job.value = Reel(frames)
        job.value.fill(drive, state, job.progress)

    run = start("reel", "Film", ("reel", key, frames, state), work)
    run.job.wait(PATIENCE_SECONDS)
    reel = run.job.value or Reel(frames)
    pictures = [reel.pictures.get(index) for index in frames]
    moments = _with_earlier((key, frames), dict(reel.moments))
    with st.container(key="stage"), reporting():
        viewer(
            _scene(drive, position, moments.get(position)),
            state,
            key="sequence-viewer",
            film=Film(pictures, position - frames.start),
            presenting=choices.presenting,
            on_change=remember_view,
            on_seek=lambda index: address.write(at=frames.start + index + 1),
        )
    if moments:
        timeline = timeline_table(moments, ALPHAS.index(state.alpha))

        def jump(point: Mapping[str, Any]) -> None:
            address.write(at=point["x"])

        chart = timeline_chart(timeline, frames, position, state.alpha, current_theme())
        show_chart(chart, "Timeline", jump)
        with st.container(horizontal=True, vertical_alignment="center"):
            caption(f"{_in_words(timeline, state.alpha)} Click the timeline to jump to a frame.")
            csv_button(lambda: timeline, "timeline")
    # The page reruns as frames arrive, which hands them to the player without stopping it.
    watch([run], milestone=lambda: len((run.job.value or reel).pictures), seconds=2)
    for note in omission_notes(0, (), reel.skipped):
        caption(note)


def _with_earlier(key: Hashable, moments: dict[int, Moment]) -> dict[int, Moment]:
    """Moments hold every α, so the timeline stays whole while the film is drawn at a new one."""
    earlier_key, earlier = st.session_state.get("moments", (None, {}))
    if earlier_key == key and len(earlier) > len(moments):
        moments = earlier
    st.session_state["moments"] = key, moments
    return moments


def _scene(drive: Drive, position: int, moment: Moment | None) -> Scene:
    shot = drive.shot(position)
    readings: list[Reading] = []
    for scorer, stored in drive.models:
        view = recent_view(scorer, shot)
        if drive.online and moment is None:
            readings.append(Preview(scorer, shot, view))
        else:
            current = moment.calibrations[scorer.card.task] if moment else stored
            readings.append(Inspection(scorer, shot, view, current))
    return Scene(readings)


def _in_words(timeline: pd.DataFrame, alpha: float) -> str:
    measured = [
        f"{name} {timeline[name].mean():.1%}" for name in timeline if name.endswith("coverage")
    ]
    summary = f"mean {' and '.join(measured)}, for a target of {percent(1 - alpha)}; "
    return (
        f"Over {len(timeline)} frames: {summary if measured else ''}the alarm found "
        f"{timeline['alarm'].sum()} unfamiliar."
    )


def _export_button(key: Hashable, drive: Drive, state: ViewState) -> list[Run[Any]]:
    """Returns the job to watch, if a video was asked for."""
    request = Request("video", (key, state))
    if not request.made:
        request.button(
            "Make an MP4",
            icon=":material/movie:",
            help="Write the whole sequence with these layers and this α, in the background.",
        )
        return []

    def work(job: Job[tempfile.TemporaryDirectory[str]]) -> None:
        # The folder is removed when the job is forgotten.
        job.value = tempfile.TemporaryDirectory(prefix="cpviz-video-")
        export_drive(Path(job.value.name, "drive.mp4"), drive, state, job.progress)

    run = start("video", "MP4", request.key, work)
    folder = run.job.value
    st.download_button(
        "Download the MP4" if run.job.finished else "Writing the MP4",
        lambda: Path(folder.name, "drive.mp4").read_bytes() if folder else b"",
        "cpviz-drive.mp4",
        "video/mp4",
        on_click="ignore",
        type="primary",
        icon=":material/download:",
        disabled=not run.job.finished,
        help="H.264 at 10 frames a second.",
    )
    return [run]
