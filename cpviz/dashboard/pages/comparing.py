"""The settings that a frame can be wiped against."""

from dataclasses import replace

import streamlit as st

from cpviz.core.choices import METHODS, Method, Mode, Shift
from cpviz.dashboard import words
from cpviz.dashboard.state import address
from cpviz.dashboard.state.choices import Choices
from cpviz.weather import KINDS, Weather

_NOTHING = "nothing"
_RIVALS = {
    _NOTHING: "Nothing",
    **{f"weather:{kind}": f"Weather: {kind}" for kind in ("clear", *KINDS)},
    **{f"mode:{mode}": f"Mode: {name}" for mode, name in words.MODES.items()},
    **{f"rule:{method}": f"Rule: {name}" for method, name in words.METHODS.items()},
    **{f"shift:{shift}": f"Shift: {name}" for shift, name in words.SHIFTS.items()},
}


def choose_rival(choices: Choices) -> tuple[str, Choices | None]:
    """The kind of setting that is compared, and the choices with that one changed."""
    chosen = address.choice(
        st.selectbox,
        "Compare with",
        "compare",
        list(_RIVALS),
        format_func=lambda key: "No comparison" if key == _NOTHING else f"vs {_RIVALS[key]}",
        label_visibility="collapsed",
        width=245,
        help="Adds a wipe, with the same frame under one other setting on its right.",
    )
    setting, _, value = chosen.partition(":")
    return setting, _changed(choices, setting, value)


def describe(choices: Choices, setting: str) -> str:
    """One side of the wipe, in words."""
    match setting:
        case "mode":
            return words.MODES[choices.setups[choices.tasks[0]].mode]
        case "rule":
            names = (words.METHODS[choices.methods[task]] for task in choices.tasks)
            return ", ".join(dict.fromkeys(names))
        case "shift":
            if not choices.dataset.labelled(choices.tasks[0]):
                return words.SHIFTS[choices.shift or Shift.ADAPTIVE]
            return words.SHIFTS[choices.experiment(choices.tasks[0]).chosen_shift]
        case _:
            return choices.weather.describe().capitalize() if choices.weather else "Clear"


def _changed(choices: Choices, setting: str, value: str) -> Choices | None:
    match setting:
        case "weather":
            severity = f":{choices.weather.severity}" if choices.weather else ""
            weather = None if value == "clear" else Weather.parse(value + severity)
            return replace(choices, weather=weather)
        case "mode":
            setups = {task: replace(s, mode=Mode(value)) for task, s in choices.setups.items()}
            return replace(choices, setups=setups)
        case "rule":
            methods = {task: Method(value) for task in choices.tasks if value in METHODS[task]}
            return replace(choices, methods={**choices.methods, **methods})
        case "shift":
            return replace(choices, shift=Shift(value))
        case _:
            return None
