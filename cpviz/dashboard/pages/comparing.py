"""The settings that a frame can be wiped against."""

from dataclasses import replace

import streamlit as st

from cpviz.conformal.rules import rules_for
from cpviz.core.choices import Mode, Shift
from cpviz.dashboard import words
from cpviz.dashboard.state import address
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.staging import Staged
from cpviz.scoring.sources import kind_of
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
        width=245,
        help="Adds a wipe, with the same frame under one other setting on its right.",
    )
    setting, _, value = chosen.partition(":")
    return setting, _changed(choices, setting, value)


def describe(choices: Choices, staged: Staged, setting: str) -> str:
    """One side of the wipe, as it is drawn rather than as it was asked for."""
    match setting:
        case "mode":
            return words.MODES[choices.mode]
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
    kinds = [kind_of(choices.models[task]) for task in choices.tasks]
    rules = {name: rule for task in choices.tasks for name, rule in rules_for(task).items()}
    weathers = () if any(kind.fixed for kind in kinds) else ("clear", *KINDS)
    modes = Mode if all(len(kind.modes) > 1 for kind in kinds) else ()
    published = all(rules[choices.methods[task]].published for task in choices.tasks)
    return {
        **{f"weather:{kind}": f"Weather: {kind}" for kind in weathers},
        **{f"mode:{mode}": f"Mode: {words.MODES[mode]}" for mode in modes},
        **{f"rule:{name}": f"Rule: {rule.title}" for name, rule in rules.items()},
        **{f"shift:{at}": f"Shift: {name}" for at, name in words.SHIFTS.items() if not published},
    }


def _changed(choices: Choices, setting: str, value: str) -> Choices | None:
    match setting:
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
