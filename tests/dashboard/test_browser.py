"""The Inspect and Data pages in Chromium. `page` fails on console errors."""

import json
import re
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect

import cpviz
from cpviz.api.datasets import experiment
from cpviz.conformal.metrics import METRICS
from cpviz.core.choices import Mode, Task
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.running import evaluate
from cpviz.scoring.scorer import Shot
from tests.browser import LAPTOP, LIGHT, watched_page
from tests.dashboard.driving import await_frame, await_idle, figure, go_to, pick, press
from tests.dashboard.harness import serving

pytestmark = pytest.mark.browser


def downloaded(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label).click()
    return Path(download.value.path())


def test_the_view_survives_other_pages_the_back_button_and_a_new_browser(server, page, chromium):
    page.goto(server.url(limit=10))
    await_frame(page, "000000_10")
    for part in (".stage", ".alpha"):
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] <= LAPTOP["height"]
    page.keyboard.press("ArrowRight")
    await_frame(page, "000001_10")
    page.go_back()
    await_frame(page, "000000_10")
    pick(page, "Frame", "000007_10")
    await_frame(page, "000007_10")
    press(page, "Rain")
    expect(page.locator(".viewer .caption").first).to_contain_text("Rain")
    page.get_by_role("button", name="Entropy").click()
    expect(page).to_have_url(re.compile("layers=entropy"))
    page.get_by_role("slider", name="α").press("PageUp")
    expect(page).to_have_url(re.compile("alpha=0.15"))
    page.get_by_text("Rule and calibration").click()
    pick(page, "Rule for segmentation", "Abstain")
    expect(page).to_have_url(re.compile("pixel_rule=abstain"))
    go_to(page, "Data")
    expect(page.get_by_text("Recognised as: KITTI semantics")).to_be_visible()
    go_to(page, "Inspect")
    with watched_page(chromium) as other:
        other.goto(page.url)
        for each in (page, other):
            await_frame(each, "000007_10")
            expect(each.locator(".viewer .caption").first).to_contain_text("Rain")
            expect(each.locator(".alpha output")).to_have_text("α = 0.15")
            expect(each.locator(".card[data-task=segmentation]")).to_contain_text("kept and wrong")
            entropy = each.get_by_role("button", name="Entropy")
            expect(entropy).to_have_attribute("aria-pressed", "true")


def test_on_a_tablet_the_picture_gets_the_whole_width(server, chromium):
    with watched_page(chromium, viewport={"width": 820, "height": 1180}) as page:
        page.goto(server.url(limit=10))
        await_frame(page)
        expect(page.get_by_test_id("stSidebar")).to_have_attribute("data-collapsed", "true")
        page.get_by_test_id("stExpandSidebarButton").click()
        press(page, "Rain")
        expect(page.locator(".viewer .caption").first).to_contain_text("Rain")
        expect(page.get_by_test_id("stSidebar")).to_have_attribute("data-collapsed", "false")
        weathers = page.get_by_role("radiogroup", name="Weather").get_by_role("radio")
        tops = weathers.evaluate_all("buttons => buttons.map(each => each.offsetTop)")
        assert list(Counter(tops).values()) == [4, 3]


def test_a_note_and_every_export(server, page):
    page.goto(server.url(frame="000002_10", alpha=0.2))
    expect(figure(page, "detection", "coverage", "measured")).to_be_visible()
    await_idle(page)
    page.get_by_role("button", name="Note").click()
    page.get_by_role("textbox", name="Note").fill("<i>a van</i>")
    page.get_by_role("button", name="Save", exact=True).click()
    page.get_by_role("button", name="Noted").wait_for()
    await_idle(page)
    page.get_by_role("button", name="Export").click()
    boxes = int(figure(page, "detection", "boxes_per_frame").inner_text())
    rows = downloaded(page, "Boxes as KITTI").read_text().splitlines()
    assert len({tuple(row.split()[4:8]) for row in rows}) == boxes > 0
    coco = json.loads(downloaded(page, "Boxes as COCO").read_text())
    assert len(coco["annotations"]) == len(rows)
    saved = cpviz.load(downloaded(page, "Calibration for detection")).calibration
    assert (saved.task, saved.alpha, saved.origin.frames) == ("detection", 0.2, 22)
    page.get_by_role("button", name="Make a report").click()
    assert "&lt;i&gt;a van&lt;/i&gt;" in downloaded(page, "Report, as").read_text()


def test_eight_visitors_get_what_each_would_get_alone(
    tiny_models, street, chromium, tmp_path, monkeypatch
):
    weathers = ["clear", "fog", "rain", "snow", "night", "fog", "clear", "night"]
    prompts = [("car", "person"), ("truck", "car", "cyclist"), ("car",)]
    visits = [(list(Mode)[n % 4], prompts[n % 3], weather) for n, weather in enumerate(weathers)]
    shared = serving([street], tiny_models, CPVIZ_SHARED="1", CPVIZ_CACHE=str(tmp_path / "shared"))
    with shared as server, ExitStack() as browsers:
        pages = [browsers.enter_context(watched_page(chromium, **LIGHT)) for _ in visits]
        for page, (mode, words, weather) in zip(pages, visits, strict=True):
            asked = {"mode": mode, "detector_prompts": ",".join(words), "weather": weather}
            page.goto(server.url(limit=10, shift="none", alpha=0.4, **asked), wait_until="commit")
        for number, (page, (mode, words, weather)) in enumerate(zip(pages, visits, strict=True)):
            monkeypatch.setenv("CPVIZ_CACHE", str(tmp_path / f"alone-{number}"))
            for task, model, own, name in (
                (Task.SEGMENTATION, tiny_models[0], None, "set_size"),
                (Task.DETECTION, tiny_models[1], words, "boxes_per_frame"),
            ):
                asked = {"model": model, "prompts": own, "mode": mode, "weather": weather}
                alone = experiment(street, task, shift="none", limit=10, **asked)
                for row, value in _measured(alone, name).items():
                    expect(figure(page, task, name, row)).to_have_text(METRICS[name].text(value))
        _uploads_stay_with_their_browser(server, street, *pages[:2])


def _measured(asked, name):
    evaluation = evaluate(asked)
    scored = evaluation.sample.scorers[0].scored(Shot(asked.data.entries[0], asked.weather))
    own = Inspection.of(scored, evaluation.calibration).metrics([0.4])
    return {"frame": float(own[name]), "measured": evaluation.at(0.4)[name]}


def _uploads_stay_with_their_browser(server, street, owner, stranger):
    owner.goto(server.url("data"))
    owner.locator("input[type=file]").first.set_input_files(street / "image_2/000001_10.png")
    owner.get_by_role("button", name="Open the upload").click()
    heading = owner.get_by_role("heading", name="Upload: 000001_10.png")
    heading.wait_for()
    owner.reload()
    heading.wait_for()
    stranger.goto(owner.url)
    expect(stranger.get_by_role("alert")).to_contain_text("This upload is not here")
