"""The first paper's tables on the visitor's data, with our rule beside the paper's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd
import streamlit as st

from cpviz.analysis.presets import paper_experiments
from cpviz.analysis.sweep import table_rows
from cpviz.core.choices import DEFAULT_ALPHAS
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.state.background import start, watch
from cpviz.dashboard.widgets.messages import caption
from cpviz.dashboard.widgets.panels import OnClick, latest, show_wide_table
from cpviz.evaluation.experiment import Experiment
from cpviz.render.tables import LEGEND, paper_tables

_Tables = tuple[int, dict[str, pd.DataFrame]]
"""How many experiments they hold, and the tables by title."""


def show_paper_tables(shown: Experiment, after: Sequence[bool]) -> None:
    """They hold what is scored already, and are made anew when a job in `after` has finished."""
    experiments = _experiments(shown)
    request = OnClick("tables", experiments)
    asked = request.made

    def tables(job: Job[_Tables]) -> Iterator[_Tables]:
        rows = []
        found = table_rows(experiments, DEFAULT_ALPHAS, job.progress, cached_only=not asked)
        for count, more in enumerate(found, 1):
            rows += more
            yield count, paper_tables(rows)

    run = start("tables", "Tables", (request.key, asked or tuple(after)), latest(tables))

    def draw() -> None:
        for title, table in run.job.value[1].items() if run.job.value else ():
            st.markdown(f"**{title}**")
            show_wide_table(table, title)

    done = run.job.value[0] if run.job.value else 0
    with st.container(horizontal=True, vertical_alignment="center"):
        caption(
            "Liu and Mohanty's tables, with their rule and ours, for the modes scored so far. "
            + ("" if shown.weather else "Choose a weather to add the adverse rows. ")
            + LEGEND
        )
        if run.job.finished and done < len(experiments):
            request.button(
                "Score the missing rows",
                help="Score the frames in all four modes. That is slow without a GPU.",
            )
    watch([run], draw)


def _experiments(shown: Experiment) -> tuple[Experiment, ...]:
    sources = [shown.source.in_mode(mode) for mode in shown.source.modes]
    return tuple(
        each
        for weather in dict.fromkeys((None, shown.weather))
        for source in sources
        for each in paper_experiments(replace(shown, source=source, weather=weather))
    )
