"""The Failures page's rankings, charts and close-ups."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from cpviz.analysis.facets import Facet, in_words
from cpviz.analysis.failures import LEAST_LOSS, Ranking
from cpviz.analysis.shortfalls import FEWEST_FRAMES
from cpviz.conformal.metrics import percent
from cpviz.core.choices import Task
from cpviz.dashboard.pages.failures_cards import Page
from cpviz.dashboard.pages.failures_filter import narrow_to
from cpviz.dashboard.widgets.gallery import Card
from cpviz.dashboard.widgets.messages import caption, empty_state, notice
from cpviz.dashboard.widgets.panels import (
    csv_button,
    current_theme,
    heading,
    passing_choice,
    show_chart,
)
from cpviz.render.charts.failures import confusion_chart, slices_chart
from cpviz.scoring.scorer import Shot

_LEGENDS = {
    Task.SEGMENTATION: "Red pixels are kept and wrong; on striped ones the model abstains.",
    Task.DETECTION: "Red boxes are missed objects.",
}
_RANKINGS = {
    Task.SEGMENTATION: {
        Ranking.SILENT: ("Silent errors", "{:.1%} of {}pixels kept and wrong"),
        Ranking.MISSED: ("Not covered", "{:.1%} of {}pixels not covered"),
        Ranking.ABSTAINED: ("Abstention", "{:.1%} of {}pixels abstained"),
        Ranking.DAMAGE: ("Weather damage", "{:.1%} of {}pixels lost to the weather"),
    },
    Task.DETECTION: {
        Ranking.MISSED: ("Missed objects", "{:.0f} missed"),
        Ranking.SILENT: ("False boxes", "{:.0f} false"),
        Ranking.ABSTAINED: ("Unsure boxes", "{:.0f} with several classes"),
        Ranking.DAMAGE: ("Weather damage", "{:.0f} lost to the weather"),
    },
}
_WIDEN = "Try another filter or α, or add weather."


def worst_frames(page: Page) -> None:
    words, failures = _RANKINGS[page.task], page.chosen
    own = failures.filter.get(Facet.CLASS)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        ranking = passing_choice(
            st.selectbox,
            "Rank by",
            "rank",
            [each for each in words if each in page.whole.rankings or each is Ranking.DAMAGE],
            resets=["page"],
            format_func=lambda each: words[each][0],
            width=200,
            help="Weather damage is what the model gets in clear weather and loses in the chosen "
            "one. Errors need labels.",
        )
        ranked, outlined = failures.ranked(ranking), bool(own) and page.task is Task.SEGMENTATION
        caption(_LEGENDS[page.task] + " The class is outlined." * outlined)
        rows = [(entry.name, value) for entry, value in ranked]
        csv_button(lambda: pd.DataFrame(rows, columns=["frame", str(ranking)]), "worst frames")
    if ranking not in page.whole.rankings:
        empty_state("Choose a weather", "Pick fog, rain, snow or night in the sidebar.")
    elif not ranked:
        page.show_none("Nothing found", f"No scored frame has this failure. {_WIDEN}")
    else:
        whose = f"{own} " if own else "these " * bool(failures.filter.keys() - {Facet.CONDITION})
        weather, spell = page.choices.weather, words[ranking][1].format
        cards = [Card(Shot(entry, weather), spell(value, whose)) for entry, value in ranked]
        page.show_frames(cards, boxes=ranking is not Ranking.MISSED)


def weak_spots(page: Page) -> None:
    _shortfalls(page)
    alpha, chosen = page.choices.alpha, page.chosen.filter
    counted = (
        "objects" if page.task is Task.DETECTION else "regions: a class in a frame, of any size"
    )
    caption(
        f"Click a bar to see what it missed. The target of {percent(1 - alpha)} (dashed) is an "
        f"average, so a slice may fall below it. Brackets count {counted}. Hatched bars come from "
        f"fewer than {FEWEST_FRAMES} frames: read little into them."
        + " Coverage counts every outcome."
        * (Facet.OUTCOME in chosen)
    )
    # A chart keeps its own other bars, so that they can be compared and chosen.
    tables = {
        by: page.whole.where(chosen, by, Facet.OUTCOME).slices(by)
        for by in page.whole.options
        if by is not Facet.OUTCOME
    }

    def choose(by: Facet, point: Mapping[str, Any]) -> None:
        narrow_to({by: point["customdata"][0], Facet.OUTCOME: ""}, view="missed")

    columns = st.columns(2, gap="medium")
    for by, rows in tables.items():
        if not rows.empty:
            others: dict[Facet, str] = {
                each: chosen[each] for each in tables if each in chosen and each is not by
            }
            with columns[by not in (Facet.CLASS, Facet.DISTANCE)]:
                st.markdown(f"**By {by}**")
                chart = slices_chart(rows, alpha, page.task, current_theme())
                show_chart(chart, f"Coverage by {by}", partial(choose, by), page.about(others))
    csv_button(lambda: pd.concat(tables.values()), "slices")


def _shortfalls(page: Page) -> None:
    alpha = page.choices.alpha
    search = page.whole.shortfalls(alpha)
    for number, each in enumerate(search.named):
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            notice(each.sentence(page.items_are), "warning")
            st.button(
                "Show",
                key=f"shortfall-{number}",
                on_click=partial(
                    narrow_to, {**dict.fromkeys(Facet, ""), **each.filter}, view="missed"
                ),
                help="Set the filter to this slice, and see what it missed.",
            )
    bar = (
        f"the {search.bar:.0%} that a frame's {page.items_are} get on average"
        if search.bar < 1 - alpha - 1e-9
        else "the target"
    )
    tried = f"{search.tried} slices and pairs of them were tried, whatever the filter"
    if search.named:
        caption(f"These fall short of {bar} by more than chance allows. {tried}.")
    elif search.tried:
        notice(f"{tried}. These frames cannot show that any falls short of {bar}.")
    else:
        notice(f"No slice is seen in {FEWEST_FRAMES} unrelated frames, so none can be judged.")


def confusions(page: Page) -> None:
    chosen, boxes = page.chosen.filter, page.task is Task.DETECTION
    others = page.whole.where(chosen, Facet.CLASS, Facet.OUTCOME)
    if (cells := others.confusion).empty:
        return empty_state("Nothing found", f"Nothing fits this filter. {_WIDEN}")
    fitting = page.chosen.confusion.sort_values(["right", "count"], ascending=[True, False])
    cell = None if fitting.empty else (fitting["class"].iloc[0], fitting["said"].iloc[0])

    def choose(point: Mapping[str, Any]) -> None:
        narrow_to({Facet.CLASS: point["customdata"][0], Facet.OUTCOME: point["customdata"][1]})

    left, right = st.columns([2, 1], gap="medium")
    with left:
        heading(
            "What is taken for what",
            "Objects of each class, by what became of them. Click a cell to see them."
            if boxes
            else "Each row splits a class's pixels by first choice, pooled over all frames, so "
            "large regions weigh more than under Weak spots. Click a cell to see its regions.",
        )
        chart = confusion_chart(others, cell, current_theme())
        show_chart(chart, "Confusion matrix", choose, page.about(others.filter))
        csv_button(lambda: cells, "confusion")
    with right:
        if cell is None:
            return empty_state("Nothing found", "Click a cell that has a figure.")
        page = page.where({**chosen, Facet.CLASS: cell[0], Facet.OUTCOME: cell[1]})
        notice(f"in {page.chosen.missed['frame'].nunique()} frames", title=" → ".join(cell))
        return page.show_crops(page.chosen.missed, columns=2)


def missed(page: Page) -> None:
    rows, chosen = page.chosen.missed, page.chosen.filter
    if Facet.OUTCOME in chosen:
        about = f"{page.items_are} fit “{in_words(chosen)}”, largest first."
    elif page.task is Task.DETECTION:
        about = "without a box of their class, largest first."
    else:
        about = (
            f"regions lose {LEAST_LOSS:.0%} or more of their pixels, largest loss first. Each "
            "picture shows the largest lost patch, in red."
        )
    name = "missed objects" if page.task is Task.DETECTION else "wrong regions"
    show_listed(page, rows, f"{len(rows):,} {about}", name)


def false_boxes(page: Page) -> None:
    rows = page.chosen.false_boxes
    show_listed(page, rows, f"{len(rows):,} boxes match no object, surest first.", "false boxes")


def show_listed(page: Page, rows: pd.DataFrame, about: str, name: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        caption(about)
        csv_button(lambda: page.whole.listed(rows), name)
    if rows.empty:
        page.show_none(f"No {name}", _WIDEN)
    else:
        page.show_crops(rows)
