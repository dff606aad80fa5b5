"""Comparing and auditing in the dashboard, run in this process."""

import pytest

import cpviz
from cpviz.analysis.marks import Mark
from cpviz.dashboard.pages import audit, risk
from tests.dashboard.harness import button, charts, open_page, rerun, settle, shown_text
from tests.evaluation.test_audit import write_spoilt
from tests.evaluation.test_comparison import perfect
from tests.sources import made

pytestmark = pytest.mark.usefixtures("listed")
PIXELS = {"task": "segmentation", "limit": 10, "alpha": 0.3}


@pytest.fixture
def tables(monkeypatch):
    """What each "Save as CSV" would hold."""
    offered = {}
    for module in (risk, audit):
        monkeypatch.setattr(
            module, "csv_button", lambda make, name, *_: offered.update({name: make})
        )
    return offered


def links(app, label):
    found = (each.proto for each in app.get("page_link"))
    return [each.query_string for each in found if each.label.startswith(label)]


def test_two_results_files_get_a_verdict_a_gallery_and_a_wipe(tmp_path, drawn):
    data = made.write_yolo(tmp_path / "data")
    a = made.write_results(tmp_path / "a", perfect())
    b = made.write_results(tmp_path / "b", perfect(2), made.CLASSES[:2])
    view = {"data": data, "task": "detection", "detector": a, "alpha": 0.3, "splits": 20}
    assert "Choose a second model" in shown_text(open_page("compare", **view))
    view["compare"] = f"detection:{b}"
    app = settle(open_page("compare", **view))
    [found] = cpviz.compare(data, "detection", [a, b], alphas=0.3, splits=20)
    assert shown_text(app, "warning") == found.verdict()
    assert app.dataframe[0].value.equals(found.text_table())
    assert list(charts(app)) == ["Differences", "Risk against coverage"]
    app = settle(open_page("compare", **view, view="missed"))
    assert set(shown_text(app, "card-title").split()) == {"bus"}
    assert "compare=" in links(app, "Wipe between both")[0]
    assert "There are none" in shown_text(settle(open_page("compare", **view, view="found")))
    app = settle(open_page("inspect", **view))
    sides = (drawn[name].parts[0].scorer.labelling.classes for name in ("scene", "other"))
    assert list(sides) == [made.CLASSES, made.CLASSES[:2]]
    rerun(button(app, "End wipe").click())
    assert (drawn["other"], "compare" in app.query_params) == (None, False)


def test_modes_get_verdicts_and_are_all_saved(tables):
    app = settle(open_page("risk_coverage", **PIXELS, modes=True))
    verdicts = [line for line in shown_text(app, "notice").splitlines() if "AURC" in line]
    assert [line.split()[0] for line in verdicts] == ["MC", "Hybrid", "TTA"]
    assert tables["results"]()["mode"].nunique() == 4
    settle(open_page("risk_coverage", **PIXELS, modes=True, view="classes"))
    classes = tables["classes"]()
    assert classes[classes["class"] == "road"]["mode"].nunique() == 4


def test_a_mark_lasts_and_is_exported(tmp_path, tables):
    data, model = write_spoilt(tmp_path)
    view = {"data": data, "task": "detection", "detector": model, "view": "audit"}

    def first_mark(app):
        return next(each for each in app.segmented_control if each.label == "Whose error is it?")

    app = settle(open_page("failures", **view, suspects="swapped", compare="rule:margins"))
    assert ["compare=" in each for each in links(app, "Inspect :")] == [False]
    rerun(first_mark(app).set_value(Mark.LABEL))
    assert first_mark(settle(open_page("failures", **view, suspects="swapped"))).value == Mark.LABEL
    for name in ("marks", "suspects"):
        rows = tables[name]()[["frame", "kind", "mark"]].values.tolist()
        assert rows == [["000005", "swapped", "label error"]]
    app = settle(open_page("failures", **view, suspects="threshold"))
    assert "boxes, leaving" in shown_text(app)
