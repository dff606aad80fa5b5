"""The Inspect page: one frame, what is promised about it, and what was measured."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from cpviz.core.choices import Task
from cpviz.dashboard.pages import comparing
from cpviz.dashboard.pages.inspect_exports import export_menu
from cpviz.dashboard.state import address
from cpviz.dashboard.state.background import watch
from cpviz.dashboard.state.calibrations import Applied
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.staging import Staged, prefetch, stage, step_frames
from cpviz.dashboard.state.view_address import remember_view, view_state, zoomed_box
from cpviz.dashboard.widgets.bookmarks import note_button
from cpviz.dashboard.widgets.gallery import like_link
from cpviz.dashboard.widgets.messages import caption, empty_state, finding, reporting
from cpviz.dashboard.widgets.panels import current_theme, show_chart
from cpviz.dashboard.widgets.viewer import plain_picture, viewer
from cpviz.evaluation.results import Attainment, Omissions, Result
from cpviz.render.charts.risk import risk_coverage_chart
from cpviz.render.viewer.scene import Scene

_MOST_FRAMES_LISTED = 10_000
_AWAIT_SECONDS = 0.75


def show_inspect(choices: Choices) -> None:
    toolbar = st.container(key="clutter-toolbar", horizontal=True, vertical_alignment="center")
    with toolbar:
        _frame_picker(choices)
        setting, rival = comparing.choose_rival(choices)
        if choices.dataset.generated:
            st.badge(
                "Generated scenes, not photographs",
                color="violet",
                help="The models are real; the streets are drawn. Add frames on the Data page.",
            )
        st.space("stretch")
    state = view_state(choices)
    picture = st.container()
    with toolbar, st.spinner("Running the model"):
        sides = [stage(choices), *([stage(rival, slot="rival")] if rival else [])]
    with picture:
        if all(side.scene.parts for side in sides):
            viewer(
                _captioned(choices, sides[0], setting, bool(rival)),
                state,
                key="viewer",
                focus=zoomed_box(choices),
                other=_captioned(rival, sides[1], setting, True) if rival else None,
                presenting=choices.presenting,
                on_change=remember_view,
                on_step=partial(step_frames, choices),
            )
        else:
            plain_picture(choices.shot)
    with toolbar, reporting():
        like_link(choices.entry, label="Similar")
        note_button(choices, choices.tasks[0], choices.entry)
        if sides[0].scene.parts:
            export_menu(choices, sides[0], state)
    if awaited := [run for side in sides for run in side.awaited]:
        with picture:
            watch(awaited, seconds=_AWAIT_SECONDS)
    for task, column in zip(choices.tasks, st.columns(len(choices.tasks)), strict=True):
        with column:
            _measurements(task, sides, state.alpha)
    if not awaited:
        prefetch(choices, sides)


def _captioned(choices: Choices, staged: Staged, setting: str, compared: bool) -> Scene:
    parts = [comparing.describe(choices, staged, setting)] if compared or choices.weather else []
    if choices.presenting and choices.dataset.generated:
        parts.append("Generated scene")
    return replace(staged.scene, caption=" · ".join(filter(None, (*parts, staged.scene.caption))))


def _frame_picker(choices: Choices) -> None:
    entries = choices.dataset.entries
    first = max(0, choices.frame - _MOST_FRAMES_LISTED // 2)
    listed = entries if len(entries) <= _MOST_FRAMES_LISTED else entries[first:]
    address.choice(
        st.selectbox,
        "Frame",
        "frame",
        [entry.name for entry in listed[:_MOST_FRAMES_LISTED]],
        default=entries[0].name,
        icon=":material/image:",
        label_visibility="collapsed",
        width=220,
        help="Type to search. The arrow keys step through the frames.",
    )


def _measurements(task: Task, sides: Sequence[Staged], alpha: float) -> None:
    own, *rivals = (side.calibrations.get(task) for side in sides)
    if own is None:
        return
    watch([own.run] if own.run else [], partial(_curve, own, alpha), stale=own.is_stale)
    for rival in filter(None, rivals):
        if rival.origin != own.origin:
            caption(f"Right of the wipe: {rival.origin}")
        if rival.run and rival.run.job is not (own.run and own.run.job):
            watch([rival.run], stale=rival.is_stale)


def _curve(applied: Applied, alpha: float) -> None:
    task, run = applied.scorer.task, applied.run
    caption(f"{task.capitalize()}: {applied.origin}")
    evaluation = run.job.value if run else None
    if evaluation is None or not evaluation.has_results:
        if run and run.running:
            empty_state("The risk–coverage curve", "It grows here as frames are scored.")
        own = Omissions(
            0, applied.scorer.labelling.unmatched, (), (*applied.scorer.source.notes(),)
        )
        _notes((evaluation.omissions if evaluation else own).notes())
        return
    result = evaluation.at(alpha)
    tested = f"{result.n_test} frame{'s' * (result.n_test != 1)}"
    frames = f"Measured on {tested}, with {result.n_calibration} more calibrating"
    if applied.passed_over:
        frames = f"These frames' own calibration is not drawn. {frames}"
    found = f"{_in_words(result)} {result.gap()}".strip()
    finding(frames + f", as means of {result.splits} splits" * (result.splits > 1), found)
    curves = {f"{evaluation.scored} frames scored": evaluation.curve}
    show_chart(risk_coverage_chart(curves, result, current_theme()), f"Risk–coverage of {task}")
    _notes(result.notes())


def _in_words(result: Result) -> str:
    if result.attainment is None:
        return "none of them holds anything to judge yet."
    if result.attainment is Attainment.TRIVIAL:
        return f"at α = {result.alpha:g}, little or nothing is ruled out."
    coverage = f"{result['coverage']:.1%}"
    if result.experiment.task is Task.DETECTION:
        boxes = result["boxes_per_frame"]
        return f"{coverage} of objects got a box with their class, at {boxes:.1f} boxes a frame."
    return (
        f"the true class was in the output for {coverage} of pixels; {result['abstained']:z.1%} "
        f"abstained, and {result['silent_errors']:.1%} were silently wrong."
    )


def _notes(notes: Sequence[str]) -> None:
    if notes:
        caption(" ".join(notes))
