"""Fitting the segmenter's head to the data's own classes, with one button."""

from pathlib import Path

from cpviz.analysis.fitting import fit_head_on, spread_over
from cpviz.core.choices import Task
from cpviz.dashboard.server.hosting import Hosting
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.server.visitor import current_visitor
from cpviz.dashboard.shell import go_to
from cpviz.dashboard.state.background import start, watch
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.messages import caption
from cpviz.dashboard.widgets.panels import OnClick
from cpviz.models.training.head import save_head
from cpviz.scoring.labelling import Labelling
from cpviz.scoring.store import cache_key

_TASK = Task.SEGMENTATION


def offer_fitting(choices: Choices) -> None:
    """Not on a shared server, where it would take the processor from everyone for minutes."""
    dataset = choices.dataset
    if Hosting.current().shared or not (labelled := dataset.labelled(_TASK)):
        return
    if not Labelling.of(choices.source(_TASK).identity, dataset).unmatched:
        return
    frames, fitting = spread_over(dataset, labelled), OnClick("head", dataset)
    caption(
        f"The segmenter lacks some of these classes. A head for them takes a few minutes to fit on "
        f"{len(frames)} of the frames. The others then calibrate and test."
    )
    if not fitting.made:
        fitting.button("Fit a head to these classes", icon=":material/model_training:")
        return
    name = cache_key(dataset.stamp, dataset.mask_classes)[:12]
    path = current_visitor().folder / "heads" / f"head-{name}.safetensors"

    def work(job: Job[Path]) -> None:
        # Calibrations that were made with an earlier fit must keep working.
        if not path.exists():
            save_head(fit_head_on(frames, 0, job.progress), path)

    run = start("head", "Head", ("head", path), work, lasting=True)
    if run.job.finished:
        fitting.forget()
        go_to("inspect", segmenter=path, segmenter_prompts=None, task=_TASK)
    watch([run])
