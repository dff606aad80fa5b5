"""What can be kept of a view: a report, the calibration, its thresholds and the boxes."""

import tempfile
import uuid
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path

import streamlit as st

from cpviz.analysis.noted import Bookmark, Places
from cpviz.api.export import export_calibration, json_text
from cpviz.api.outputs import PixelSets, boxes_to_export, output_of
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.dashboard.server.hosting import Hosting
from cpviz.dashboard.server.jobs import JOBS, Job
from cpviz.dashboard.state import datasets, models
from cpviz.dashboard.state.background import start, watch
from cpviz.dashboard.state.calibrations import opened, setting_for
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.demo import is_prepared, prepared_evaluation
from cpviz.dashboard.state.staging import Staged
from cpviz.dashboard.widgets.bookmarks import notebook_of
from cpviz.dashboard.widgets.messages import caption
from cpviz.data.formats.box_export import FrameBoxes, coco_json, kitti_text
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.calibration_file import save_calibration
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.setting import Settled
from cpviz.render.export.report import Contents, Report
from cpviz.render.layers import ViewState

_download = partial(st.download_button, on_click="ignore", width="stretch")


def export_menu(choices: Choices, staged: Staged, state: ViewState) -> None:
    inspections = [each for each in staged.scene.parts if isinstance(each, Inspection)]
    waiting = None if inspections else "There is something to export once it is calibrated."
    menu = st.popover(
        "Export",
        key="export",
        on_change="rerun",
        icon=":material/download:",
        disabled=not inspections,
        help=waiting,
        type="tertiary",
    )
    # The bookmarks' settings are opened for the report, which would slow every run of the page.
    if not (menu.open and inspections):
        return
    with menu:
        _report_download(choices, staged, state)
        for each in inspections:
            task = each.scorer.task
            _download(
                f"Calibration for {task}",
                partial(_calibration_file, replace(each.calibration, alpha=state.alpha)),
                f"{task}{datasets.CALIBRATION_SUFFIX}",
                help="With it, `cpviz predict` writes masks and boxes for a whole folder.",
            )
            _thresholds_download(each.calibration, state.alpha)
            if task is Task.DETECTION:
                _box_downloads(each, state.alpha)


def _report_download(choices: Choices, staged: Staged, state: ViewState) -> None:
    applied = staged.calibrations
    runs = [each for each in applied.values() if each.run]
    opening = [
        Settled(setting_for(choices, task), own.scorer, own.calibration, own.origin, own.evaluation)
        for task, own in applied.items()
        if own.calibration
    ]
    ready = all(each.run and each.run.job.finished and not each.is_stale() for each in runs)
    # The report is made outside the session, which alone knows what its visitor may open.
    places = Places(partial(datasets.open_source, choices.data), _offered_model, opened)
    usual, notes = [each.setting for each in opening], [*notebook_of(choices).notes()]
    bookmarks = [Bookmark.of(*each, usual, places) for each in notes]
    scenes = datasets.open_source(datasets.SCENES)
    contents = Contents(opening, scenes, state, bookmarks, finished=_finished)

    def work(job: Job[str]) -> None:
        job.value = Report(contents, progress=job.progress).page

    question = [*map(choices.setting, applied)], choices.calibrate_on, state, notes
    if st.button(
        "Make a report",
        disabled=not ready,
        width="stretch",
        help="The verdict, the viewer, the charts and your bookmarks, with the Tour, weathers and "
        "modes that are scored. It works offline.",
    ):
        # Each click makes a new one, as more may have been scored since.
        st.session_state["report"] = question, uuid.uuid4()
    asked, key = st.session_state.get("report", (None, None))
    if not ready:
        caption("A report can be made once all frames are scored.")
    elif asked == question:
        watch([run := start("report", "Report", key, work, lasting=True)], seconds=0.5)
        if not run.was_running and (page := run.job.value):
            _download("Report, as one HTML file", lambda: page, "cpviz-report.html", type="primary")


def _finished(key: Hashable) -> object:
    prepared = isinstance(key, Experiment) and is_prepared(key)
    return prepared_evaluation(key) if prepared else JOBS.result(key)


def _offered_model(task: Task, name: str) -> str | models.Uploaded:
    hosting = Hosting.current()
    if hosting.shared and name not in models.offered(hosting, task):
        raise CpvizError("This server does not offer that model.")
    return models.located(name)


def _thresholds_download(calibration: Calibration, alpha: float) -> None:
    refusal = ""
    try:
        calibration.fixed()
    except CpvizError as error:
        refusal = str(error)
    _download(
        f"Thresholds for {calibration.task}, as JSON",
        lambda: json_text(export_calibration(calibration, alpha)),
        f"{calibration.task}-thresholds.json",
        disabled=bool(refusal),
        help=refusal or "At this α, with the promise and test vectors, for use without cpviz.",
    )


def _calibration_file(calibration: Calibration) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        save_calibration(calibration, path := Path(folder, "calibration"))
        return path.read_bytes()


def _retained_boxes(inspection: Inspection, alpha: float) -> FrameBoxes:
    found = output_of(inspection, alpha)
    assert not isinstance(found, PixelSets)
    return boxes_to_export(inspection, found)


def _box_downloads(inspection: Inspection, alpha: float) -> None:
    name, classes = Path(inspection.shot.entry.name).name, inspection.scorer.identity.classes
    about = "This frame's boxes at this α, in its file's pixels: a row for each class of each."
    _download(
        "Boxes as KITTI",
        lambda: kitti_text(_retained_boxes(inspection, alpha)),
        f"{name}.txt",
        help=about,
    )
    _download(
        "Boxes as COCO",
        lambda: coco_json([_retained_boxes(inspection, alpha)], classes),
        f"{name}.json",
        help=about,
    )
