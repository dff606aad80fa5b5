from dataclasses import replace

import pytest

import cpviz
from cpviz.conformal.metrics import Estimate
from cpviz.core.choices import Task
from tests.dashboard.harness import button, open_page, rerun, settle, shown_text
from tests.streets import tiny_model, write_streets


@pytest.mark.usefixtures("listed")
def test_each_step_tells_what_was_measured():
    app, told = open_page("tour"), []
    for _ in range(3):
        told.append(shown_text(settle(app), "finding"))
        rerun(button(app, "Next").click())
    told.append(shown_text(settle(app), "finding"))
    assert all(each.startswith("Measured on 22 test frames") for each in told)
    assert "wrong one" in told[0] and all("where 95% was asked for" in each for each in told[1:])
    assert "also in simulated fog" in shown_text(app) and button(app, "Next").disabled


@pytest.mark.usefixtures("listed")
def test_it_does_not_open_on_a_frame_that_fitted_the_model(tmp_path, monkeypatch):
    monkeypatch.setenv("CPVIZ_MODELS", tiny_model(Task.SEGMENTATION))
    app = open_page("tour", data=write_streets(tmp_path / "streets", 6, first=0))
    assert app.query_params["frame"] == "000001_10"


@pytest.mark.parametrize(
    ("coverage", "words"), [(0.96, "is met"), (0.94, "within the luck"), (0.9, "is missed")]
)
def test_the_verdict_follows_the_figures_and_not_the_story(coverage, words, street, tiny_models):
    [result] = cpviz.evaluate(street, "segmentation", model=tiny_models[0], alphas=0.05, splits=1)
    figures = {
        "set_size": Estimate(2, None, ()),
        "coverage": Estimate(coverage, (coverage - 0.02, coverage + 0.02), ()),
    }
    assert words in replace(result, figures=figures).verdict()


def test_nearly_full_sets_are_no_success(street, tiny_models):
    [result] = cpviz.evaluate(street, "segmentation", model=tiny_models[0], alphas=0.3, splits=1)
    figures = {"coverage": Estimate(1, None, ()), "set_size": Estimate(18.8, None, ())}
    assert "no success" in replace(result, figures=figures).verdict()
