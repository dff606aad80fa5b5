"""The Risk–coverage page: what is promised against what is measured."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pandas as pd
import streamlit as st

from cpviz.analysis.comparison import Comparison, comparison_at
from cpviz.analysis.sides import Side, evaluate_together
from cpviz.conformal.metrics import METRICS, percent
from cpviz.core.choices import Mode, Task
from cpviz.dashboard import words
from cpviz.dashboard.pages.compare import show_verdict
from cpviz.dashboard.pages.paper_tables import show_paper_tables
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.shell import one_task
from cpviz.dashboard.state import address
from cpviz.dashboard.state.background import Run, start, start_evaluation, watch
from cpviz.dashboard.state.calibrations import selection_for
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.messages import caption, empty_state, show_promise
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
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.results import Result
from cpviz.render.charts import risk as charts
from cpviz.render.tables import results_table

_ALPHAS = (0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.02)
_VIEWS = {"curves": "Curves", "classes": "Classes", "splits": "Splits", "tables": "Paper's tables"}
_HEADLINE = (
    "coverage", "coverage_pooled", "coverage_people", "kept", "silent_errors", "boxes_per_frame",
    "false_boxes_per_frame", "precision", "set_size",
)  # fmt: skip


def show_risk_coverage(choices: Choices) -> None:
    with title_row("Is the promise kept?"):
        compare = address.switch(
            "Compare the four modes",
            "modes",
            help="A curve and a verdict for each. They take about ten times as long to score.",
        )
        view = choose_view(_VIEWS, "Ways to look at the same measurement.")
        task = one_task(choices)
    if needs_labels(choices, task):
        return
    selection, alpha = selection_for(choices, task), choices.alpha
    experiment = selection.experiment or choices.experiment(task)
    run = start_evaluation(f"calibration-{task}", "Measuring", experiment)
    modes = None
    if compare and len(experiment.source.modes) > 1:
        work = partial(_all_modes, experiment)
        modes = start("modes", "Other modes", ("modes", experiment), work)
    elif compare:
        caption("This model has one mode, so there is none to compare.")

    def draw() -> None:
        if (evaluation := run.job.value) is None or not evaluation.has_results:
            if run.running:
                empty_state("Scoring the first frames", "The charts appear soon, and then grow.")
            elif evaluation:
                empty_state("No frame is left to test on", " ".join(evaluation.omissions.notes()))
            return
        sides = modes.job.value or [] if modes else []
        evaluations = [side.evaluation for side in sides] or [evaluation]
        *results, result = evaluations[0].results([*_ALPHAS, alpha])
        _headline(result)
        match view:
            case "curves":
                _curves(evaluations, results, result)
                _mode_verdicts([comparison_at(sides[0], side, alpha) for side in sides[1:]])
            case "classes":
                _classes(result)
            case "splits":
                _splits(result)
        _footer(evaluations, result, view)

    runs: list[Run] = [run, *filter(None, [modes])]
    watch(runs, draw, seconds=2)
    if not experiment.test_data:
        say_ignored(choices, task)
    if view == "tables":
        show_paper_tables(experiment, after=[each.job.finished for each in runs])


def _all_modes(experiment: Experiment, job: Job[list[Side]]) -> None:
    """A mode joins only once it is whole, as figures of different frames show a false winner."""
    source, experiments = experiment.source, [experiment]
    for mode in (Mode.VANILLA, Mode.MC_DROPOUT, Mode.HYBRID, Mode.TTA):
        if mode is not source.identity.mode:
            experiments.append(replace(experiment, source=source.in_mode(mode)))
            names = [words.MODES[each.source.identity.mode] for each in experiments]
            job.value = evaluate_together(experiments, job.progress, names=names)


def _mode_verdicts(comparisons: Sequence[Comparison]) -> None:
    for each in comparisons:
        aurc = each.differences["aurc"]
        show_verdict(each, f"AURC {aurc}: {aurc.outcome}.")


def _curves(evaluations: Sequence[Evaluation], results: Sequence[Result], result: Result) -> None:
    model, theme = result.experiment.source.identity, current_theme()
    left, right = st.columns(2, gap="medium")
    with left:
        more = "boxes finds more objects, but" if model.task is Task.DETECTION else "pixels"
        heading(
            "Risk against coverage",
            f"Keeping more {more} lets in more errors. Lower is better; the dot is your α.",
        )
        named = {
            words.MODES[each.experiment.source.identity.mode]: each.curve for each in evaluations
        }
        show_chart(charts.risk_coverage_chart(named, result, theme), "Risk against coverage")
    with right:
        heading(
            "Promised against measured",
            "On or above the dashed line, it is kept. Hollow points were never promised.",
        )
        chart = charts.promised_against_measured_chart(results, theme)
        show_chart(chart, "Promised against measured")


def _classes(result: Result) -> None:
    theme, grouped = current_theme(), {"coverage_dynamic", "coverage_people"} & {*result.figures}
    left, *right = st.columns(1 + bool(grouped), gap="medium")
    with left:
        remedy = not result.experiment.rule.guards_classes
        heading(
            "Coverage of each class",
            "A mean over the frames that show it. An average can hide a weak class"
            + (f": try the rule “{words.METHODS['class-sets']}”." if remedy else "."),
        )
        show_chart(charts.class_coverage_chart(result, theme), "Coverage of each class")
    if grouped:
        with right[0]:
            heading("Groups of classes", "Dynamic ones are road users: people and vehicles.")
            show_chart(charts.group_coverage_chart(result, theme), "Groups of classes")


def _splits(result: Result) -> None:
    if len(result.figures["coverage"].by_split if "coverage" in result.figures else ()) < 2:
        empty_state("There is no spread to show", "It takes random splits of one labelled dataset.")
        return
    heading(
        "The luck of the split",
        "Other calibration frames give other results. The promise is about their mean.",
    )
    show_chart(charts.split_spread_chart(result, current_theme()), "Spread over random splits")


def _table(evaluations: Sequence[Evaluation], alpha: float, view: str) -> pd.DataFrame:
    """What the view shows, for every mode that is shown."""
    if view != "classes":
        alphas = list(dict.fromkeys((*_ALPHAS, alpha)))
        return results_table([each.row() for own in evaluations for each in own.results(alphas)])
    rows = [
        (model.model, str(model.mode), alpha, name, coverage, frames)
        for each in evaluations
        for model in [each.experiment.source.identity]
        for name, (coverage, frames) in each.at(alpha).by_class.items()
    ]
    return pd.DataFrame(rows, columns=["model", "mode", "alpha", "class", "coverage", "frames"])


def _footer(evaluations: Sequence[Evaluation], result: Result, view: str) -> None:
    experiment, splits = result.experiment, result.splits
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        caption(
            f"Calibrated on {result.n_calibration} frames and tested on {result.n_test} others"
            + (f", averaged over {splits} random splits" if splits > 1 else "")
            + f". Rule: {words.METHODS[result.experiment.method]}. "
            f"{words.shift_of(experiment.chosen_shift, experiment.calibration_weather)}. "
            + " ".join(result.notes())
        )
        table = partial(_table, evaluations, result.alpha, view)
        csv_button(table, "classes" if view == "classes" else "results")


def _headline(result: Result) -> None:
    with st.container(horizontal=True):
        st.metric("Target", percent(1 - result.alpha), help="1 − α. Set α in the sidebar.")
        for name in _HEADLINE:
            if figure := result.figures.get(name):
                metric = METRICS[name]
                interval = " to ".join(map(metric.text, figure.interval or ()))
                st.metric(
                    metric.label,
                    metric.text(figure.value),
                    delta_description=interval or None,
                    help=f"{metric.meaning} Below it is the 95% interval.",
                )
        st.metric(
            "AURC",
            f"{result.aurc:.3f}",
            help="The area under the risk–coverage curve. Lower is better.",
        )
    show_promise(result)
