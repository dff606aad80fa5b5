"""The settings that can be compared: by a wipe on Inspect, or on the Compare page."""

from collections import Counter
from dataclasses import replace

import streamlit as st

from cpviz.conformal.rules import rules_for
from cpviz.core.choices import Mode, Shift, Task
from cpviz.dashboard import words
from cpviz.dashboard.server.hosting import Hosting
from cpviz.dashboard.state import address, models
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.datasets import UPLOAD
from cpviz.dashboard.state.staging import Staged
from cpviz.weather import KINDS, Weather

_NOTHING = "nothing"


def choose_rival(choices: Choices) -> tuple[str, Choices | None]:
    """The kind of setting that is compared, and the choices with that one changed."""
    rivals = _rivals(choices)
    chosen = address.choice(
        st.selectbox,
        "Compare with",
        "compare",
        [_NOTHING, *rivals],
        format_func=lambda key: "No comparison" if key == _NOTHING else f"vs {rivals[key]}",
        label_visibility="collapsed",
        width=225,
        help="Adds a wipe, with the same frame under one other setting on its right.",
    )
    if chosen != _NOTHING:
        st.button(
            "End wipe",
            type="tertiary",
            icon=":material/close:",
            on_click=lambda: address.write(compare=None, wipe=None),
            help="End the comparison, and remove the wipe.",
        )
    setting, _, value = chosen.partition(":")
    return setting, _changed(choices, setting, value)


def choose_contender(choices: Choices, task: Task) -> Choices | None:
    """Another model or mode. The link names it as a wipe does, so Inspect shows the same pair."""
    rivals = {
        key: title
        for key, title in _rivals(replace(choices, tasks=(task,))).items()
        if key.startswith(("mode:", f"{task}:")) and key != f"mode:{choices.mode}"
    }
    uses = Counter(rivals.values())
    # The browser reports a choice by its label, and two files may have one name.
    rivals = {key: key if uses[title] > 1 else title for key, title in rivals.items()}
    chosen = st.session_state["contender"] = next(
        (key for key in rivals if key == address.read("compare")), None
    )

    def store() -> None:
        key = st.session_state["contender"]
        address.write(compare=key if key is None or key in rivals else f"{task}:{key}", page=None)

    typing = not Hosting.current().shared
    st.selectbox(
        "Compare with",
        rivals,
        index=None,
        key="contender",
        on_change=store,
        format_func=lambda key: rivals.get(key, key),
        placeholder="Choose B",
        accept_new_options=typing,
        label_visibility="collapsed",
        width=280,
        help="A is the sidebar's model." + " Type a hub name or a path for another B." * typing,
    )
    setting, _, value = (chosen or "").partition(":")
    return _changed(choices, setting, value)


def describe(choices: Choices, staged: Staged, setting: str) -> str:
    """One side of the wipe, as it is drawn rather than as it was asked for."""
    match setting:
        case "mode":
            return words.MODES[choices.mode]
        case Task.SEGMENTATION | Task.DETECTION:
            return models.label(str(choices.models[Task(setting)]))
        case "rule":
            return ", ".join({words.METHODS[choices.methods[task]]: 0 for task in choices.tasks})
        case "shift":
            if (calibration := staged.calibrations[choices.tasks[0]].calibration) is None:
                return "Calibrating"
            return words.shift_of(calibration.thresholds.shift, calibration.origin.weather)
        case _:
            return choices.weather.describe().capitalize() if choices.weather else "Clear"


def _rivals(choices: Choices) -> dict[str, str]:
    """Only those that apply to the tasks and models on screen."""
    kinds = [models.kind(choices.models[task]) for task in choices.tasks]
    rules = {name: rule for task in choices.tasks for name, rule in rules_for(task).items()}
    weathers = () if any(kind.fixed for kind in kinds) else ("clear", *KINDS)
    modes = Mode if all(len(kind.modes) > 1 for kind in kinds) else ()
    published = all(rules[choices.methods[task]].published for task in choices.tasks)
    return {
        **{
            f"{task}:{model}": f"Model: {models.label(model)}"
            for task in choices.tasks
            for model in _other_models(choices, task)
        },
        **{f"weather:{kind}": f"Weather: {kind}" for kind in weathers},
        **{f"mode:{mode}": f"Mode: {words.MODES[mode]}" for mode in modes},
        **{f"rule:{name}": f"Rule: {rule.title}" for name, rule in rules.items()},
        **{f"shift:{at}": f"Shift: {name}" for at, name in words.SHIFTS.items() if not published},
    }


def _other_models(choices: Choices, task: Task) -> list[str]:
    hosting, (setting, _, typed) = Hosting.current(), address.read("compare").partition(":")
    listed = [
        name
        for name in models.offered(hosting, task)
        if name != str(choices.models[task])
        and choices.mode in (kind := models.kind(models.located(name))).modes
        and not (kind.fixed and choices.weather)
    ]
    may_type = not hosting.shared and not typed.startswith(UPLOAD)
    return listed + [typed] * bool(setting == task and typed and may_type)


def _changed(choices: Choices, setting: str, value: str) -> Choices | None:
    match setting:
        case Task.SEGMENTATION | Task.DETECTION:
            task = Task(setting)
            other = {**choices.models, task: models.located(value)}
            return replace(choices, models=other, prompts={**choices.prompts, task: None})
        case "weather":
            severity = f":{choices.weather.severity}" if choices.weather else ""
            weather = None if value == "clear" else Weather.parse(value + severity)
            return replace(choices, weather=weather)
        case "mode":
            return replace(choices, mode=Mode(value))
        case "rule":
            methods = {task: value for task in choices.tasks if value in rules_for(task)}
            return replace(choices, methods={**choices.methods, **methods})
        case "shift":
            return replace(choices, shift=Shift(value))
        case _:
            return None
