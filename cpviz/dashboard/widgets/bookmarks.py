"""Bookmarking a frame and writing a note on it.

The editor belongs to the shell and not to a frame's button, so it stays open, on the frame and
the view that it was opened in, whatever the page does meanwhile.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import streamlit as st

from cpviz.analysis.notes import MAX_NOTE_CHARACTERS, Note, Notebook
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.core.links import MODEL_NAMES, RULE_NAMES
from cpviz.dashboard.server.visitor import current_visitor
from cpviz.dashboard.state import address
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.messages import caption, finding, notice
from cpviz.dashboard.widgets.scripts import run_script
from cpviz.data.dataset import Entry
from cpviz.scoring.scorer import Shot

_EDITOR = "note_editor"


@dataclass
class _Editor:
    key: str
    notebook: Notebook
    frame: str
    weather: str
    note: Note | None
    """As it stood when the editor opened."""
    save: Callable[[str], Note]
    removed: Note | None = None
    closed: bool = False
    error: str = ""


def notebook_of(choices: Choices) -> Notebook:
    return Notebook(current_visitor().notes_folder, choices.dataset)


def shot_address(shot: Shot) -> dict[str, object]:
    """The changes to the address that show a frame in a weather."""
    kind, severity = shot.weather and shot.weather.kind, shot.weather and shot.weather.severity
    return {"frame": shot.entry.name, "weather": kind, "severity": severity and round(severity)}


def noted_address(note: Note, shot: Shot) -> dict[str, object]:
    """The changes that bring back a note's view. The data may have moved since, so it stays."""
    if note.address:
        kept = {name: address.read(name) for name in ("data", "present")}
        return {**dict.fromkeys(address.whole()), **note.address, **kept}
    view: dict[str, object] = {name: note.settings.get(name) for name in ("task", "mode", "alpha")}
    for task in MODEL_NAMES:
        if task == view["task"]:
            view[MODEL_NAMES[task]] = note.settings.get("model")
            view[RULE_NAMES[task]] = note.settings.get("method")
    return view | shot_address(shot)


def note_button(choices: Choices, task: Task, entry: Entry, note: Note | None = None) -> None:
    """Opens the frame's latest note, or the one given. Saving, even no words, is the bookmark."""
    notebook, weather = notebook_of(choices), str(choices.weather or "clear")
    key = f"note-{choices.data}-{entry.name}-{note.file if note else ''}"
    note = note or next(reversed(notebook.about(entry)), None)
    if note:
        save = partial(notebook.edit, note)
        editor = _Editor(note.file, notebook, entry.name, note.weather, note, save)
    else:
        settings, view = _settings(choices, task), _view(choices, entry)
        save = partial(notebook.save, entry, weather=weather, settings=settings, address=view)
        editor = _Editor(key, notebook, entry.name, weather, None, save)

    def begin() -> None:
        st.session_state[_EDITOR] = editor
        # The whole page, since the button may lie in a fragment.
        st.rerun()

    st.button(
        "Noted" if note else "Note",
        key=key,
        on_click=begin,
        icon=":material/bookmark_added:" if note else ":material/bookmark_border:",
        type="tertiary",
        help="Bookmark this frame, with or without a note.",
    )


def _settings(choices: Choices, task: Task) -> dict[str, str]:
    return {
        "task": task,
        "model": str(choices.models[task]),
        "mode": choices.mode,
        "method": choices.methods[task],
        "alpha": f"{choices.alpha:g}",
    }


def _view(choices: Choices, entry: Entry) -> dict[str, str]:
    """The address, with the defaults spelled out that another server or version may change."""
    view = {**address.understood(), "present": None, "data": choices.data}
    view |= {"task": "both" if choices.tasks[1:] else choices.tasks[0], "alpha": str(choices.alpha)}
    for task in choices.tasks:
        view |= {MODEL_NAMES[task]: choices.models[task], "mode": choices.mode}
        view[RULE_NAMES[task]] = choices.methods[task]
    shown = view | shot_address(Shot(entry, choices.weather))
    return {name: str(value) for name, value in shown.items() if value}


def note_editor() -> None:
    """Call at the same place on every page, ahead of anything that comes and goes."""
    editor: _Editor | None = st.session_state.get(_EDITOR)
    with st.container(key="note-editor"):
        if editor is None:
            return
        saved = editor.note.text if editor.note else ""
        run_script(
            "note_draft", "draft", {"key": editor.key, "saved": saved, "done": editor.closed}
        )
        if editor.closed:
            return
        if editor.removed:
            _offer_undo(editor, editor.removed)
        else:
            _form(editor, saved)
        if editor.error:
            notice(editor.error, "error", "Nothing was changed.")


def _form(editor: _Editor, saved: str) -> None:
    text_key = f"{editor.key}-text-{hash(saved)}"

    def remove(note: Note) -> None:
        editor.removed = editor.notebook.remove(note)

    with st.form(f"{editor.key}-form", border=False):
        finding("Note", f"{editor.frame}, {editor.weather}")
        st.text_area(
            "Note", saved, key=text_key, max_chars=MAX_NOTE_CHARACTERS, label_visibility="collapsed"
        )
        with st.container(horizontal=True):
            st.form_submit_button(
                "Save",
                "Keep the bookmark, with the view in which it was first made.",
                partial(_attempt, editor, lambda: editor.save(st.session_state[text_key])),
                type="primary",
            )
            st.form_submit_button("Discard", "Close, and save nothing.", partial(_attempt, editor))
            if editor.note:
                removal = partial(_attempt, editor, partial(remove, editor.note), close=False)
                st.form_submit_button("Remove", "Delete bookmark and note.", removal)


def _offer_undo(editor: _Editor, removed: Note) -> None:
    caption(f"The note on {editor.frame} was removed.")
    undo = partial(_attempt, editor, partial(editor.notebook.restore, removed))
    with st.container(horizontal=True):
        st.button("Undo", on_click=undo, type="primary", help="Bring it back as it was.")
        st.button("Close", on_click=partial(_attempt, editor), help="Leave it removed.")


def _attempt(
    editor: _Editor, change: Callable[[], object] = lambda: None, close: bool = True
) -> None:
    try:
        change()
    except CpvizError as error:
        editor.error = str(error)
    else:
        editor.error, editor.closed = "", close
