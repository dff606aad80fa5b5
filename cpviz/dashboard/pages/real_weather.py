"""Coverage in the real conditions that the data names, such as rain or dusk."""

import pandas as pd
import streamlit as st

from cpviz.analysis.conditions import condition_experiments, condition_rows
from cpviz.core.choices import Task
from cpviz.dashboard.state.background import start_evaluation, watch
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.messages import caption, show_promise
from cpviz.dashboard.widgets.panels import heading, show_table


def show_real_weather(choices: Choices, task: Task) -> None:
    if not (experiments := condition_experiments(choices.experiment(task))):
        return
    runs = [
        start_evaluation(f"real-{each.chosen_shift}", "Real weather", each) for each in experiments
    ]

    def draw() -> None:
        found = [run.job.value for run in runs]
        results = [each.at(choices.alpha) for each in found if each and each.has_results]
        if len(results) == len(runs):
            show_table(pd.DataFrame(condition_rows(*results)), "Real weather")
            show_promise(results[-1])
            caption(" ".join(results[-1].notes()))

    heading(
        "Real weather",
        "As the data names it. One calibration on all frames can fall short in the harder "
        "conditions; the shift method “Each real condition” aims at the target in every one.",
    )
    watch(runs, draw)
    st.divider()
