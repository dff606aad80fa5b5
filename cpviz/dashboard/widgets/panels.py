"""Headings, charts and tables, as the pages that analyse results show them."""

import re
import uuid
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from cpviz.core.choices import Task
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.shell import link
from cpviz.dashboard.state import address
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.subject import subject_lines
from cpviz.dashboard.widgets.messages import caption, empty_state
from cpviz.dashboard.widgets.scripts import run_script
from cpviz.render import palette
from cpviz.render.charts.style import literal, paper_colours
from cpviz.render.tables import to_csv

Value = TypeVar("Value")

_STYLE = Path(__file__).parents[1] / "styles" / "panels.css"
_UNUSED_TOOLS = ["select2d", "lasso2d", "autoScale2d", "zoomIn2d", "zoomOut2d", "toImage"]


def current_theme() -> palette.Theme:
    return palette.DARK if st.context.theme.type == "dark" else palette.LIGHT


def title_row(title: str) -> DeltaGenerator:
    """The page's title. Controls that are added to it go to its right."""
    st.html(_STYLE)
    row = st.container(horizontal=True, vertical_alignment="center")
    row.header(title, anchor=False)
    return row


def heading(title: str, explanation: str) -> None:
    st.html(f'<strong>{escape(title)}</strong><p class="cp-caption">{escape(explanation)}</p>')


def needs_labels(choices: Choices, task: Task) -> bool:
    """Says so, on a page that measures coverage, if the data has none."""
    if choices.dataset.labelled(task):
        return False
    empty_state(
        "This page needs labels",
        f"{choices.dataset.name} has none for {task}, so coverage cannot be measured. "
        "Inspect, Failures and Sequence work without.",
    )
    link("data", "Open labelled data")
    return True


def passing_choice(
    widget: Callable[..., Any], label: str, name: str, options: Sequence[Value], **settings: Any
) -> Value:
    """An `address.choice` whose options change with the data or the task, which is no error."""
    by_text = {str(option): option for option in options}

    def parse(text: str) -> Value:
        return by_text.get(text, options[0])

    return address.control(widget, label, name, options[0], parse, options=options, **settings)


def choose_view(titles: Mapping[str, str], help_text: str, resets: Sequence[str] = ()) -> str:
    """A page draws one of its views at a time, as each chart costs the browser tens of ms."""
    return passing_choice(
        st.segmented_control,
        "View",
        "view",
        list(titles),
        resets=["page", *resets],
        format_func=titles.get,
        required=True,
        label_visibility="collapsed",
        help=help_text,
    )


def number_in_address(name: str, default: int, count: int) -> int:
    """From 1 to `count`, which may have shrunk since the number was chosen."""
    return max(1, min(address.parsed(name, default, int), count))


def latest(values: Callable[[Job[Value]], Iterable[Value]]) -> Callable[[Job[Value]], None]:
    """Work for `background.start` that shows each of the values as it comes."""

    def work(job: Job[Value]) -> None:
        for value in values(job):
            job.value = value

    return work


@dataclass(frozen=True)
class OnClick:
    """Slow work that waits for a click. The click counts until the question changes."""

    name: str
    question: Hashable

    @property
    def made(self) -> bool:
        return st.session_state.get(f"asked-{self.name}") == self.question

    @property
    def key(self) -> Hashable:
        """For a job that reads only the cache until it is asked. Each session looks afresh."""
        look = self.made or st.session_state.setdefault("cache_look", uuid.uuid4().hex)
        return self.name, self.question, look

    def forget(self) -> None:
        st.session_state.pop(f"asked-{self.name}", None)

    def button(self, label: str, **settings: Any) -> None:
        asked = {f"asked-{self.name}": self.question}
        st.button(label, on_click=st.session_state.update, args=(asked,), **settings)


def show_chart(
    figure: go.Figure,
    name: str,
    on_click: Callable[[Mapping[str, Any]], object] | None = None,
    about: Sequence[str] = (),
) -> None:
    """`name` describes the chart to screen readers, and is its title when it is saved.

    Under that stand the lines `about` it, by default the page's data and model.
    """
    key, lines = _slug(name), [*map(literal, about or subject_lines(name))]
    saving = {"key": key, "title": literal(name), "lines": lines, **paper_colours()}
    run_script("chart_saving", f"saving-{key}", saving)
    if on_click:
        run_script("chart_clicks", key, {"key": key}, on_click)
    st.plotly_chart(
        figure,
        key=key,
        alt=name,
        config={"displaylogo": False, "modeBarButtonsToRemove": _UNUSED_TOOLS},
    )


def show_table(table: pd.DataFrame, name: str) -> None:
    decimals = st.column_config.NumberColumn(format="%.3f")
    columns = dict.fromkeys(table.select_dtypes("float").columns, decimals)
    st.dataframe(table, hide_index=True, column_config=columns, placeholder="–", alt=name)
    csv_button(lambda: table, name)


def show_wide_table(table: pd.DataFrame, name: str) -> None:
    """Its headings wrap, so that every column stays in view. It cannot be sorted."""
    cells = table.to_html(index=False, border=0, na_rep="–", float_format="{:.3f}".format)
    st.html(f'<div class="cp-table" role="region" aria-label="{escape(name)}">{cells}</div>')
    csv_button(lambda: table, name)


def csv_button(table: Callable[[], pd.DataFrame], name: str, label: str = "Save as CSV") -> None:
    """The table is made on a click. The byte-order mark lets Excel read α and accents."""
    st.download_button(
        label,
        lambda: to_csv(table()).encode("utf-8-sig"),
        f"{_slug(name)}.csv",
        "text/csv",
        key=f"csv-{_slug(name)}",
        help="Download these figures for a spreadsheet.",
        on_click="ignore",
        icon=":material/download:",
        type="tertiary",
    )


def _slug(name: str) -> str:
    return re.sub(r"\W+", "-", name.casefold()).strip("-")


def say_ignored(choices: Choices, task: Task, confidence: bool = False) -> None:
    """For a page that always calibrates on the data's own labels."""
    if choices.calibrate_on.get(task):
        caption(
            "This page calibrates on the data's own labels, not on what is chosen to calibrate."
        )
    if confidence and choices.confidence:
        caption("Some of this page's methods take no confidence, so none is used.")
