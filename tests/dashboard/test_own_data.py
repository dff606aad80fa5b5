"""Data with classes and conditions of its own."""

import shutil
from functools import partial

import pytest

import cpviz
from cpviz.analysis import fitting
from cpviz.models.training import head_training
from tests.dashboard.harness import button, open_page, rerun, settle, shown_text, write_street
from tests.models import tiny

pytestmark = pytest.mark.usefixtures("listed")


def test_the_weather_page_gives_each_real_condition_its_figures(
    street, tiny_models, tmp_path, small_grid
):
    data = shutil.copytree(street, tmp_path / "days")
    rows = (f"{number:06d}_10,{'dusk' if number % 2 else 'day'}" for number in range(44))
    (data / "frames.csv").write_text("\n".join(["frame,light", *rows]))
    (data / "classes.toml").write_text('conditions = { file = "frames.csv", column = "light" }')
    app = settle(open_page("weather", data=data, task="segmentation", alpha=0.3))
    [table] = [each.value for each in app.dataframe if "Condition" in each.value]
    model = tiny_models[0]
    [result] = cpviz.evaluate(data, "segmentation", model=model, shift="conditions", alphas=0.3)
    shown = dict(zip(table["Condition"], table["Coverage, for each condition"], strict=True))
    assert shown == pytest.approx(result.coverage_by_condition)
    assert "in each of day and dusk" in shown_text(app)


def test_one_button_fits_a_head_to_classes_that_the_segmenter_lacks(tmp_path, monkeypatch):
    data = write_street(tmp_path / "own", 12)
    shutil.rmtree(data / "instance")
    (data / "image_2").rename(data / "images")
    (data / "semantic").rename(data / "masks")
    (data / "classes.toml").write_text(
        f"[classes]\nlane = 7\nscenery = {[each for each in range(34) if each != 7]}"
    )
    backbone = str(tiny.save_dinov2(tmp_path / "tiny").parent / "backbone")
    monkeypatch.setattr(fitting, "fit_head", partial(fitting.fit_head, backbone=backbone))
    monkeypatch.setattr(head_training, "count_views", lambda frames: frames)
    monkeypatch.setattr(head_training, "_FEWEST_STEPS", 2)
    app = open_page("data", data=data)
    app = settle(rerun(button(app, "Fit a head to these classes").click()))
    [result] = cpviz.evaluate(data, "segmentation", model=app.query_params["segmenter"], alphas=0.5)
    assert set(result.row()["coverage_by_class"]) == {"lane", "scenery"}
    assert (result.omissions.excluded, result.n_calibration + result.n_test) == (3, 9)
