"""The Sequence page: play a drive or a video with its overlays and a timeline."""

import tempfile
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from cpviz.analysis.timeline import Drive, Moment
from cpviz.conformal.metrics import percent
from cpviz.core.choices import Task
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.state import address, datasets
from cpviz.dashboard.state.background import PATIENCE_SECONDS, Run, start, watch
from cpviz.dashboard.state.calibrations import Applied, apply_selection, selection_for
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.staging import recently_scored
from cpviz.dashboard.state.subject import describe
from cpviz.dashboard.state.view_address import remember_view, view_state
from cpviz.dashboard.widgets.messages import caption, empty_state, reporting, show_promise
from cpviz.dashboard.widgets.panels import (
    OnClick,
    csv_button,
    current_theme,
    number_in_address,
    passing_choice,
    show_chart,
)
from cpviz.dashboard.widgets.viewer import plain_picture, viewer
from cpviz.data.dataset import Entry
from cpviz.data.sequences import sequences_of, times_of
from cpviz.evaluation.results import Omissions
from cpviz.render.charts.sequence import timeline_chart, timeline_table
from cpviz.render.export.footage import Reel, export_drive, reels_of
from cpviz.render.layers import ALPHAS, ViewState
from cpviz.render.viewer.film import Film
from cpviz.render.viewer.scene import Scene
from cpviz.scoring.sources import kind_of

_USUAL_STEPS = (1, 2, 3, 5, 10, 30, 60)


def show_sequence(choices: Choices) -> None:
    if not sequences_of(choices.dataset):
        if any(kind_of(choices.models[task]).fixed for task in choices.tasks):
            lack = f"{choices.dataset.name} has no drive or video, and files predict no others."
            empty_state("This page needs a sequence", lack)
            return
        caption(f"There is no drive or video in {choices.dataset.name}, so this one is generated.")
        choices = replace(choices, data=datasets.DRIVE)
    toolbar = st.container(key="clutter-toolbar", horizontal=True, vertical_alignment="center")
    with toolbar:
        name, entries = _pick_sequence(choices)
        every = _pick_step(len(entries))
        frames, position = _pick_part(entries, every)
        rolls_in, online = _switches(choices, entries)
    calibrations = [_calibration(choices, task) for task in choices.tasks]
    models = [(each.scorer, each.calibration) for each in calibrations if each.calibration]
    runs: list[Run[Any]] = [each.run for each in calibrations if each.run]
    if models:
        drive = Drive(entries, models, ALPHAS, choices.weather, rolls_in, online, every=every)
        keys = tuple((scorer, calibration.key) for scorer, calibration in models)
        key = (choices.dataset, name, keys, choices.weather, rolls_in, online, every)
        state = view_state(choices)
        with toolbar:
            st.space("stretch")
            runs += _export_button(key, drive, state)
        _play(choices, key, drive, frames, position, state)
        for _, calibration in () if online else models:
            if (promise := calibration.promise(state.alpha)).rules_nothing_out:
                show_promise(promise)
    elif all(run.job.error for run in runs):
        empty_state("Nothing calibrates this model", "Add a saved calibration on the Data page.")
    else:
        empty_state("Calibrating", "The drive plays as soon as the model has its thresholds.")
    watch(runs, stale=lambda: any(each.is_stale() for each in calibrations))
    origins = (f"{each.scorer.task.capitalize()}: {each.origin}" for each in calibrations)
    caption(
        f"{' '.join(origins)} Neighbouring frames are not independent, so coverage on a sequence "
        "is measured, never guaranteed."
    )


def _calibration(choices: Choices, task: Task) -> Applied:
    """Unless one is chosen, from other frames than those that play, wherever that can be had."""
    selection = selection_for(choices, task)
    if selection.ready:
        return apply_selection(replace(selection, experiment=None))
    if choices.dataset.generated and not choices.calibrate_on.get(task):
        selection = selection_for(replace(choices, calibrate_on={task: datasets.SCENES}), task)
    return apply_selection(selection)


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


def _pick_step(length: int) -> int:
    linked = number_in_address("every", 1, length)
    return address.control(
        st.selectbox,
        "Frames to score",
        "every",
        1,
        lambda _: linked,
        options=sorted({linked, *(each for each in _USUAL_STEPS if each <= length)}),
        format_func=lambda each: f"1 frame in {each}" if each > 1 else "Every frame",
        label_visibility="collapsed",
        width=150,
        help="Fewer frames are scored sooner. The player and the MP4 keep the real speed.",
    )


def _pick_part(entries: Sequence[Entry], every: int) -> tuple[range, int]:
    """The part on screen, and the index of the frame. The address counts all frames, from 1."""
    position = (number_in_address("at", 1, len(entries)) - 1) // every * every
    reels = reels_of(range(0, len(entries), every))
    frames = st.session_state["reel"] = next(each for each in reels if position in each)
    if len(reels) > 1:
        st.selectbox(
            "Part",
            reels,
            key="reel",
            format_func=lambda each: (
                f"Frames {each.start + 1:,} to {min(each.stop, len(entries)):,}"
            ),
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
    shown, pictures = len(reel.pictures), [reel.pictures.get(index) for index in frames]
    moments = _with_earlier((key, frames), dict(reel.moments))
    times = times_of(drive.entries, frames)
    if any(scorer.needs_download(drive.shot(position)) for scorer, _ in drive.models):
        watch([run], stale=lambda: bool((run.job.value or reel).pictures))
        plain_picture(drive.shot(position))
        return
    with st.container(key="stage"), reporting():
        viewer(
            _scene(drive, position, moments.get(position)),
            state,
            key="sequence-viewer",
            film=Film(pictures, times, frames.index(position)),
            presenting=choices.presenting,
            on_change=remember_view,
            on_seek=lambda index: address.write(at=frames.start + index * frames.step + 1),
        )
    if moments:
        timeline = timeline_table(drive.entries, moments, ALPHAS.index(state.alpha))

        def jump(point: Mapping[str, Any]) -> None:
            address.write(at=point["customdata"])

        now = drive.entries[position].seconds
        chart = timeline_chart(timeline, times, now, state.alpha, current_theme())
        show_chart(
            chart, "Timeline", jump, describe(choices, [each.task for each, _ in drive.models])
        )
        with st.container(horizontal=True, vertical_alignment="center"):
            caption(f"{_in_words(timeline, state.alpha)} Click the timeline to jump to a frame.")
            csv_button(lambda: timeline, "timeline")
    # The page reruns as frames arrive, which hands them to the player without stopping it.
    watch([run], stale=lambda: len((run.job.value or reel).pictures) != shown, seconds=2)
    for note in Omissions(skipped=tuple(reel.skipped)).notes():
        caption(note)


def _with_earlier(key: Hashable, moments: dict[int, Moment]) -> dict[int, Moment]:
    """Moments hold every α, so the timeline stays whole while the film is drawn at a new one."""
    earlier_key, earlier = st.session_state.get("moments", (None, {}))
    if earlier_key == key and len(earlier) > len(moments):
        moments = earlier
    st.session_state["moments"] = key, moments
    return moments


def _scene(drive: Drive, position: int, moment: Moment | None) -> Scene:
    parts = [recently_scored(scorer, drive.shot(position)) for scorer, _ in drive.models]
    if drive.online and moment is None:
        return Scene(parts)
    return Scene([drive.inspect(each, moment) for each in parts])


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
    request = OnClick("video", (key, state))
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
        help="H.264, at the real speed.",
    )
    return [run]
