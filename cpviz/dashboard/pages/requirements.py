"""The Requirements page: state limits, and see whether the frames prove them."""

import streamlit as st

from cpviz.analysis.requirements.checking import CUTOFFS, Outcome, check_requirements
from cpviz.analysis.requirements.file import RequirementsFile
from cpviz.api.check import Check
from cpviz.api.export import json_text
from cpviz.conformal.learn_then_test import Verdict
from cpviz.core.choices import Task
from cpviz.dashboard.pages import requirements_form as form
from cpviz.dashboard.pages.failures_cards import CROPS_A_ROW, PICTURE_WIDTH, Cards
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.shell import one_task
from cpviz.dashboard.state.background import PATIENCE_SECONDS, Run, start, watch
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.subject import describe
from cpviz.dashboard.widgets.gallery import Card, show_gallery
from cpviz.dashboard.widgets.messages import caption, empty_state, notice
from cpviz.dashboard.widgets.panels import (
    current_theme,
    heading,
    needs_labels,
    passing_choice,
    say_ignored,
    show_chart,
    title_row,
)
from cpviz.data.dataset import Image
from cpviz.render.charts.requirements import tradeoff_chart
from cpviz.render.crops import crop_object, mark_uncovered
from cpviz.render.export.check_summaries import thresholds_line
from cpviz.scoring.scorer import Shot

_TONES = {Verdict.MET: "good", Verdict.UNDECIDED: "warning", Verdict.NOT_MET: "error"}


def show_requirements(choices: Choices) -> None:
    with title_row("Does it meet your requirements?"):
        buttons = st.container(horizontal=True, width="content")
        task = one_task(choices)
    if needs_labels(choices, task):
        return
    file = form.current_file(choices, task)
    with buttons:
        form.file_buttons(choices, file)
    run = _start_check(choices, file)
    check = run.job.value
    with st.container(gap="xsmall"):
        form.say_what_happened()
        watch([run], seconds=1)
        if check:
            _verdicts(check)
    left, right = st.columns([6, 5], gap="medium")
    with left:
        chosen = passing_choice(
            st.selectbox,
            "Requirement to edit and to look into",
            form.CHOSEN,
            range(len(file.require)),
            resets=["page"],
            format_func=lambda at: file.require[at].name,
            help="The form, the chart and the pictures show this one.",
        )
        form.show_form(choices, file, chosen)
    with right:
        if check:
            heading(
                "Misses against " + ("false boxes" if task is Task.DETECTION else "abstention"),
                "Each point of a line is a threshold. To be met, the dotted line must enter the "
                "allowed region. More frames bring it closer to the measured one.",
            )
            chart = tradeoff_chart(check.outcomes[chosen], current_theme())
            about = [*describe(choices, [file.task], settings=False), file.require[chosen].name]
            show_chart(chart, "Misses and cost", about=about)
        elif run.running:
            empty_state("Checking the frames", "A verdict needs all of them.")
    if check:
        _missed(choices, check, check.outcomes[chosen])
        caption(" ".join(check.notes))
    say_ignored(choices, task)


def _start_check(choices: Choices, file: RequirementsFile) -> Run[Check]:
    source = choices.source(file.task)
    question = (choices.dataset, source, file.require, file.confidence, choices.limit)

    def work(job: Job[Check]) -> None:
        job.value = Check(**vars(check_requirements(*question, job.progress)))

    run = start("requirements", "Requirements", ("requirements", question), work)
    run.job.wait(PATIENCE_SECONDS)
    return run


def _verdicts(check: Check) -> None:
    for each in check.outcomes:
        text = f"({each.requirement}) {each.measured} {each.reason}"
        notice(text, _TONES[each.verdict], f"{each.name}: {each.verdict}.")
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        caption(f"{check.headline} {thresholds_line(check)}")
        st.download_button(
            "Export the thresholds",
            lambda: json_text(check.export()),
            "thresholds.json",
            help="Those of the requirements that are met, as plain JSON with test vectors.",
            on_click="ignore",
            icon=":material/download:",
            type="tertiary",
            disabled=not check.levels,
        )


def _missed(choices: Choices, check: Check, outcome: Outcome) -> None:
    entries, weather = check.sample.entries, outcome.judged.counts.weather
    classes, boxes = check.labelling.classes, outcome.task is Task.DETECTION

    def make(some: slice) -> list[Card]:
        if not boxes:
            return [
                Card(Shot(entries[frame], weather), f"{pixels:,} pixels missed")
                for frame, pixels in outcome.missed_by_frame[some]
            ]
        return [
            Card(
                Shot(entries[each.frame], weather),
                f"{classes[each.class_id]}, {each.height_px:.0f} px"
                + f", {each.distance_m:.0f} m" * (each.distance_m >= 0),
                xyxy=each.xyxy,
            )
            for each in outcome.missed_objects[some]
        ]

    cards = Cards(len(outcome.missed_objects if boxes else outcome.missed_by_frame), make)
    if not cards:
        return caption("Nothing that this requirement counts is missed.")
    heading(
        f"{'Missed objects' if boxes else 'Frames with missed pixels'}: {len(cards):,}",
        "In red, the largest first. Inspect draws a frame at its own α, not at this threshold.",
    )

    scorer = check.sample.scorers[0]
    cutoffs = dict.fromkeys(outcome.levels, float(CUTOFFS[outcome.span[0]]))

    def draw(card: Card) -> Image:
        if boxes:
            return crop_object(card.shot.load().image, card.xyxy)
        return mark_uncovered(scorer.scored(card.shot), cutoffs, PICTURE_WIDTH)

    style = (scorer, *cutoffs.items())
    # Beside a form and a chart, the browser would spend half of its time on three rows.
    columns, rows = (CROPS_A_ROW, 1) if boxes else (3, 2)
    return show_gallery(choices, outcome.task, cards, draw, style, columns, rows=rows)
