"""The Failures page's groups of failures, and what is most like one frame or failure."""

from functools import partial

import pandas as pd
import streamlit as st

from cpviz.analysis.facets import in_words
from cpviz.analysis.kinds import Kind, group_failures, look_of, nearest_failures
from cpviz.core.choices import Task
from cpviz.dashboard.pages.failures_cards import CROPS_A_ROW, Page
from cpviz.dashboard.pages.failures_filter import narrow_to
from cpviz.dashboard.pages.failures_views import show_listed
from cpviz.dashboard.state import address
from cpviz.dashboard.widgets.gallery import Card
from cpviz.dashboard.widgets.messages import caption, empty_state, finding
from cpviz.dashboard.widgets.panels import csv_button, passing_choice
from cpviz.scoring.scorer import Shot


def kinds(page: Page) -> None:
    failures, name = page.chosen, "wrong regions"
    with st.container(horizontal=True, vertical_alignment="center"):
        if page.task is Task.DETECTION:
            name = passing_choice(
                st.segmented_control,
                "Failures to group",
                "group",
                ["missed objects", "false boxes"],
                resets=["kind", "page"],
                format_func=str.capitalize,
                required=True,
                label_visibility="collapsed",
                help="The two are grouped apart, as false boxes can outnumber misses by far.",
            )
        rows = failures.false_boxes if name == "false boxes" else failures.missed
        found = group_failures(rows, failures.facets(rows), failures.looks)
        caption(f"{len(rows):,} {name}, grouped by what they are and by {_look(page)}.")
        if found:
            csv_button(partial(_table, page, found), "kinds")
    if not found:
        return page.show_none(f"No {name}", "Try another filter or α, or add weather.")
    if 0 < (number := address.parsed("kind", 0, int)) <= len(found):
        kind = found[number - 1]
        _title(*_in_words(kind), "All kinds")
        return show_listed(page, kind.rows, "The most typical first.", name)
    for number, kind in enumerate(found, 1):
        _title(*_in_words(kind), f"Show all {len(kind.rows):,}", number)
        page.show_crops(kind.rows[:CROPS_A_ROW], slot=f"kind-{number}")
    return None


def similar(page: Page) -> None:
    """To the address's frame `like`, or to its failure `item`, among what the filter leaves."""
    name, item, failures = address.read("like"), address.parsed("item", None, int), page.whole
    entry = next((each for each in page.choices.dataset.entries if each.name == name), None)
    own = "false_boxes" if item is not None and item < 0 else "missed"
    _title("More like this", name, "Back")
    if entry is None:
        return empty_state("No such frame", f"{page.choices.dataset.name} has no frame {name}.")
    frames = [at for at, each in enumerate(failures.entries) if each.name == name]
    rows = pd.concat([getattr(page.chosen, own), getattr(failures, own)])
    this = rows[rows["frame"].isin(frames) & (rows["item"] == item)][:1]
    if this.empty:
        return _similar_frames(page, Shot(entry, page.choices.weather))
    rows = pd.concat([this, getattr(page.chosen, own)], ignore_index=True)
    rows = rows.drop_duplicates(["frame", "item"])
    rows = nearest_failures(rows, failures.facets(rows), failures.looks)
    about = f"This one, then the others, nearest first: by what they are and by {_look(page)}."
    return show_listed(page, rows, about, "similar failures")


def _similar_frames(page: Page, shot: Shot) -> None:
    failures = page.chosen
    likeness = failures.looks.like(look_of(page.scorer.record(shot))[0])
    if failures.filter:
        likeness = likeness[likeness.index.isin(failures.mistakes.amounts["frame"])]
    pairs = [(failures.entries[frame], value) for frame, value in likeness.items()]
    with st.container(horizontal=True, vertical_alignment="center"):
        caption(f"{len(pairs):,} frames, nearest first, by {_look(page)}.")
        rows = [(entry.name, value) for entry, value in pairs]
        csv_button(lambda: pd.DataFrame(rows, columns=["frame", "similarity"]), "similar frames")
    cards = [
        Card(
            Shot(entry, shot.weather),
            "This frame" if entry.name == shot.entry.name else f"Similarity {value:z.2f}",
        )
        for entry, value in pairs
    ]
    if cards:
        page.show_frames(cards)


def _title(title: str, text: str, button: str, kind: int | None = None) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        finding(title, text)
        st.button(
            button,
            key=f"to-kind-{kind}",
            on_click=partial(narrow_to, {}, kind=kind),
            size="small",
            help="See every failure of this kind." if kind else "Return to the whole view.",
        )


def _look(page: Page) -> str:
    if page.whole.looks.embedded:
        return "the model's embedding of the frame"
    return "the frame's colours, as these predictions hold no embedding"


def _in_words(kind: Kind) -> tuple[str, str]:
    traits = (
        f"mostly {in_words(kind.traits)}" if kind.traits else "mixed, in frames that look alike"
    )
    return f"{kind.share:.0%}", f"{traits} (in {kind.rows['frame'].nunique():,} frames)"


def _table(page: Page, found: list[Kind]) -> pd.DataFrame:
    numbered = enumerate(found, 1)
    return pd.concat(page.whole.listed(kind.rows).assign(kind=number) for number, kind in numbered)
