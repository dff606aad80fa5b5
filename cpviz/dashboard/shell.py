"""The frame around every page: navigation, the sidebar, the address and error messages.

A page's script is two lines over a module of this package:

    with page("weather", without=["weather"]) as choices:
        show_weather(choices)

- `choices.Choices` holds all that was chosen, and makes sources and experiments of it.
- `address.choice`, `.switch` and `.control` keep a page's own controls in the link.
- `background.start_evaluation` and `.start` run long work; `background.watch` shows it live.
- `calibrations.calibration_for` picks the calibration to draw a frame with.
- `messages` shows users' text safely. A CpvizError anywhere in the block becomes a message.
- `visitor.current_visitor().notes_folder` is where this visitor's notes belong.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import streamlit as st

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.core.storage import ASSETS
from cpviz.dashboard.server.hosting import Hosting
from cpviz.dashboard.server.internals import let_media_linger
from cpviz.dashboard.server.upload_gate import guard_uploads
from cpviz.dashboard.server.visitor import leave_cookie
from cpviz.dashboard.state import address, datasets
from cpviz.dashboard.state.background import stop_unasked
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.subject import narrow_subject, set_subject
from cpviz.dashboard.widgets.bookmarks import note_editor
from cpviz.dashboard.widgets.messages import notice, reporting, show_question
from cpviz.dashboard.widgets.sidebar import sidebar
from cpviz.data.class_file import ClassQuestion
from cpviz.data.scenes.datasets import OPENING_ALPHA, OPENING_SCENE

_STYLES = Path(__file__).with_name("styles")
# The browser would fetch a Material icon from Google.
_ICON = (ASSETS / "icon.svg").read_text(encoding="utf-8")
# Streamlit folds it only on a phone.
_FOLD_SIDEBAR_ON_A_TABLET = """<script>if (innerWidth < 1000)
    document.querySelector('[aria-controls=stSidebar][aria-expanded=true]')?.click()</script>"""
PAGES = {
    "inspect": "Inspect",
    "risk_coverage": "Risk–coverage",
    "weather": "Weather",
    "failures": "Failures",
    "requirements": "Requirements",
    "compare": "Compare",
    "sequence": "Sequence",
    "data": "Data",
    "tour": "Tour",
}
_STEPS = {
    "Start here": ("tour", "data"),
    "Look": ("inspect", "sequence"),
    "Measure": ("risk_coverage", "weather"),
    "Explain and decide": ("failures", "compare", "requirements"),
}
"""The tabs, in the order of the work."""


def script(name: str) -> str:
    return "app.py" if name == "inspect" else f"pages/{name}.py"


@contextmanager
def page(name: str, without: Collection[str] = ()) -> Iterator[Choices]:
    """Set up one of PAGES. `without` hides the controls "task", "weather", "mode" or "alpha"."""
    st.set_page_config(f"{PAGES[name]} · cpviz", _ICON, "wide", 290)
    guard_uploads(page_takes_files=name in ("data", "requirements"))
    let_media_linger()
    address.follow_browser(name)
    _open_on_the_demo()
    st.html(_STYLES / "shell.css")
    try:
        with st.sidebar:
            choices = sidebar(without)
    except CpvizError as error:
        notice(str(error), "error", "The server's list of models needs correcting.")
        st.stop()
    if choices.presenting:
        st.html(_STYLES / "presenting.css")
    set_subject(choices, without)
    _navigation(name)
    note_editor()
    refused = st.container(key="refused")
    with reporting():
        try:
            yield choices
        except ClassQuestion as question:
            show_question(question)
            link("data", "Answer on the Data page :material/arrow_forward:")
    with refused:
        address.report_refused()
    stop_unasked()


def link(name: str, label: str, **changes: object) -> None:
    """A link to another page, in this view with some `changes`. The label is Markdown."""
    st.page_link(script(name), label=label, query_params=address.changed(**changes))


def go_to(name: str, **changes: object) -> None:
    """Leave for another page, as in `go_to("inspect", frame=entry.name)`."""
    address.write(**changes)
    st.switch_page(script(name), query_params=address.whole())


def one_task(choices: Choices) -> Task:
    """For a page that shows a task at a time. Asks if both are chosen and have labels."""
    tasks = [task for task in choices.tasks if choices.dataset.labelled(task)] or choices.tasks
    narrow_subject(task := tasks[0] if len(tasks) == 1 else _ask_task(tasks))
    return task


def _ask_task(tasks: Sequence[Task]) -> Task:
    return address.choice(
        st.segmented_control,
        "Task shown",
        "shown",
        tasks,
        format_func=str.capitalize,
        required=True,
        label_visibility="collapsed",
        help="This page shows one task at a time.",
    )


def _open_on_the_demo() -> None:
    """Only from a bare address, as a link that leaves out α or the frame means the defaults."""
    if not st.session_state.get("arrived") and not address.whole():
        with suppress(CpvizError):
            if datasets.offered()[0] == datasets.SCENES:
                scenes = datasets.open_source(datasets.SCENES).entries
                address.write(frame=scenes[OPENING_SCENE].name, alpha=OPENING_ALPHA)


def _navigation(current: str) -> None:
    with st.container(key="navigation", horizontal=True, vertical_alignment="center", gap=None):
        st.html('<span class="cp-brand">cpviz</span>', width="content")
        for number, (step, names) in enumerate(_STEPS.items()):
            with st.container(key=f"step-{number}", horizontal=True, width="content", gap=None):
                st.html(f'<span class="cp-step">{step}</span>', width="content")
                for name in names:
                    here = name == current
                    with st.container(key="here", width="content") if here else nullcontext():
                        link(name, PAGES[name])
        st.space("stretch")
        address.switch("Present", "present", help="Large type, and nothing but the results.")
        if Hosting.current().shared:
            leave_cookie()
        if not st.session_state.get("arrived"):
            st.session_state["arrived"] = True
            st.html(_FOLD_SIDEBAR_ON_A_TABLET, width="content", unsafe_allow_javascript=True)
