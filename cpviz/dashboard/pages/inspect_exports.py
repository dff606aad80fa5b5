"""What can be kept of a view: a report, the calibration, its thresholds and the boxes."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import streamlit as st

from cpviz.api.export import export_calibration, json_text
from cpviz.api.outputs import PixelSets, boxes_to_export, output_of
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.dashboard.state import datasets
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.staging import Staged
from cpviz.dashboard.widgets.bookmarks import notebook_of
from cpviz.dashboard.widgets.messages import caption
from cpviz.data.formats.box_export import FrameBoxes, coco_json, kitti_text
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.calibration_file import save_calibration
from cpviz.evaluation.inspection import Inspection
from cpviz.render.export.report import build_report
from cpviz.render.layers import ViewState

_download = partial(st.download_button, on_click="ignore", width="stretch")


def export_menu(choices: Choices, staged: Staged, state: ViewState) -> None:
    inspections = [each for each in staged.scene.parts if isinstance(each, Inspection)]
    waiting = None if inspections else "There is something to export once it is calibrated."
    with st.popover(
        "Export",
        icon=":material/download:",
        disabled=not inspections,
        help=waiting,
        type="tertiary",
    ):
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
    calibrations = staged.calibrations.values()
    scored = all(each.run.job.finished and not each.is_stale() for each in calibrations if each.run)
    evaluations = [each for each in staged.scene.evaluations if each.has_results]
    notebook = notebook_of(choices)
    _download(
        "Report, as one HTML file",
        lambda: build_report(evaluations, notebook.notes(), state),
        "cpviz-report.html",
        type="primary",
        disabled=not (scored and evaluations),
        help="The viewer, the charts and your bookmarks. It works offline.",
    )
    if not scored:
        caption("The report is ready once all frames are scored.")
    elif not evaluations:
        caption("A report needs data that is calibrated and tested on its own labels.")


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
