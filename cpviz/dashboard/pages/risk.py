"""The Risk–coverage page: what is promised against what is measured."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import streamlit as st

from cpviz.conformal.curves import RiskCurve
from cpviz.core.choices import Method, Mode, Shift, Task
from cpviz.dashboard import words
from cpviz.dashboard.pages.paper_tables import show_paper_tables
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.shell import one_task
from cpviz.dashboard.state import address, sources
from cpviz.dashboard.state.background import Run, start, watch
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.messages import caption, empty_state, show_promise
from cpviz.dashboard.widgets.panels import (
    PATIENCE_SECONDS,
    choose_view,
    csv_button,
    current_theme,
    heading,
    needs_labels,
    show_chart,
    title_row,
)
from cpviz.evaluation.assessment import Assessment, watch_study
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.findings import Findings
from cpviz.evaluation.results import Result
from cpviz.evaluation.verdicts import percent
from cpviz.render.charts import risk as charts
from cpviz.render.tables import results_table

_SPLITS = 200
_ALPHAS = (0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.02)
_VIEWS = {"curves": "Curves", "classes": "Classes", "splits": "Splits", "tables": "Paper's tables"}
_SHARE = "{:.1%}".format
_FIGURES = {
    "coverage": ("Coverage", _SHARE, "How often the truth is inside the output."),
    "kept": ("Kept", _SHARE, "The share that gets a single class. On the rest the model abstains."),
    "silent_errors": ("Silent errors", _SHARE, "The share that gets a single, wrong class."),
    "boxes_per_frame": ("Boxes a frame", "{:.1f}".format, "What the guarantee costs in boxes."),
    "precision": ("Precision", _SHARE, "The share of retained boxes that match an object."),
    "set_size": ("Set size", "{:.2f}".format, "Classes in an output, on average. 1 is best."),
}


def show_risk_coverage(choices: Choices) -> None:
    with title_row("Is the promise kept?"):
        compare = address.switch(
            "Compare the four modes",
            "modes",
            help="Draw a curve for each. The other modes take about ten times as long to score.",
        )
        view = choose_view(_VIEWS, "Ways to look at the same measurement.")
        task = one_task(choices)
    if needs_labels(choices, task):
        return
    experiment, alpha = _experiment(choices, task), choices.alpha
    key = ("assessment", experiment, experiment.setup.card())
    run = start("assessment", "Measuring", key, partial(_assess, experiment))
    run.job.wait(PATIENCE_SECONDS)
    modes = None
    if compare:
        modes = start("modes", "Other modes", ("modes", key), partial(_other_modes, experiment))

    def draw() -> None:
        if (assessment := run.job.value) is None:
            if run.running:
                empty_state("Scoring the first frames", "The charts appear soon, and then grow.")
            return
        _headline(assessment.at(alpha))
        match view:
            case "curves":
                _curves(assessment, alpha, modes.job.value or {} if modes else {})
            case "classes":
                _classes(assessment, alpha)
            case "splits":
                _splits(assessment.at(alpha))
        _footer(assessment, alpha)

    runs: list[Run] = [run, *filter(None, [modes])]
    watch(runs, draw, seconds=2)
    if sources.is_calibration_file(choices.calibrate_on):
        caption("This page calibrates on the data's own labels, not on the chosen file.")
    if view == "tables":
        show_paper_tables(choices, experiment, after=[each.job.finished for each in runs])


def _experiment(choices: Choices, task: Task) -> Experiment:
    other = choices.calibrate_on
    if other and not sources.is_calibration_file(other):
        data = sources.open_source(other, choices.difficulty)
        if data.labelled(task):
            return choices.experiment(task, data=data, test_data=choices.dataset)
    return choices.experiment(task, splits=_SPLITS)


def _assess(experiment: Experiment, job: Job[Assessment]) -> None:
    def report(findings: Findings) -> None:
        job.value = Assessment(findings, _ALPHAS)

    watch_study(experiment, job.progress, report)


def _other_modes(experiment: Experiment, job: Job[dict[Mode, RiskCurve]]) -> None:
    def report(mode: Mode, findings: Findings) -> None:
        job.value = {**(job.value or {}), mode: findings.curve}

    def progress(mode: Mode, stage: str, done: int, total: int) -> None:
        job.progress(f"{words.MODES[mode]} · {stage}", done, total)

    # A curve needs no calibration, so nothing but the test frames is scored.
    plain = replace(
        experiment,
        data=experiment.test_data or experiment.data,
        test_data=None,
        shift=Shift.NONE,
        calibration_weather=experiment.weather,
        splits=1,
    )
    for mode in (Mode.VANILLA, Mode.MC_DROPOUT, Mode.HYBRID, Mode.TTA):
        if mode is not experiment.setup.mode:
            other = replace(plain, setup=replace(experiment.setup, mode=mode))
            watch_study(other, partial(progress, mode), partial(report, mode))


def _curves(assessment: Assessment, alpha: float, others: Mapping[Mode, RiskCurve]) -> None:
    result, theme = assessment.at(alpha), current_theme()
    setup = result.experiment.setup
    left, right = st.columns(2, gap="medium")
    with left:
        more = "boxes finds more objects, but" if setup.task is Task.DETECTION else "pixels"
        heading(
            "Risk against coverage",
            f"Keeping more {more} lets in more errors. Lower is better; the dot is your α.",
        )
        curves = {setup.mode: assessment.findings.curve, **others}
        named = {words.MODES[mode]: curve for mode, curve in curves.items()}
        show_chart(charts.risk_coverage_chart(named, result, theme), "Risk against coverage")
    with right:
        heading(
            "Promised against measured",
            "On or above the dashed line, it is kept. Hollow points were never promised.",
        )
        chart = charts.promised_against_measured_chart(assessment.results, theme)
        show_chart(chart, "Promised against measured")


def _classes(assessment: Assessment, alpha: float) -> None:
    result, theme = assessment.at(alpha), current_theme()
    experiment, grouped = result.experiment, "coverage_dynamic" in result.figures
    left, *right = st.columns(1 + grouped, gap="medium")
    with left:
        pixels = experiment.setup.task is not Task.DETECTION
        remedy = pixels and experiment.method is not Method.CLASS_SETS
        heading(
            "Coverage of each class",
            "In one split. An average can hide a weak class"
            + (f": try the rule “{words.METHODS[Method.CLASS_SETS]}”." if remedy else "."),
        )
        by_class = assessment.findings.class_coverage(alpha)
        chart = charts.class_coverage_chart(by_class, alpha, result.fallback, theme)
        show_chart(chart, "Coverage of each class")
    if grouped:
        with right[0]:
            heading("Static and dynamic classes", "Dynamic ones are road users: people, vehicles.")
            show_chart(charts.group_coverage_chart(result, theme), "Static and dynamic classes")


def _splits(result: Result) -> None:
    if len(result.figures["coverage"].by_split if "coverage" in result.figures else ()) < 2:
        empty_state("There is no spread to show", "It takes random splits of one labelled dataset.")
        return
    heading(
        "The luck of the split",
        "Other calibration frames give other results. The promise is about their mean.",
    )
    show_chart(charts.split_spread_chart(result, current_theme()), "Spread over random splits")


def _footer(assessment: Assessment, alpha: float) -> None:
    result = assessment.at(alpha)
    rows = {each.alpha: each for each in (*assessment.results, result)}.values()
    splits = result.experiment.splits
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        caption(
            f"Calibrated on {result.n_calibration} frames and tested on {result.n_test} others"
            + (f", averaged over {splits} random splits" if splits > 1 else "")
            + f". Rule: {words.METHODS[result.experiment.method]}. "
            f"Shift method: {words.SHIFTS[result.experiment.chosen_shift]}. "
            + " ".join(result.notes())
        )
        csv_button(lambda: results_table([each.row() for each in rows]), "results")


def _headline(result: Result) -> None:
    with st.container(horizontal=True):
        st.metric("Target", percent(1 - result.alpha), help="1 − α. Set α in the sidebar.")
        for name, (label, spell, meaning) in _FIGURES.items():
            if figure := result.figures.get(name):
                interval = " to ".join(map(spell, figure.interval or ()))
                st.metric(
                    label,
                    spell(figure.value),
                    delta_description=interval or None,
                    help=f"{meaning} Below it is the 95% interval.",
                )
        st.metric(
            "AURC",
            f"{result.aurc:.3f}",
            help="The area under the risk–coverage curve. Lower is better.",
        )
    show_promise(result.promise)
