"""Scoring every weather and mode ahead of a demo, with an estimate first."""

from dataclasses import replace

from cpviz.analysis.preparing import Estimate, Preparation
from cpviz.core.choices import MODE_TITLES
from cpviz.dashboard.server.hosting import Hosting
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.state.background import start, watch
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.messages import caption, notice
from cpviz.dashboard.widgets.panels import OnClick, heading


def offer_preparing(choices: Choices) -> None:
    """Not on a shared server, where it would take the processor from everyone."""
    if Hosting.current().shared:
        return
    heading(
        "Prepare for a demo",
        f"Scores {' and '.join(choices.tasks)} in every weather ({MODE_TITLES[choices.mode]}), "
        "and in every mode in clear weather, so that those clicks wait for no model. “Frames to "
        "score” shortens it; the Tour needs about 100.",
    )
    experiments = tuple(map(replace(choices, weather=None, shift=None).experiment, choices.tasks))
    timing, scoring = OnClick("estimate", experiments), OnClick("prepare", experiments)
    if not timing.made:
        timing.button("Estimate the time", icon=":material/timer:")
        return

    def plan(job: Job[tuple[Preparation, Estimate]]) -> None:
        preparation = Preparation.of(experiments, progress=job.progress)
        job.value = preparation, preparation.estimate(job.progress)

    planning = start("estimate", "Estimate", ("estimate", experiments), plan)
    watch([planning])
    if planning.job.value is None:
        return
    preparation, estimate = planning.job.value

    def work(job: Job[list[str]]) -> None:
        job.value = preparation.run(job.progress)

    if not scoring.made:
        caption(str(estimate))
        if estimate.missing:
            scoring.button("Prepare", type="primary", icon=":material/play_arrow:")
        return
    run = start("prepare", "Preparing", ("prepare", experiments), work, lasting=True)
    watch([run])
    if run.job.value is None:
        caption("Keep this page open.")
    else:
        notice(" ".join([f"Prepared {len(preparation):,} pictures.", *run.job.value[:10]]))
