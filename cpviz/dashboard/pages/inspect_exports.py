"""What can be kept of a view: a report, the calibration and the boxes."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import streamlit as st

from cpviz.api.predictor import PixelSets, Predictor, boxes_to_export
from cpviz.core.choices import Task
from cpviz.dashboard.state import sources
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.staging import Staged
from cpviz.dashboard.widgets.bookmarks import notebook_of
from cpviz.dashboard.widgets.messages import caption
from cpviz.data.formats.box_export import FrameBoxes, coco_json, kitti_text
from cpviz.evaluation.calibration import StoredCalibration
from cpviz.evaluation.inspection import Inspection
from cpviz.render.export.report import build_report
from cpviz.render.layers import ViewState

_download = partial(st.download_button, on_click="ignore", width="stretch")


def export_menu(choices: Choices, staged: Staged, state: ViewState) -> None:
    inspections = [each for each in staged.scene.readings if isinstance(each, Inspection)]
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
            task = each.stored.scope.task
            _download(
                f"Calibration for {task}",
                partial(_calibration_file, replace(each.stored, alpha=state.alpha)),
                f"{task}{sources.CALIBRATION_SUFFIX}",
                help="With it, `cpviz predict` writes masks and boxes for a whole folder.",
            )
            if task is Task.DETECTION:
                _box_downloads(each, state.alpha)


def _report_download(choices: Choices, staged: Staged, state: ViewState) -> None:
    calibrations = staged.calibrations.values()
    own = [each for each in calibrations if each.study and each.study.experiment.splits]
    scored = all(each.study and each.study.job.finished for each in own)
    findings = [each.findings for each in own if each.findings and each.findings.has_results]
    notebook = notebook_of(choices)
    _download(
        "Report, as one HTML file",
        lambda: build_report(findings, notebook.notes(), state),
        "cpviz-report.html",
        type="primary",
        disabled=not (scored and findings),
        help="The viewer, the charts and your bookmarks. It works offline.",
    )
    if not scored:
        caption("The report is ready once all frames are scored.")
    elif not findings:
        caption("A report needs data that is calibrated and tested on its own labels.")


def _calibration_file(stored: StoredCalibration) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        stored.save(path := Path(folder, "calibration"))
        return path.read_bytes()


def _retained_boxes(inspection: Inspection, alpha: float) -> FrameBoxes:
    found = Predictor(inspection.stored).output(inspection, alpha)
    assert not isinstance(found, PixelSets)
    return boxes_to_export(inspection, found)


def _box_downloads(inspection: Inspection, alpha: float) -> None:
    name, classes = Path(inspection.shot.entry.name).name, inspection.stored.scope.classes
    about = "The boxes that this frame retains at this α, in the pixels of its file."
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
