"""Each setting works, or the page says why it does not."""

import os
import shutil
import threading
from pathlib import Path

import pytest

import cpviz
from cpviz.core.choices import Shift, Task
from cpviz.dashboard.state import background, calibrations
from cpviz.evaluation import running
from cpviz.evaluation.calibration_file import load_calibration
from cpviz.scoring.sources.model import ModelSource
from tests.dashboard.harness import (
    PATIENCE_SECONDS,
    button,
    open_page,
    rerun,
    running_jobs,
    settle,
    shown_text,
)

pytestmark = pytest.mark.usefixtures("listed", "drawn")

PIXELS = {"task": "segmentation", "limit": 10}


@pytest.fixture(scope="module")
def files(street, tiny_models, tmp_path_factory):
    """For the segmenter on 6 frames, and for the detector on 5, without tiles."""
    folder = tmp_path_factory.mktemp("files")
    for task, model, limit in zip(Task, tiny_models, (6, 5), strict=False):
        made = cpviz.calibrate(street, task, model=model, shift="none", limit=limit, tiled=False)
        made.save(folder / f"{task}.cpviz")
    return folder / "segmentation.cpviz", folder / "detection.cpviz"


def frames_behind(drawn):
    return [each.calibration.origin.frames for each in drawn["scene"].parts]


def test_a_file_keeps_its_own_shift_and_confidence_and_says_so(files, drawn):
    app = open_page(calibration=files[0], confidence=0.9, compare="shift:adaptive", **PIXELS)
    assert "The confidence is the file's own: none" in shown_text(app)
    assert "The shift method is the file's own, 'none'" in shown_text(app)
    assert drawn["other"].caption == drawn["scene"].caption == "Calibrated in clear weather"
    assert drawn["other"].parts[0].calibration.thresholds.shift is Shift.NONE


def test_an_unlabelled_folder_cannot_calibrate(street, tmp_path):
    photos = shutil.copytree(street / "image_2", tmp_path / "photos")
    text = shown_text(settle(open_page(calibration=photos, **PIXELS)))
    assert "photos has no labels for segmentation, so it cannot calibrate" in text
    assert "Calibrated on 5 frames of street" in text


def test_a_comparison_that_does_not_apply_is_neither_offered_nor_drawn(drawn):
    app = open_page(compare="rule:margins", **PIXELS)
    assert "compare = rule:margins" in shown_text(app, "warning") and drawn["other"] is None
    assert not any("argin" in each for each in app.selectbox(key="compare").options)


@pytest.mark.parametrize("name", ["weather", "tour", "risk_coverage"])
def test_pages_that_measure_say_that_they_leave_a_file_aside(name, files, gate, small_grid):
    app = open_page(name, calibration=files[0], **PIXELS)
    assert "calibrates on the data's own labels" in shown_text(app)


def test_a_file_made_without_tiles_runs_without_them(files, drawn):
    app = open_page(calibration=files[1], task="detection")
    assert "Calibrated from a file, on 5 frames" in shown_text(app)
    assert not drawn["first"].scorer.identity.tiled and "not used" not in shown_text(app)


def test_each_task_has_its_own_file(files, drawn):
    settle(open_page(segmenter_calibration=files[0], detector_calibration=files[1]))
    assert frames_behind(drawn) == [6, 5]


def test_a_second_upload_leaves_the_first_loaded(files, drawn):
    link = {}
    for file in files:
        app = open_page("data", **link)
        app.file_uploader(key="calibration-0").upload(file.name, file.read_bytes())
        link = rerun(button(rerun(app), "Use the calibration").click()).query_params
    settle(open_page(**link))
    assert frames_behind(drawn) == [6, 5]


def test_a_link_with_one_file_serves_that_files_task(files, drawn):
    settle(open_page(calibration=files[0]))
    assert frames_behind(drawn) == [6, 22]


def test_a_file_for_the_other_task_is_named(files):
    app = settle(open_page(calibration=files[1], **PIXELS))
    assert "The file is for detection" in shown_text(app)


def test_a_version_1_file(monkeypatch, drawn):
    path = Path(__file__).parents[1] / "stored/v1/calibration.cpviz"
    # It is for the real detector, which the tiny one of its family stands in for.
    monkeypatch.setattr(ModelSource, "has_revision", lambda *_: True)
    app = open_page(calibration=path, task="detection", box_rule="margins", alpha=0.2)
    assert "Calibrated from a file, on 101 frames" in shown_text(app)
    shown, saved = drawn["first"], load_calibration(path).using("margins")
    assert shown.calibration.key == saved.key and shown.decide(0.2).outer_xyxy is not None
    assert shown.scorer.identity.recipe == saved.identity.recipe


def test_a_run_that_ends_while_the_page_looks_at_it_is_no_failure(gate, monkeypatch):
    settled = calibrations._settled

    def ends_meanwhile(run):
        seen = settled(run)
        gate.set()
        run.job.wait(PATIENCE_SECONDS)
        return seen

    monkeypatch.setattr(calibrations, "_settled", ends_meanwhile)
    app = open_page(**PIXELS)
    assert "Calibrating on street" in shown_text(app) and not shown_text(app, "error")
    assert "Calibrated on 5 frames" in shown_text(rerun(app))


def test_a_calibration_is_used_as_soon_as_it_has_its_frames(monkeypatch):
    """The first 40 frames hold 20 that calibrate."""
    reached, go_on = threading.Event(), threading.Event()

    def halting(experiment, progress):
        def report(stage, done, total):
            if (stage, done) == ("Scoring frames", 41):
                reached.set()
                go_on.wait(PATIENCE_SECONDS)

        return running.growing(experiment, report)

    monkeypatch.setattr(background, "growing", halting)
    monkeypatch.setattr(running, "_SECONDS_OF_A_CACHED_RUN", 0)
    monkeypatch.setattr(running.Pace, "due", False)
    try:
        app = open_page(task="segmentation")
        reached.wait(PATIENCE_SECONDS)
        assert "Calibrated on 20 frames" in shown_text(rerun(app)) and running_jobs()
    finally:
        go_on.set()


def test_running_out_of_memory_is_a_message(monkeypatch):
    def too_large(*_):
        raise MemoryError

    monkeypatch.setattr(background, "growing", too_large)
    assert "not enough memory" in shown_text(settle(open_page("risk_coverage", **PIXELS)), "error")
    monkeypatch.setattr("cpviz.dashboard.pages.inspect.stage", too_large)
    assert "not enough memory" in shown_text(open_page(**PIXELS), "error")


def test_the_generated_scenes_can_be_listed_as_data(street, monkeypatch):
    monkeypatch.setenv("CPVIZ_DATA", os.pathsep.join(["generated-drive", str(street)]))
    assert open_page("data").selectbox(key="data").value == "generated-drive"
