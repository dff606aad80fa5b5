"""The Tour page: one step of `analysis.tour` at a time, and the keys that walk them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from html import escape

import streamlit as st

from cpviz.analysis.tour import MOST_STEPS, Side, Step, tour_key, tour_steps, tour_titles
from cpviz.core.choices import DEFAULT_METHOD
from cpviz.core.progress import Progress
from cpviz.dashboard.server.jobs import JOBS, Job
from cpviz.dashboard.shell import link
from cpviz.dashboard.state import address, datasets
from cpviz.dashboard.state.background import Run, start, watch
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.staging import recently_scored
from cpviz.dashboard.state.view_address import TOUR_VIEW, remember_tour_view, tour_view
from cpviz.dashboard.widgets.messages import caption, empty_state
from cpviz.dashboard.widgets.panels import say_ignored
from cpviz.dashboard.widgets.scripts import run_script
from cpviz.dashboard.widgets.viewer import viewer
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.running import evaluate
from cpviz.render.layers import Layer, ViewState
from cpviz.render.trust_table import trust_table
from cpviz.render.viewer.payload import scene_payload
from cpviz.render.viewer.scene import Scene

_LOOK_SECONDS = 0.4


def show_tour(choices: Choices) -> None:
    experiments, remark = _experiments(choices)
    titles = tour_titles(experiments)
    number = _choose_step(titles, choices.presenting)
    run = start("tour", "Tour", tour_key(experiments), partial(_plan, experiments))

    def is_ready() -> bool:
        return len(run.job.value or ()) >= number

    with st.container(key="slide", gap="xsmall"):
        if is_ready():
            step = (run.job.value or ())[number - 1]
            _show_step(step, choices.presenting)
            remark = f"{remark} {step.note}"
        else:
            empty_state(titles[number - 1], "This step appears once its frames are scored.")
            watch([run], stale=is_ready, seconds=_LOOK_SECONDS)
        if remark:
            caption(remark.strip())
        say_ignored(choices, experiments[0].task)
        if number == len(titles) and not choices.presenting:
            link("data", "Try it on your own frames :material/arrow_forward:")


def _experiments(choices: Choices) -> tuple[tuple[Experiment, ...], str]:
    """One for each task that has labels, and a remark if other data stands in."""
    methods, remark = dict.fromkeys(choices.tasks, DEFAULT_METHOD), ""
    clear = replace(choices, methods=methods, shift=None, weather=None)
    if not (tasks := [task for task in choices.tasks if choices.dataset.labelled(task)]):
        remark = f"{choices.dataset.name} has no labels, so the Tour runs on the generated scenes."
        clear, tasks = replace(clear, data=datasets.SCENES), list(choices.tasks)
    return tuple(map(clear.experiment, tasks)), remark


def _plan(experiments: Sequence[Experiment], job: Job[tuple[Step, ...]]) -> None:
    for step in tour_steps(experiments, job.progress, _shared_evaluation):
        # Here rather than on a key press, which would wait for it.
        for side in step.sides:
            if side.scorer.has_prediction(side.shot):
                scene_payload(_scene(side))
        job.value = (*(job.value or ()), step)


def _shared_evaluation(experiment: Experiment, progress: Progress) -> Evaluation:
    """Inspect has usually measured the clear frames already, at every α."""
    found: Evaluation | None = JOBS.result(experiment)
    return found or evaluate(experiment, progress)


def _scene(side: Side) -> Scene:
    drawn = Inspection.of(recently_scored(side.scorer, side.shot), side.evaluation.calibration)
    return Scene([drawn], side.caption, [side.evaluation], side.bare)


def _choose_step(titles: Sequence[str], presenting: bool) -> int:
    last = len(titles)

    def go(number: int) -> None:
        address.write(step=None if number == 1 else number, **dict.fromkeys(TOUR_VIEW))

    with st.container(key="tour-steps", horizontal=True, vertical_alignment="center"):
        number = address.control(
            st.segmented_control,
            "Step",
            "step",
            1,
            # Another task or model has fewer steps, which is no fault of the link.
            lambda text: min(address.one_of(range(1, MOST_STEPS + 1))(text), last),
            resets=TOUR_VIEW,
            options=range(1, last + 1),
            format_func=lambda each: f"{each} · {titles[each - 1]}",
            required=True,
            size="small",
            label_visibility="collapsed",
            help="Page Down and Page Up walk the steps. While presenting, so do arrows and space.",
        )
        st.button(
            "Next",
            type="primary",
            icon=":material/arrow_forward:",
            icon_position="right",
            size="small",
            disabled=number == last,
            on_click=go,
            args=(number + 1,),
        )
        run_script("tour_keys", "tour", {"step": number, "last": last, "all": presenting}, go)
    return number


def _show_step(step: Step, presenting: bool) -> None:
    usual = ViewState(step.alpha, tuple(map(Layer, step.layers)))
    state = tour_view(usual)
    if any(side.bare for side in step.sides):
        state = replace(state, alpha=step.alpha)
    st.html(f'<p class="cp-story">{escape(step.story)}</p>')
    st.html(f'<p class="cp-finding">{escape(step.finding(state.alpha))}</p>')
    with st.container(key="slide-picture"):
        if step.table:
            st.html(trust_table(step.table))
        elif awaited := _awaited(step.sides):
            watch(awaited, seconds=_LOOK_SECONDS)
        else:
            scene, *other = map(_scene, step.sides)
            viewer(
                scene,
                state,
                key="tour",
                other=other[0] if other else None,
                presenting=presenting,
                slide=presenting,
                on_change=partial(remember_tour_view, usual),
            )


def _awaited(sides: Sequence[Side]) -> list[Run[None]]:
    """The model may need a download, which the story and its figures should not wait for."""
    scorer, shot = sides[0].scorer, sides[0].shot
    if scorer.has_prediction(shot):
        return []

    def work(job: Job[None]) -> None:
        job.progress("Looking at this frame", 0, 1)
        recently_scored(scorer, shot)

    run = start("tour-picture", scorer.task.capitalize(), ("tour", scorer.key(shot)), work)
    return [] if run.job.finished else [run]
