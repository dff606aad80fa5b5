"""The Compare page: two models or modes, on the same frames, objects and splits."""

from dataclasses import replace

import pandas as pd
import streamlit as st

from cpviz.analysis.comparison import LEAST_CHANGE, Comparison, Outcome, comparison_at
from cpviz.analysis.mistakes import CORNERS
from cpviz.analysis.sides import Side, evaluate_together
from cpviz.core.choices import Task
from cpviz.dashboard.pages.comparing import choose_contender
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.shell import link, one_task
from cpviz.dashboard.state.background import PATIENCE_SECONDS, start, watch
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.subject import subject_lines
from cpviz.dashboard.widgets.gallery import Card, show_gallery
from cpviz.dashboard.widgets.messages import caption, empty_state, notice
from cpviz.dashboard.widgets.panels import (
    choose_view,
    csv_button,
    current_theme,
    heading,
    needs_labels,
    say_ignored,
    show_chart,
    title_row,
)
from cpviz.data.dataset import Image
from cpviz.render.charts.comparison import differences_chart
from cpviz.render.charts.risk import risk_coverage_chart
from cpviz.render.crops import crop_object
from cpviz.render.disputes import mark_change
from cpviz.scoring.scorer import Shot

_VIEWS = {"figures": "Figures", "missed": "Newly missed", "found": "Newly found"}
_TONES = {Outcome.BETTER: "good", Outcome.WORSE: "warning"}
_PICTURE_WIDTH = 560


def show_compare(choices: Choices) -> None:
    with title_row("Which is better?"):
        picker = st.container(width="content")
        view = choose_view(_VIEWS, "The differences, or what only one of the two covers.")
        task = one_task(choices)
    with picker:
        contender = choose_contender(choices, task)
    if needs_labels(choices, task):
        return
    if contender is None:
        empty_state(
            "Choose a second model or mode",
            "It is judged against the sidebar's model on the same frames, objects and splits.",
        )
        return
    first = choices.experiment(task)
    experiments = first, replace(first, source=contender.source(task))

    def work(job: Job[list[Side]]) -> None:
        job.value = evaluate_together(experiments, job.progress)

    run = start("compare", "Comparing", ("compare", experiments), work)
    run.job.wait(PATIENCE_SECONDS)
    watch([run])
    if not (sides := run.job.value):
        empty_state("No verdict yet", "It comes once both have scored every frame.")
        return
    comparison = comparison_at(sides[0], sides[1], choices.alpha)
    show_verdict(comparison)
    if view == "figures":
        _figures(comparison)
    else:
        _changes(choices, task, comparison, view)
    result = comparison.results[0]
    frames = (
        f"Both are calibrated on {result.n_calibration} frames and tested on {result.n_test} "
        f"others at α = {choices.alpha:g}. Splits: {result.splits}."
    )
    caption(" ".join([frames, *comparison.notes()]))
    say_ignored(choices, task)


def show_verdict(comparison: Comparison, more: str = "") -> None:
    notice(f"{comparison.verdict()} {more}".strip(), _TONES.get(comparison.outcome, "info"))


def _figures(comparison: Comparison) -> None:
    theme, (left, right) = current_theme(), st.columns(2, gap="medium")
    about = [*subject_lines(""), f"Compared with: {comparison.b.name}"]
    with left:
        heading("B − A", "A difference counts only if its 95% interval leaves out zero.")
        show_chart(differences_chart(comparison, theme), "Differences", about=about)
    with right:
        heading("Risk against coverage", "Lower is better. The dot is A at your α.")
        curves = {side.name: side.curve for side in (comparison.a, comparison.b)}
        chart = risk_coverage_chart(curves, comparison.results[0], theme)
        show_chart(chart, "Risk against coverage", about=about)
    st.dataframe(comparison.text_table(), hide_index=True, height="content", alt="Differences")
    with st.container(horizontal=True, vertical_alignment="center"):
        csv_button(comparison.table, "comparison")
        link("inspect", "Wipe between the two on Inspect :material/arrow_forward:")


def _changes(choices: Choices, task: Task, comparison: Comparison, view: str) -> None:
    missed, boxes = view == "missed", task is Task.DETECTION
    rows = comparison.newly_missed if missed else comparison.newly_found
    has, lacks = (comparison.a, comparison.b) if missed else (comparison.b, comparison.a)
    what = "Objects" if boxes else f"Regions with {LEAST_CHANGE:.0%} or more of their pixels"
    with st.container(horizontal=True, vertical_alignment="center"):
        caption(
            f"{what} that {has.name} covers and {lacks.name} does not: {len(rows)}, largest first. "
            "All frames are judged by the first split's thresholds."
        )
        csv_button(lambda: _exported(rows), _VIEWS[view])
    if rows.empty:
        empty_state("There are none", f"{lacks.name} covers what {has.name} does.")
        return
    entries = has.evaluation.sample.entries
    cards = [
        Card(
            Shot(entries[row["frame"]], choices.weather),
            row["class"],
            f"{row['size']:.0f} px" if boxes else f"{row['a']:.0%} → {row['b']:.0%} covered",
            tuple(row[corner] for corner in CORNERS) if boxes else (),
            compares=True,
        )
        for row in rows.to_dict("records")
    ]

    def draw(card: Card) -> Image:
        if boxes:
            return crop_object(card.shot.load().image, card.xyxy)
        return mark_change(has, lacks, card.shot, card.title, choices.alpha, _PICTURE_WIDTH)

    style = (has, lacks, choices.alpha, tuple(card.title for card in cards))
    show_gallery(choices, task, cards, draw, style, columns=6 if boxes else 3)


def _exported(rows: pd.DataFrame) -> pd.DataFrame:
    columns = [each for each in ("name", "class", *CORNERS, "a", "b") if each in rows]
    return rows[columns].rename(columns={"name": "frame", "a": "covered by A", "b": "covered by B"})
