"""What can be kept of a view: a bookmark, boxes, the calibration and a report."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import streamlit as st

from cpviz.api.predictor import Predictor
from cpviz.core.choices import Task
from cpviz.data.box_export import FrameBoxes, coco_json, kitti_text
from cpviz.engine.calibration_file import StoredCalibration
from cpviz.engine.inspection import Inspection
from cpviz.engine.notes import MAX_NOTE_CHARACTERS, Notebook
from cpviz.render.layers import ViewState
from cpviz.render.report import build_report
from cpviz.ui import sources
from cpviz.ui.choices import Choices
from cpviz.ui.messages import caption
from cpviz.ui.staging import Staged
from cpviz.ui.visitor import current_visitor

_download = partial(st.download_button, on_click="ignore", width="stretch")


def bookmark_menu(choices: Choices) -> None:
    notebook, entry = _notebook(choices), choices.entry
    note = notebook.get(entry)
    icon = ":material/bookmark_added:" if note else ":material/bookmark_add:"
    with (
        st.popover("Bookmarked" if note else "Bookmark", icon=icon),
        st.form(f"note-{choices.source}-{entry.name}", border=False, width=340),
    ):
        text = st.text_area(
            "Note",
            note.text if note else "",
            max_chars=MAX_NOTE_CHARACTERS,
            help="Bookmarks are listed on the Failures page, and go into the report.",
        )
        with st.container(horizontal=True):
            if st.form_submit_button("Save", type="primary"):
                notebook.save(entry, text, str(choices.weather or "clear"), _settings(choices))
                st.rerun()
            if st.form_submit_button("Remove", disabled=note is None):
                notebook.remove(entry)
                st.rerun()


def export_menu(choices: Choices, staged: Staged, state: ViewState) -> None:
    inspections = [each for each in staged.scene.readings if isinstance(each, Inspection)]
    waiting = None if inspections else "There is something to export once it is calibrated."
    with st.popover(
        "Export", icon=":material/download:", disabled=not inspections, help=waiting, key="export"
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


def _notebook(choices: Choices) -> Notebook:
    return Notebook(current_visitor().notes_folder, choices.dataset)


def _report_download(choices: Choices, staged: Staged, state: ViewState) -> None:
    own = [each for each in staged.calibrations if each.study and each.study.experiment.splits]
    scored = all(each.study and each.study.job.finished for each in own)
    findings = [each.findings for each in own if each.findings and each.findings.has_results]
    notebook = _notebook(choices)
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


def _settings(choices: Choices) -> dict[str, str]:
    setups = [choices.setups[task] for task in choices.tasks]
    return {
        "task": ", ".join(choices.tasks),
        "model": ", ".join(setup.model for setup in setups),
        "mode": setups[0].mode,
        "method": ", ".join(choices.methods[task] for task in choices.tasks),
        "alpha": f"{choices.alpha:g}",
    }


def _calibration_file(stored: StoredCalibration) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        stored.save(path := Path(folder, "calibration"))
        return path.read_bytes()


def _retained_boxes(inspection: Inspection, alpha: float) -> FrameBoxes:
    found, frame = Predictor(inspection.stored).output(inspection, alpha), inspection.view.frame
    size_wh = frame.original_wh or (frame.image.shape[1], frame.image.shape[0])
    return FrameBoxes(
        frame.name, size_wh, found.xyxy, list(found.data["class_name"]), found.confidence
    )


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
