"""The first paper's tables on the visitor's data, with our rule beside the paper's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd
import streamlit as st

from cpviz.core.choices import Method, Mode, Task
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.state.background import start, watch
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.messages import caption
from cpviz.dashboard.widgets.panels import Request, latest, show_table
from cpviz.evaluation.assessment import table_rows
from cpviz.evaluation.experiment import Experiment
from cpviz.render.tables import paper_tables

_ALPHAS = (0.2, 0.1, 0.05)
_PAPER_RULES = {Task.SEGMENTATION: Method.ENTROPY, Task.DETECTION: Method.BEST_MATCH}

_Tables = tuple[int, dict[str, pd.DataFrame]]
"""How many experiments they hold, and the tables by title."""


def show_paper_tables(choices: Choices, shown: Experiment, after: Sequence[bool]) -> None:
    """They hold what is scored already, and are made anew when a job in `after` has finished."""
    experiments = _experiments(choices, shown)
    request = Request("tables", (experiments, shown.setup.card()))
    asked = request.made

    def tables(job: Job[_Tables]) -> Iterator[_Tables]:
        rows = []
        found = table_rows(experiments, _ALPHAS, job.progress, cached_only=not asked)
        for count, more in enumerate(found, 1):
            rows += more
            yield count, paper_tables(rows)

    run = start("tables", "Tables", (request.key, asked or tuple(after)), latest(tables))

    def draw() -> None:
        for title, table in run.job.value[1].items() if run.job.value else ():
            st.markdown(f"**{title}**")
            show_table(table, title)

    done = run.job.value[0] if run.job.value else 0
    with st.container(horizontal=True, vertical_alignment="center"):
        caption(
            "Liu and Mohanty's tables, with their rule and ours, for the modes scored so far. "
            + ("" if choices.weather else "Choose a weather to add the adverse rows.")
        )
        if run.job.finished and done < len(experiments):
            request.button(
                "Score the missing rows",
                help="Score the frames in all four modes. That is slow without a GPU.",
            )
    watch([run], draw)


def _experiments(choices: Choices, shown: Experiment) -> tuple[Experiment, ...]:
    task = shown.setup.task
    theirs = _PAPER_RULES[task]
    return tuple(
        choices.experiment(
            task,
            data=shown.data,
            test_data=shown.test_data,
            splits=shown.splits,
            setup=replace(shown.setup, mode=mode),
            weather=weather,
            method=method,
        )
        for weather in dict.fromkeys((None, choices.weather))
        for mode in Mode
        for method in (theirs, Method.SETS if shown.method is theirs else shown.method)
    )
