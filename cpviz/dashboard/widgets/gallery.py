"""A grid of pictures that are drawn in the background, each leading to its frame."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from html import escape

import streamlit as st

from cpviz.analysis.notes import Note
from cpviz.core.choices import Task
from cpviz.core.errors import FrameError
from cpviz.core.pipelining import surviving
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.shell import link
from cpviz.dashboard.state import address
from cpviz.dashboard.state.background import PATIENCE_SECONDS, start, watch
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.bookmarks import note_button, noted_address, shot_address
from cpviz.dashboard.widgets.messages import caption, notice
from cpviz.dashboard.widgets.panels import number_in_address
from cpviz.data.dataset import Image
from cpviz.render.overlays import to_jpeg
from cpviz.scoring.scorer import Shot

_ROWS = 3


@dataclass(frozen=True)
class Card:
    shot: Shot
    title: str
    detail: str = ""
    xyxy: tuple[float, ...] = ()
    """The object to show, instead of the whole frame."""
    note: Note | None = None
    """Makes the card lead to this note, and to the view that it was made in."""


def show_gallery(
    choices: Choices,
    task: Task,
    cards: Sequence[Card],
    draw: Callable[[Card], Image],
    style: Hashable,
    columns: int = 3,
) -> None:
    """`style` holds all that `draw` depends on. It runs in the background, so may use the model."""
    per_page = columns * _ROWS
    pages = -(-len(cards) // per_page)
    page = number_in_address("page", 1, pages)
    shown = cards[(page - 1) * per_page : page * per_page]

    def work(job: Job[list[bytes | FrameError]]) -> None:
        job.value = []
        for done, card in enumerate(shown):
            job.progress("Drawing", done, len(shown))
            job.value.append(surviving(lambda each: to_jpeg(draw(each)), card))

    contents = tuple((card.shot.entry.name, card.shot.weather, card.xyxy) for card in shown)
    run = start("gallery", "Pictures", ("gallery", choices.dataset, style, contents), work)
    run.job.wait(PATIENCE_SECONDS)

    def grid() -> None:
        pictures = list(run.job.value or ())
        for index, card in enumerate(shown):
            if index % columns == 0:
                cells = st.columns(columns)
            with cells[index % columns].container(gap="xxsmall"):
                _picture(card, pictures[index] if index < len(pictures) else None)
                _footer(choices, task, card)

    watch([run], grid, seconds=1)
    if pages > 1:
        key = f"page-{page}-of-{pages}"
        st.pagination(
            pages,
            default=page,
            key=key,
            max_visible_pages=7 if columns > 1 else 5,
            on_change=lambda: address.write(page=st.session_state[key]),
        )


def _picture(card: Card, picture: bytes | FrameError | None) -> None:
    if isinstance(picture, bytes):
        st.image(picture, width="stretch", alt=f"{card.shot.entry.name}: {card.title}")
    elif picture is None:
        shape = "cp-square" if card.xyxy else ""
        st.html(f'<div class="cp-empty cp-awaited {shape}"></div>')
    else:
        notice(str(picture), "error")
    st.html(f'<div class="cp-card-title">{escape(card.title)}</div>')


def _footer(choices: Choices, task: Task, card: Card) -> None:
    entry, weather = card.shot.entry, card.shot.weather
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        caption(" · ".join(filter(None, (entry.name, card.detail))))
        view = shot_address(card.shot) | {"task": task}
        if card.note:
            view = noted_address(card.note, card.shot)
        link("inspect", "Inspect :material/arrow_outward:", **view)
        if not card.xyxy:
            note_button(replace(choices, tasks=(task,), weather=weather), task, entry, card.note)
