"""The Tour page: the idea in four steps, told from the figures that are measured meanwhile."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import streamlit as st

from cpviz.core.choices import DEFAULT_METHOD, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.dashboard import words
from cpviz.dashboard.shell import link
from cpviz.dashboard.state import address, datasets
from cpviz.dashboard.state.background import start_evaluation, watch
from cpviz.dashboard.state.calibrations import Applied
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.staging import prefetch, stage, step_frames
from cpviz.dashboard.widgets.messages import caption, empty_state, finding
from cpviz.dashboard.widgets.panels import say_ignored
from cpviz.dashboard.widgets.viewer import viewer
from cpviz.data.signature import same_picture
from cpviz.evaluation.results import Result
from cpviz.evaluation.sample import signature_of
from cpviz.models.registry import BUILT_IN
from cpviz.render.layers import Layer, ViewState
from cpviz.weather import Weather

_TASK = Task.SEGMENTATION
_FOG = Weather("fog", 4)
_LOOSE, _STRICT = 0.5, 0.05


def _errors(result: Result) -> str:
    told = f"{result['silent_errors']:.1%} of pixels get one class, and it is the wrong one."
    return f"{told} {result.verdict()}" if result.promise.rules_nothing_out else told


def _abstention(result: Result) -> str:
    return (
        f"{result['abstained']:z.1%} of pixels abstain and {result['silent_errors']:.1%} stay "
        f"silently wrong. {result.verdict()}"
    )


def _cost(result: Result) -> str:
    return f"{result.verdict()} The price: {result['abstained']:z.1%} of pixels abstain."


@dataclass(frozen=True)
class _Step:
    title: str
    story: str
    alpha: float
    tell: Callable[[Result], str]
    foggy: bool = False
    shift: Shift = Shift.NONE


_STEPS = (
    _Step(
        "The model errs",
        "A model names every pixel, with no sign of where it is wrong. Red marks its mistakes.",
        _LOOSE,
        _errors,
    ),
    _Step(
        "Abstention catches it",
        "Labelled frames show how sure the model must be. Where it is not, it offers several "
        "classes and abstains: the stripes. Drag α to trade stripes for red.",
        _STRICT,
        _abstention,
    ),
    _Step(
        "Fog tests the promise",
        "The thresholds were set in clear weather. In other weather nothing backs them.",
        _STRICT,
        Result.verdict,
        foggy=True,
    ),
    _Step(
        "Calibration adapts",
        "The adaptive calibration has seen simulated weather, and grows more careful as a frame "
        "gets harder. Drag the wipe to compare.",
        _STRICT,
        _cost,
        foggy=True,
        shift=Shift.ADAPTIVE,
    ),
)


def show_tour(choices: Choices) -> None:
    if _TASK not in choices.models:
        raise CpvizError("The tour needs a segmentation model, and this server offers none.")
    if (
        _TASK not in choices.tasks
        and choices.models[Task.DETECTION] not in BUILT_IN[Task.DETECTION]
    ):
        empty_state("The tour is about segmentation", "It would fetch and run another model.")
        link("tour", "Take the tour with a segmenter", task="both")
        return
    if not choices.dataset.labelled(_TASK):
        caption(f"{choices.dataset.name} has no masks, so the tour runs on the generated scenes.")
        choices = replace(choices, data=datasets.SCENES)
    if not address.read("frame"):
        _pass_fitted_frames(choices)
    number = _choose_step()
    step, chosen = _STEPS[number - 1], _for_step(choices, _STEPS[number - 1])
    st.html(f'<p class="cp-story">{step.story}</p>')
    if (fixed := chosen.source(_TASK).fixed) and step.foggy:
        empty_state("Simulated weather is off", fixed)
        return
    telling = st.container()
    state_key = f"tour-view-{number}"
    layers = (Layer.PREDICTION, Layer.ABSTAINED, Layer.SILENT_ERRORS)
    state = st.session_state.get(state_key, ViewState(step.alpha, layers))
    with telling, st.spinner("Running the model"):
        sides = [stage(chosen, _caption(chosen))]
        if step.shift is Shift.ADAPTIVE:
            plain = replace(chosen, shift=Shift.NONE)
            sides.append(stage(plain, _caption(plain), "rival"))
    viewer(
        sides[0].scene,
        state,
        key="tour",
        other=sides[1].scene if sides[1:] else None,
        presenting=choices.presenting,
        on_change=lambda new: st.session_state.update({state_key: new}),
        on_step=partial(step_frames, chosen),
    )
    calibrations = [side.calibrations[_TASK] for side in sides]
    caption(calibrations[0].origin)
    say_ignored(choices, _TASK)
    with telling:
        watch(
            [each.run for each in calibrations if each.run],
            partial(_tell, step, calibrations[0], state.alpha),
            stale=lambda: any(each.is_stale() for each in calibrations),
        )
    prefetch(chosen, sides)
    if number == len(_STEPS):
        link("data", "Try it on your own frames :material/arrow_forward:")
    elif (run := calibrations[0].run) and run.job.finished and not fixed:
        start_evaluation("tour-next", "", _for_step(choices, _STEPS[number]).experiment(_TASK))


def _pass_fitted_frames(choices: Choices) -> None:
    """The model hardly errs on a frame that it was trained on."""
    fitted_on, entries = choices.source(_TASK).fitted_on, choices.dataset.entries
    unseen = (each for each in entries if not same_picture(signature_of(each), fitted_on).any())
    fair = next(unseen, entries[0])
    if fair is not entries[0]:
        address.write(frame=fair.name)


def _choose_step() -> int:
    with st.container(horizontal=True, vertical_alignment="center"):
        number = address.choice(
            st.segmented_control,
            "Step",
            "step",
            range(1, len(_STEPS) + 1),
            format_func=lambda each: f"{each} · {_STEPS[each - 1].title}",
            required=True,
            label_visibility="collapsed",
            help="The steps of the tour.",
        )
        st.button(
            "Next",
            type="primary",
            icon=":material/arrow_forward:",
            icon_position="right",
            disabled=number == len(_STEPS),
            on_click=lambda: address.write(step=number + 1),
        )
    return number


def _for_step(choices: Choices, step: _Step) -> Choices:
    return replace(
        choices,
        tasks=(_TASK,),
        methods={_TASK: DEFAULT_METHOD},
        # Clear frames need no shift method, and so share their study with the other pages.
        shift=step.shift if step.foggy else None,
        weather=_FOG if step.foggy else None,
        calibrate_on={},
    )


def _caption(choices: Choices) -> str:
    parts = ["Generated scene"] * choices.dataset.generated
    if choices.weather and choices.shift:
        parts += [choices.weather.describe().capitalize(), words.SHIFTS[choices.shift]]
    return " · ".join(parts)


def _tell(step: _Step, applied: Applied, alpha: float) -> None:
    evaluation = applied.evaluation
    if evaluation is None or not evaluation.has_results:
        caption("The figures appear here once enough frames are scored.")
        return
    result = evaluation.at(alpha)
    finding(f"Measured on {result.n_test} test frames", step.tell(result))
