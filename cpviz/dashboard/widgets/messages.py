"""Notices in which users' text stays text. Never pass such text to a Markdown element."""

from collections.abc import Iterator
from contextlib import contextmanager
from html import escape

import streamlit as st

from cpviz.core.errors import OUT_OF_MEMORY, CpvizError, is_out_of_memory
from cpviz.data.class_file import ClassQuestion
from cpviz.evaluation.results import Result
from cpviz.evaluation.verdicts import Promise


def notice(text: str, tone: str = "info", title: str = "") -> None:
    """The tone is "info", "good", "warning" or "error"."""
    role = "alert" if tone == "error" else "status"
    heading = f"<strong>{escape(title)}</strong> " if title else ""
    st.html(f'<div class="cp-notice cp-{tone}" role="{role}">{heading}{escape(text)}</div>')


def show_question(question: ClassQuestion) -> None:
    # The rest of its message is the remedy for the command line.
    notice(f"{str(question).partition('. Write ')[0]}.", "warning", "What do these labels mean?")


def caption(text: str) -> None:
    st.html(f'<p class="cp-caption">{escape(text)}</p>')


def heading(text: str) -> None:
    st.html(f'<h3 class="cp-heading">{escape(text)}</h3>')


def finding(title: str, text: str) -> None:
    st.html(f'<p class="cp-finding"><strong>{escape(title)}:</strong> {escape(text)}</p>')


def empty_state(title: str, text: str) -> None:
    """In place of results that are not there, or not yet."""
    st.html(f'<div class="cp-empty"><strong>{escape(title)}</strong><p>{escape(text)}</p></div>')


def show_promise(about: Promise | Result) -> None:
    """Pass the result where there is one: it knows whether the promise was kept."""
    if isinstance(about, Result):
        promise, tone, gap = about.promise, about.tone, about.gap()
    else:
        promise, tone, gap = about, about.standing.tone, ""
    st.html(
        f'<div class="cp-notice cp-{tone}" role="status"><details><summary>'
        f"<strong>{promise.standing}.</strong> {escape(promise.headline)} "
        f'<span class="cp-more">Details</span></summary> '
        f"<div>{escape(promise.details)}</div></details> {escape(gap)}</div>"
    )


@contextmanager
def reporting(title: str = "") -> Iterator[None]:
    """Turn a CpvizError into a message, and carry on after the block.

    A page and `background.watch` do this already. A fragment or a dialog of your own must.
    """
    try:
        yield
    except CpvizError as error:
        notice(str(error), "error", title)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        notice(OUT_OF_MEMORY, "error", title)
