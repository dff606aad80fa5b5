"""A grid of pictures that are drawn in the background, each leading to its frame."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import NamedTuple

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
from cpviz.dashboard.state.view_address import zoom_text
from cpviz.dashboard.widgets.bookmarks import note_button, noted_address, shot_address
from cpviz.dashboard.widgets.messages import caption, notice
from cpviz.dashboard.widgets.panels import number_in_address
from cpviz.data.dataset import Entry, Image
from cpviz.render.crops import Crop
from cpviz.render.overlays import to_jpeg
from cpviz.scoring.scorer import Shot


@dataclass(frozen=True)
class Card:
    shot: Shot
    title: str
    detail: str = ""
    xyxy: tuple[float, ...] = ()
    """The object to show, instead of the whole frame."""
    note: Note | None = None
    """Makes the card lead to this note, and to the view that it was made in."""
    item: int | None = None
    """Which of the frame's failures it shows, as `Mistakes` numbers them."""
    compares: bool = False
    """Leads to a wipe between the two that are compared. Other cards lead to one picture."""

    @property
    def is_close_up(self) -> bool:
        return bool(self.xyxy) or self.item is not None


class _Drawn(NamedTuple):
    jpeg: bytes
    xyxy: tuple[float, ...]


def show_gallery(
    choices: Choices,
    task: Task,
    cards: Sequence[Card],
    draw: Callable[[Card], Image | Crop],
    style: Hashable,
    columns: int = 3,
    slot: str = "gallery",
    below: Callable[[Card], object] = lambda card: None,
    rows: int = 3,
) -> None:
    """`style` holds all that `draw` depends on. It runs in the background, so may use the model.

    Several galleries on a page need a `slot` each, and no more than three rows.
    """
    per_page = columns * rows
    pages = -(-len(cards) // per_page)
    page = number_in_address("page", 1, pages)
    shown = cards[(page - 1) * per_page : page * per_page]

    def drawn(card: Card) -> _Drawn:
        picture, xyxy = found if isinstance(found := draw(card), Crop) else (found, card.xyxy)
        return _Drawn(to_jpeg(picture), xyxy)

    def work(job: Job[list[_Drawn | FrameError]]) -> None:
        job.value = []
        for done, card in enumerate(shown):
            job.progress("Drawing", done, len(shown))
            job.value.append(surviving(drawn, card))

    contents = tuple(
        (each.shot.entry.name, each.shot.weather, each.xyxy, each.item) for each in shown
    )
    run = start(slot, "Pictures", ("gallery", choices.dataset, style, contents), work)
    run.job.wait(PATIENCE_SECONDS)

    def grid() -> None:
        pictures = list(run.job.value or ())
        for index, card in enumerate(shown):
            if index % columns == 0:
                cells = st.columns(columns)
            with cells[index % columns].container(gap="xxsmall"):
                picture = pictures[index] if index < len(pictures) else None
                _picture(card, picture)
                _footer(
                    choices, task, card, picture.xyxy if isinstance(picture, _Drawn) else card.xyxy
                )
                below(card)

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


def like_link(entry: Entry, item: int | None = None, label: str = "More like this") -> None:
    """The Failures page then shows what is most like a frame, or one of its failures."""
    view = address.read("view") if item is not None else None
    link("failures", label, like=entry.name, item=item, view=view, page=None)


def _picture(card: Card, picture: _Drawn | FrameError | None) -> None:
    if isinstance(picture, _Drawn):
        st.image(picture.jpeg, width="stretch", alt=f"{card.shot.entry.name}: {card.title}")
    elif picture is None:
        shape = "cp-square" if card.is_close_up else ""
        st.html(f'<div class="cp-empty cp-awaited {shape}"></div>')
    else:
        notice(str(picture), "error")
    st.html(f'<div class="cp-card-title">{escape(card.title)}</div>')


def _footer(choices: Choices, task: Task, card: Card, xyxy: tuple[float, ...]) -> None:
    entry, weather = card.shot.entry, card.shot.weather
    caption(" · ".join(filter(None, (card.detail, entry.name))))
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        view = shot_address(card.shot) | {"task": task, "zoom": zoom_text(entry.name, xyxy)}
        if card.note:
            view = noted_address(card.note, card.shot)
        elif not card.compares:
            view["compare"] = None
        label = "Wipe between both" if card.compares else "Inspect"
        link("inspect", f"{label} :material/arrow_outward:", **view)
        if not card.note:
            like_link(entry, card.item)
        if not card.is_close_up:
            note_button(replace(choices, tasks=(task,), weather=weather), task, entry, card.note)
