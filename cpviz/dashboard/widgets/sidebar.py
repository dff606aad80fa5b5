"""The controls that all pages share."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import streamlit as st

from cpviz.conformal.rules import rules_for
from cpviz.core.choices import Difficulty, Mode, Task
from cpviz.core.errors import CpvizError
from cpviz.core.links import (
    AUTOMATIC,
    FILE_NAMES,
    MODEL_NAMES,
    RULE_NAMES,
    between,
    join_prompts,
    split_prompts,
)
from cpviz.dashboard import words
from cpviz.dashboard.server.hosting import TASKS, Hosting
from cpviz.dashboard.state import address, datasets, models
from cpviz.dashboard.state.choices import DEFAULT_ALPHA, Choices
from cpviz.dashboard.state.demo import DEFAULT_SEVERITY
from cpviz.dashboard.widgets.messages import caption
from cpviz.models.registry import BUILT_IN, default_prompts, find_weights
from cpviz.render.layers import ALPHAS, nearest_alpha
from cpviz.scoring.sources.model import ModelSource
from cpviz.weather import KINDS, SEVERITIES, Weather

Value = TypeVar("Value")


def sidebar(without: Collection[str]) -> Choices:
    hosting = Hosting.current()
    tasks = [task for task in TASKS if models.offered(hosting, task)]
    source = _source()
    kind_for = {task: models.kind(_model(hosting, task, hidden=True)) for task in tasks}
    shown = _tasks(tasks, _first_tasks(hosting, kind_for), "task" in without)
    kinds = [kind_for[task] for task in shown]
    fixed = next((kind.fixed for kind in kinds if kind.fixed), "")
    one_mode = any(len(kind.modes) == 1 for kind in kinds)
    weather = None if fixed else _weather("weather" in without)
    mode = address.choice(
        _widget(st.segmented_control, "mode" in without or one_mode),
        "Mode",
        "mode",
        list(Mode),
        format_func=words.MODES.get,
        required=True,
        size="small",
        width="stretch",
        help="One pass, or the average of several: with dropout, with flips and turns, or both.",
    )
    if one_mode:
        mode = Mode.VANILLA
        off = f"Weather and modes are off. {fixed}" if fixed else "Modes are off for this model."
        caption(off)
    alpha = address.control(
        _widget(st.select_slider, "alpha" in without),
        "α, the error you accept",
        "alpha",
        DEFAULT_ALPHA,
        lambda text: nearest_alpha(between(ALPHAS[0], ALPHAS[-1])(text)),
        options=ALPHAS,
        help="At α = 0.1 the truth must be in the output 90% of the time. Less α costs more.",
    )
    with _section("Models and prompts", "neurology") as closed:
        chosen, prompts = {}, {}
        for task in tasks:
            chosen[task] = _model(hosting, task, closed)
            prompts[task] = _prompts(task, str(chosen[task]), closed)
    with _section("Rule and calibration", "tune") as closed:
        selectbox = _widget(st.selectbox, closed)
        methods = {
            task: address.choice(
                selectbox,
                f"Rule for {task}",
                RULE_NAMES[task],
                list(rules_for(task)),
                format_func=words.METHODS.get,
                help="How scores become a decision. The paper's rules carry no guarantee.",
            )
            for task in tasks
        }
        shift = _optional(
            selectbox,
            "Shift method",
            "shift",
            list(words.SHIFTS),
            words.SHIFTS.__getitem__,
            "Automatic",
            "How to keep coverage in other weather. Automatic calibrates in the chosen weather if "
            "the data has labels, and is otherwise adaptive. The paper's rules use none.",
        )
        calibrate_on = _calibrate_on(selectbox, source, tasks)
        confidence = _optional(
            selectbox,
            "Confidence",
            "confidence",
            (0.8, 0.9, 0.95, 0.99),
            "With probability {:.0%}".format,
            "On average",
            "Whether the guarantee holds on average over calibration sets, or for nearly each.",
        )
        difficulty = address.choice(
            selectbox,
            "KITTI difficulty",
            "difficulty",
            list(Difficulty),
            default=Difficulty.MODERATE,
            format_func=str.capitalize,
            help="Objects too small or hidden for this level are neither hits nor misses.",
        )
        limit = _optional(
            selectbox,
            "Frames to score",
            "limit",
            (10, 20, 50, 100, 200, 500, 1000, 2000),
            "The first {:,}".format,
            "All",
            "Fewer frames are scored sooner, and certify less.",
        )
        splits = _optional(
            selectbox,
            "Splits",
            "splits",
            (1, 20, 200, 1000),
            "{:,}".format,
            "Automatic",
            "Figures are means over random half splits. Automatic takes up to 200, or one where "
            "more would need further passes of the model.",
        )
    presenting = address.parsed("present", False, address.one_of((False, True)))
    return Choices(
        source, shown, chosen, prompts, mode, methods, shift, weather, alpha, confidence,
        difficulty, limit, splits, calibrate_on, presenting,
    )  # fmt: skip


@contextmanager
def _section(title: str, icon: str) -> Iterator[bool]:
    """Yields whether it is closed. Controls that nobody sees would still slow every page."""
    section = st.expander(title, key=title, icon=f":material/{icon}:", on_change="rerun")
    with section:
        yield not section.open


def _widget(widget: Callable[..., Any], hidden: bool) -> Callable[..., Any]:
    return (lambda *_, **__: None) if hidden else widget


def _optional(
    widget: Callable[..., Any],
    label: str,
    name: str,
    options: Sequence[Value],
    spell: Callable[[Value], str],
    unset: str,
    help_text: str,
) -> Value | None:
    chosen: Any = address.choice(
        widget,
        label,
        name,
        [AUTOMATIC, *options],
        format_func=lambda option: unset if option == AUTOMATIC else spell(option),
        help=help_text,
    )
    return None if chosen == AUTOMATIC else chosen


def _with_chosen(options: Sequence[str], name: str) -> list[str]:
    return list(dict.fromkeys(filter(None, [*options, address.read(name)])))


def _source() -> str:
    return address.choice(
        st.selectbox,
        "Data",
        "data",
        _with_chosen(datasets.offered(), "data"),
        resets=["frame"],
        format_func=datasets.label,
        help="The frames to look at. Add your own on the Data page.",
    )


def _calibrate_on(
    widget: Callable[..., Any], source: str, tasks: Sequence[Task]
) -> dict[Task, str]:
    others = [each for each in datasets.offered() if each != source] + datasets.calibration_files()
    # An upload that is gone is no option, so the page names the setting and resets it.
    asked = address.read("calibration")
    uploaded = asked.startswith(datasets.UPLOAD) and asked != source
    chosen = _optional(
        widget,
        "Calibrate on",
        "calibration",
        others if uploaded else _with_chosen(others, "calibration"),
        datasets.label,
        "Automatic",
        "Automatic takes the data's own labels, else the shipped KITTI calibration, else the "
        "generated scenes. Add a saved calibration on the Data page.",
    )
    found = dict.fromkeys(tasks, "" if chosen in (None, source) else str(chosen))
    for task in tasks:
        if address.read(name := FILE_NAMES[task]):
            gone = address.read(name).startswith(datasets.UPLOAD)
            files = datasets.calibration_files()
            files = files if gone else _with_chosen(files, name)
            about = "A saved calibration for this task alone."
            own = _optional(widget, f"File for {task}", name, files, datasets.label, "None", about)
            found[task] = own or found[task]
    return found


def _first_tasks(hosting: Hosting, kinds: Mapping[Task, type]) -> Sequence[Task]:
    """Somebody who brings a model for one task should not wait for the other's."""
    brought = [task for task, kind in kinds.items() if kind is not ModelSource]
    return brought if brought and not hosting.listed_models else hosting.first_tasks


def _tasks(offered: Sequence[Task], first: Sequence[Task], hidden: bool) -> tuple[Task, ...]:
    chosen = address.choice(
        _widget(st.segmented_control, hidden or len(offered) == 1),
        "Task",
        "task",
        ["both", *offered],
        default=first[0] if len(first) == 1 else "both",
        format_func=str.capitalize,
        required=True,
        size="small",
        width="stretch",
        help="Segmentation gives each pixel a class. Detection draws boxes around objects.",
    )
    return tuple(offered) if chosen == "both" else (Task(chosen),)


def _weather(hidden: bool) -> Weather | None:
    kind = address.choice(
        _widget(st.segmented_control, hidden),
        "Weather",
        "weather",
        ["clear", *KINDS],
        format_func=str.capitalize,
        required=True,
        size="small",
        width="stretch",
        help="Simulated on the frames that are shown and tested.",
    )
    if kind == "clear":
        return None
    severity = address.choice(
        _widget(st.select_slider, hidden),
        "Severity",
        "severity",
        SEVERITIES,
        default=DEFAULT_SEVERITY,
        format_func=lambda each: f"{each} · {Weather(kind, each).describe().partition(', ')[2]}",
        help="From light, 1, to extreme, 5.",
    )
    return Weather(kind, severity)


def _model(hosting: Hosting, task: Task, hidden: bool) -> str | models.Uploaded:
    name, offered = MODEL_NAMES[task], models.offered(hosting, task)
    # An upload that is gone is no option, so the page names the setting and resets it.
    only_offered = hosting.shared or address.read(name).startswith(datasets.UPLOAD)
    chosen = address.choice(
        _widget(st.selectbox, hidden),
        name.capitalize(),
        name,
        offered if only_offered else _with_chosen(offered, name),
        resets=[f"{name}_prompts"],
        format_func=models.label,
        accept_new_options=not hosting.shared,
        help="The models that this server offers, and those that you upload on the Data page."
        if hosting.shared
        else "Choose one, or type a hub name, or the path of a model's folder, a fitted head, an "
        "ONNX file, a COCO results file or a folder of predictions.",
    )
    return models.located(chosen)


def _prompts(task: Task, model: str, hidden: bool) -> tuple[str, ...] | None:
    if not (usual := _usual_prompts(task, model)):
        return None
    text = address.control(
        _widget(st.text_area, hidden),
        f"Prompts for {task}",
        f"{MODEL_NAMES[task]}_prompts",
        "",
        str,
        placeholder=f"{join_prompts(usual)}; or the data's classes, if it has others",
        help="The classes to look for: with commas between them, or one a line. Put double "
        "quotes around one that holds a comma.",
    )
    prompts = split_prompts(text)
    return prompts or None


def _usual_prompts(task: Task, model: str) -> tuple[str, ...]:
    if model in BUILT_IN[task]:
        return default_prompts(model)
    if model.startswith(datasets.UPLOAD) or models.kind(model) is not ModelSource:
        return ()
    try:
        with st.spinner("Fetching the model"):
            return default_prompts(find_weights(task, model).family)
    except CpvizError:
        # The page says why, where it needs the model.
        return ()
