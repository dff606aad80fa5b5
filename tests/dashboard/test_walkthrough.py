"""Open data, pick a frame, turn on fog, switch to TTA and move α, as a new user would."""

import re
import time

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect

from cpviz.core.choices import Task
from cpviz.data.layouts import open_dataset
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.scoring.sources import open_model
from tests.dashboard.driving import await_frame, figure, go_to, pick, picture, press
from tests.dashboard.harness import PATIENCE_SECONDS, serving, write_street

pytestmark = pytest.mark.browser

_CAR = 26 * 256
_CURVE_FRAMES = """(earlier) => {
    const name = document.querySelector('.js-plotly-plot')?.data?.[0]?.name;
    return parseInt(name) > earlier && parseInt(name);
}"""


def walk_into_fog(page, folder, frames, frame):
    page.get_by_role("textbox", name="Path").fill(str(folder))
    page.keyboard.press("Enter")
    page.get_by_role("heading", name=folder.name).wait_for()
    go_to(page, "Inspect")
    await_frame(page)
    scored = page.wait_for_function(_CURVE_FRAMES, arg=0).json_value()
    # A tiny model can be done with all the frames before the curve is drawn a second time.
    page.wait_for_function(_CURVE_FRAMES, arg=min(scored, frames - 1))

    pick(page, "Frame", frame)
    await_frame(page, frame)
    page.get_by_role("button", name="Entropy").click()
    expect(page).to_have_url(re.compile("layers=entropy"))
    switch_to(page, "Fog")


def switch_to(page, option):
    earlier, deadline = heatmap(page), time.monotonic() + PATIENCE_SECONDS
    press(page, option)
    while heatmap(page) == earlier:
        assert time.monotonic() < deadline, f"{option} left the heatmap as it was."
        page.wait_for_timeout(250)


def move_alpha(page):
    changing = [
        figure(page, "segmentation", "abstained"),
        figure(page, "detection", "boxes_per_frame"),
    ]
    slider = page.get_by_role("slider", name="α")
    for each in changing:
        each.wait_for()
    for layer in ("Abstained", "Boxes"):
        page.get_by_role("button", name=layer, exact=True).click()
    slider.fill("100")
    expect(page).to_have_url(re.compile("alpha=0.5"))
    loose, earlier = [each.inner_text() for each in changing], picture(page)
    slider.fill("41")
    expect(page).to_have_url(re.compile("alpha=0.05"))
    for each, text in zip(changing, loose, strict=True):
        assert float(each.inner_text().rstrip("%")) > float(text.rstrip("%"))
    assert picture(page) != earlier


def heatmap(page):
    """Only the entropy: marks come and go with the calibration."""
    page.locator(".marks [aria-pressed=true]").evaluate_all("on => on.forEach(b => b.click())")
    return picture(page)


@pytest.fixture
def detectable(tiny_models, tmp_path):
    """Generated scenes whose one car lies where the random detector looks, so that α matters."""
    folder = write_street(tmp_path / "detectable", 48, (200, 64))
    data = open_dataset(folder)
    scorer = Scorer.of(open_model(Task.DETECTION, tiny_models[1], data), data)
    for entry in data.entries:
        prediction = scorer.scored(Shot(entry)).prediction
        left, top, right, bottom = prediction.xyxy[prediction.scores[:, 0].argmax()].int().tolist()
        instances = np.zeros((64, 200), np.uint16)
        instances[top:bottom, left:right] = _CAR + 1
        PIL.Image.fromarray(instances).save(folder / "instance" / f"{entry.name}.png")
    return folder


def test_with_tiny_models_on_generated_scenes(server, page, detectable):
    # A random model is so unsure that sets, or a threshold made for all weather, keep no pixel.
    page.goto(server.url("data", pixel_rule="abstain", shift="none", difficulty="all"))
    walk_into_fog(page, detectable, 48, "000005_10")
    switch_to(page, "TTA")
    move_alpha(page)


@pytest.mark.weights
def test_with_the_real_models_on_kitti(real_data, page):
    with serving() as server:
        page.goto(server.url("data"))
        walk_into_fog(page, real_data / "kitti_semantics", 120, "000005_10")
        # α moves first: TTA would need minutes to calibrate, while vanilla's calibration ships.
        move_alpha(page)
        switch_to(page, "TTA")
