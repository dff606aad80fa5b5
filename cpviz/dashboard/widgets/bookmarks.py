"""Bookmarking a frame and writing a note on it."""

import streamlit as st

from cpviz.analysis.notes import MAX_NOTE_CHARACTERS, Notebook
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.dashboard.server.visitor import current_visitor
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.messages import notice
from cpviz.data.dataset import Entry


def notebook_of(choices: Choices) -> Notebook:
    return Notebook(current_visitor().notes_folder, choices.dataset)


def note_button(choices: Choices, task: Task, entry: Entry, weather: str = "") -> None:
    """A button that opens the frame's note. Saving it, even without words, is the bookmark.

    Give `weather` if the frame is shown in another than the chosen one.
    """
    notebook, key = notebook_of(choices), f"note-{choices.source}-{entry.name}"
    note, setup = notebook.get(entry), choices.setups[task]
    settings = {
        "task": task,
        "model": setup.model,
        "mode": setup.mode,
        "method": choices.methods[task],
        "alpha": f"{choices.alpha:g}",
    }
    # A new saved text gets a new widget, so a note that was changed in another tab shows.
    text_key = f"{key}-text-{hash(note and note.text)}"

    def change(keep: bool) -> None:
        try:
            if keep:
                shown_in = weather or str(choices.weather or "clear")
                notebook.save(entry, st.session_state[text_key], shown_in, settings)
            else:
                notebook.remove(entry)
        except CpvizError as error:
            st.session_state[f"{key}-error"] = str(error)
        else:
            st.session_state[key] = False
            # The whole page, since a list of bookmarks may lie outside this fragment.
            st.rerun()

    popover = st.popover(
        "Noted" if note else "Note",
        key=key,
        on_change="rerun",
        icon=":material/bookmark_added:" if note else ":material/bookmark_border:",
        type="tertiary",
        help="Bookmark this frame, with or without a note.",
    )
    if not popover.open:
        return
    with popover, st.form(f"{key}-form", border=False):
        st.text_area(
            "Note",
            note.text if note else "",
            key=text_key,
            max_chars=MAX_NOTE_CHARACTERS,
            width=320,
            help="Kept on disk with the weather and settings that you are using.",
        )
        if error := st.session_state.pop(f"{key}-error", None):
            notice(error, "error", "Not saved.")
        with st.container(horizontal=True):
            st.form_submit_button(
                "Save", "Keep the bookmark and its note.", change, (True,), type="primary"
            )
            if note:
                st.form_submit_button("Remove", "Delete bookmark and note.", change, (False,))
