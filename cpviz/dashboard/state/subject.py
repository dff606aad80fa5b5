"""What the page on screen is about, in the words that go under a saved chart's title."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import streamlit as st

from cpviz.core.choices import Mode, Task
from cpviz.core.links import short_name
from cpviz.dashboard import words
from cpviz.dashboard.state.choices import Choices


def set_subject(choices: Choices, without: Collection[str]) -> None:
    weather = None if "weather" in without else choices.weather
    st.session_state["subject"] = replace(choices, weather=weather)


def narrow_subject(task: Task) -> None:
    st.session_state["subject"] = replace(st.session_state["subject"], tasks=(task,))


def subject_lines(title: str) -> list[str]:
    """A title that names a task is about that one alone."""
    if (choices := st.session_state.get("subject")) is None:
        return []
    return describe(choices, [task for task in choices.tasks if task in title] or choices.tasks)


def describe(choices: Choices, tasks: Sequence[Task], settings: bool = True) -> list[str]:
    """Without `settings`, the sidebar's weather and α are left out."""
    data = [
        choices.dataset.name,
        f"at most {choices.limit:,} frames" if choices.limit else "",
        f"simulated {choices.weather.describe()}" if settings and choices.weather else "",
        f"α = {choices.alpha:g}" if settings else "",
    ]
    lines = [f"Data: {' · '.join(filter(None, data))}"]
    for task in tasks:
        parts = [short_name(choices.source(task).identity.model), task]
        parts += [words.MODES[choices.mode]] * (choices.mode is not Mode.VANILLA)
        lines.append(f"Model: {' · '.join(parts)}")
    return lines
