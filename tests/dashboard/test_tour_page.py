from dataclasses import replace

import PIL.Image
import pytest

import cpviz
from cpviz.conformal.metrics import Estimate
from cpviz.core.errors import CpvizError
from cpviz.dashboard.pages import tour
from cpviz.dashboard.shell import script
from cpviz.dashboard.state import datasets
from cpviz.scoring.scorer import Scorer
from tests.dashboard.harness import button, open_page, rerun, settle, shown_text
from tests.streets import photo


@pytest.mark.usefixtures("listed")
def test_the_link_holds_a_steps_own_view_and_leaves_inspects_alone():
    inspect = {"alpha": "0.3", "layers": "entropy", "frame": "000003_10", "limit": "10"}
    app = settle(open_page("tour", step=2, tour_alpha=0.2, task="segmentation", **inspect))
    assert "where 80% was asked for" in shown_text(app, "finding")
    rerun(button(app, "Next").click())
    assert app.query_params == {"step": "3", "task": "segmentation", **inspect}
    assert "where 80%" not in shown_text(app, "finding") and not shown_text(app, "warning")


@pytest.mark.usefixtures("listed")
def test_a_tour_of_other_data_or_fewer_steps_gives_no_warning_there_or_on_inspect(
    tmp_path, street, monkeypatch
):
    monkeypatch.setattr(datasets, "SCENES", str(street))
    PIL.Image.fromarray(photo(1)).save(tmp_path / "mine.png")
    app = open_page("tour", data=tmp_path, frame="mine", step=6, task="segmentation", limit=10)
    assert "runs on the generated scenes" in shown_text(settle(app), "caption")
    assert (
        "for clear and simulated weather" in shown_text(app, "story")
        and button(app, "Next").disabled
    )
    assert not shown_text(app, "warning")
    assert not shown_text(rerun(app.switch_page(script("inspect"))), "warning")
    assert app.query_params["frame"] == "mine"


@pytest.mark.usefixtures("listed")
def test_a_picture_that_cannot_be_had_leaves_the_story_and_its_figures(monkeypatch):
    def offline(*_):
        raise CpvizError("No network.")

    monkeypatch.setattr(Scorer, "has_prediction", lambda *_: False)
    monkeypatch.setattr(tour, "recently_scored", offline)
    app = settle(open_page("tour", task="segmentation", limit=10))
    assert shown_text(app, "error") == "No network." and button(app, "Try again")
    assert "On 5 test frames" in shown_text(app, "finding")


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
