import pytest

from cpviz.analysis import preparing
from cpviz.dashboard.state import background, demo
from cpviz.weather import Weather
from tests.dashboard.harness import button, charts, open_page, rerun, settle, shown_text

pytestmark = pytest.mark.usefixtures("listed")


@pytest.fixture
def new_user(monkeypatch, listed, offline):
    for name in ("CPVIZ_DATA", "CPVIZ_MODELS"):
        monkeypatch.delenv(name)
    monkeypatch.setattr(demo, "KINDS", ("fog",))
    monkeypatch.setattr(demo, "Mode", ())
    demo.prepared_evaluation.cache_clear()
    return offline


def test_the_demo_needs_no_weights_and_outlives_a_failed_download(new_user, drawn):
    app = settle(open_page())
    parts = drawn["scene"].parts
    assert [each.promise(drawn["state"].alpha).holds for each in parts] == [True, True]
    assert (len(charts(app)), new_user) == (2, [])
    background._PREFETCHER.submit(int).result()
    # Both tasks in clear weather, and in the fog that one click reaches.
    assert demo.prepared_evaluation.cache_info().currsize == 4

    app = settle(rerun(app.selectbox(key="frame").select("generated-200")))
    assert "Cannot download the model facebook/dinov2-small" in shown_text(app, "error")
    assert [each.scorer.task for each in drawn["scene"].parts] == ["detection"]
    assert (len(charts(app)), new_user) == (2, ["facebook/dinov2-small"])


def test_photos_show_while_their_model_cannot_be_had(new_user, street, drawn):
    app = settle(open_page(data=street, task="segmentation"))
    assert "Cannot download" in shown_text(app, "error")
    assert app.image and not drawn


def test_the_data_page_estimates_and_then_prepares(monkeypatch, model_runs):
    monkeypatch.setattr(preparing, "CELLS", (None, Weather("fog", 3)))
    monkeypatch.setattr(preparing, "_MOST_TRIALS", 2)
    view = {"task": "segmentation", "limit": 10}
    app = settle(rerun(button(open_page("data", **view), "Estimate the time").click()))
    assert "48 of 50 pictures are left to score" in shown_text(app)
    app = settle(rerun(button(app, "Prepare").click()))
    assert "Prepared 50 pictures." in shown_text(app)
    settle(open_page("risk_coverage", weather="fog", **view))
    assert len(model_runs) == 50
