"""The report as the dashboard exports it."""

import shutil

import pytest

import cpviz
from cpviz.core.choices import Task
from cpviz.dashboard.pages import inspect_exports
from cpviz.dashboard.server.jobs import JOBS
from cpviz.evaluation.running import evaluate
from cpviz.render.layers import ALPHAS
from tests.dashboard.harness import button, open_note, open_page, rerun, settle, unfold
from tests.render.staged import MODEL_FOLDER, MODELS
from tests.render.written import Written

pytestmark = pytest.mark.usefixtures("listed")
BOXES = {"task": "detection", "detector": MODELS[Task.DETECTION], "difficulty": "all"}


@pytest.fixture
def exported(monkeypatch):
    """Opens the menu at an address, and reads its report."""
    offers = {}
    monkeypatch.setattr("cpviz.render.export.report.get_plotlyjs", lambda: "")
    monkeypatch.setattr("cpviz.render.export.report_findings._charts", lambda *_: {})
    monkeypatch.setattr(
        inspect_exports,
        "_download",
        lambda _, make, name, **more: offers.update({name: not more.get("disabled") and make}),
    )

    def evaluate_once(experiment, progress):
        assert not JOBS.result(experiment), "The page had it already."
        return evaluate(experiment, progress)

    monkeypatch.setattr("cpviz.render.export.report.evaluate", evaluate_once)

    def export(**address):
        offers.clear()
        app = unfold(settle(open_page(**address)), "export")
        assert "cpviz-report.html" not in offers
        button(app, "Make a report").click()
        settle(unfold(app, "export"))
        unfold(app, "export")
        return Written(offers["cpviz-report.html"]())

    return export


def test_a_bookmark_comes_out_as_it_was_on_screen(exported, drawn):
    noted = {"weather": "night", "severity": 2, "shift": "none", "alpha": 0.3, "limit": 10}
    app = settle(open_page(**BOXES, **noted, frame="000002_10", splits=1))
    seen, stop = drawn["first"], ALPHAS.index(0.3)
    open_note(app).set_value("at night")
    rerun(button(app, "Save").click())

    report = exported(**BOXES | {"difficulty": "easy"}, limit=20, splits=1, alpha=0.5)
    boxes = report.figure("bookmark-1", "detection", "boxes_per_frame", stop)
    assert float(boxes) == seen.decide(0.3).retained.sum() < 40
    promise = report.frame("bookmark-1")["readouts"][0]["promises"][stop]
    assert promise["text"] == seen.promise(0.3).details and "night:2" in promise["text"]
    assert report.views["bookmark-1"]["state"]["alpha"] == 0.3


def test_photos_are_exported_with_a_calibration_file(exported, street, tiny_models, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    shutil.copy(street / "image_2/000040_10.png", photos)
    file, options = tmp_path / "street.cpviz", {"shift": "none", "limit": 10}
    cpviz.calibrate(street, "segmentation", model=tiny_models[0], **options).save(file)
    report = exported(data=photos, calibration=file, task="segmentation", alpha=0.3)
    assert "not checked" in report.verdict[0] and "Nothing was measured" in report.verdict[1]
    assert "from a file, on 10 frames" in report.views["clear/vanilla"]["about"]

    other = {"segmenter": MODELS[Task.SEGMENTATION], "limit": 10, "splits": 1}
    report = exported(calibration=file, task="segmentation", alpha=0.3, **other)
    assert "The file is not used" in report.views["clear/vanilla"]["about"]
    assert MODEL_FOLDER not in report.page and str(tiny_models[0].parent) not in report.page
