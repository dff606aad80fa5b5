"""The report and its site in Chromium, and with the viewer in Firefox."""

import json
import re
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect

from cpviz.analysis.noted import Bookmark, Places
from cpviz.analysis.notes import Notebook
from cpviz.core.choices import Task
from cpviz.data.layouts import open_dataset
from cpviz.data.scenes import generated_scenes
from cpviz.evaluation.setting import Setting, Settled
from cpviz.render.export.report import Contents, Report
from cpviz.render.layers import ViewState
from cpviz.render.viewer.scene import Scene
from cpviz.weather import Weather
from tests.browser import static_host, watched_page
from tests.firefox import firefox  # noqa: F401
from tests.models import tiny
from tests.render.canvas import Canvas
from tests.render.staged import MODELS

pytestmark = pytest.mark.browser
MARKUP = "</script><img src=x onerror=alert(1)> '\" {{ 7 * 7 }}"
DATA = replace(generated_scenes(16, (160, 48)), name=MARKUP)
LONG_NOTE, FOG = "Größe " * 200, Weather("fog", 2)
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
_VIEWER = 'document.getElementById("viewer").shadowRoot'
_WIDTH = "document.documentElement.scrollWidth"
_MEASURED = "[data-task=segmentation] .measured [data-figure=coverage]"


@pytest.fixture(scope="module")
def opening():
    return Settled.of(
        Setting(DATA, Task.SEGMENTATION, MODELS[Task.SEGMENTATION], splits=1), 0.2, DATA
    )


@pytest.fixture(scope="module")
def in_fog(opening):
    return Settled.of(replace(opening.setting, weather=FOG), 0.2, DATA).measured


@pytest.fixture(scope="module")
def folder(opening, tmp_path_factory):
    """It holds report.html, with bookmarks, and deep/site/, with the Tour."""
    folder = tmp_path_factory.mktemp("written")
    notebook = Notebook(folder / "notes", DATA)
    notebook.save(DATA.entries[0], MARKUP, "clear", {"alpha": "0.4"})
    notebook.save(DATA.entries[1], LONG_NOTE, "clear", {})
    places, usual = Places(None, None, None), [opening.setting]
    bookmarks = [Bookmark.of(*each, usual, places) for each in notebook.notes()]
    contents = Contents([opening], DATA, ViewState(0.2), switches=[FOG], tour=False)
    Report(replace(contents, bookmarks=bookmarks)).write(folder / "report.html")
    Report(replace(contents, tour=True), site=True).write(folder / "deep/site")
    return folder


def coverage(evaluation, alpha):
    return f"{evaluation.at(alpha)['coverage']:.1%}"


def markers(page):
    """The last point of the first two charts."""
    read = "(charts) => charts.slice(0, 2).map(({ data }) => [data.at(-1).x[0], data.at(-1).y[0]])"
    return page.locator(".chart").evaluate_all(read)


def marked(result):
    places = ([result["kept_labelled"], result["risk"]], [1 - result.alpha, result["coverage"]])
    return list(map(pytest.approx, places))


def test_the_file_works_offline_and_keeps_text_as_text(chromium, folder, opening):
    evaluation = opening.measured
    with watched_page(chromium, offline=True) as page:
        page.goto((folder / "report.html").as_uri())
        expect(page.locator(".chart .main-svg:first-child")).to_have_count(4)
        expect(page.locator("h1")).to_contain_text(MARKUP)
        expect(page.locator(".bookmark .note")).to_have_text([MARKUP, LONG_NOTE])
        assert page.locator(".bookmark .note").last.bounding_box()["width"] > 1000
        expect(page.locator("img[src^=blob]")).to_have_count(3)
        assert page.locator("img").count() == 3

        viewer, measured = page.locator("#viewer .viewer"), page.locator(_MEASURED)
        expect(measured).to_have_text(coverage(evaluation, 0.2))
        expect(page.locator(".columns table")).to_contain_text(coverage(evaluation, 0.2))
        above, below = page.get_by_label("α", exact=True).all()
        above.press("End")
        loosest = evaluation.at(0.5)
        expect(page.locator("[data-alpha]:visible")).to_contain_text(str(loosest.promise))
        assert markers(page) == marked(loosest)

        page.locator(".bookmark button").first.click()
        expect(page.locator(".alpha output")).to_have_text(["α = 0.4", "α = 0.5"])
        page.keyboard.press("ArrowRight")
        expect(viewer).to_have_attribute("data-frame", "generated-001")
        page.locator(".frames button").click()
        expect(page.locator(".alpha output")).to_have_text(["α = 0.5"] * 2)

        page.locator(".chart").first.scroll_into_view_if_needed()
        below.focus()
        page.keyboard.down("ArrowLeft")
        expect(page.locator(".chart").first).to_contain_text("α = 0.49")
        assert markers(page) == marked(evaluation.at(0.49))
        expect(page.locator(".alpha output")).to_have_text(["α = 0.49"] * 2)
        expect(page).to_have_url(re.compile(r"#clear/vanilla\?alpha=0.49$"))

        page.locator(".bookmark button").last.click()
        expect(viewer).to_have_attribute("data-frame", "generated-001")
        page.get_by_role("button", name="Fog").click()
        expect(page.locator("#remark")).to_contain_text("The frame changed too")
        expect(page.locator(".scope span:visible")).to_have_count(3)
        page.locator(".frames button").click()
        expect(page.locator("#remark")).to_contain_text("The weather changed too")
        expect(page.locator(".scope span:visible")).to_have_count(0)

        page.emulate_media(color_scheme="dark")
        expect(viewer).to_have_css("color-scheme", "dark")


def test_the_site_loads_on_demand_on_a_phone_and_follows_its_links(chromium, folder, in_fog):
    with static_host(folder) as host, watched_page(chromium, **PHONE) as page:
        page.goto(f"{host}/deep/site/")
        expect(page.locator(_MEASURED)).to_be_visible()
        assert page.evaluate(f"typeof Plotly + ' ' + {_WIDTH}") == "undefined 390"
        with page.expect_request(re.compile("/deep/site/cpviz-files/")):
            page.get_by_role("button", name="Fog").click()
        expect(page.locator("#about")).to_contain_text("in fog:2")
        expect(page.locator(_MEASURED)).to_have_text(coverage(in_fog, 0.2))
        expect(page.locator("#remark")).to_be_empty()
        expect(page.locator(".pinned .scope")).to_contain_text("are for Clear")
        page.get_by_label("α", exact=True).first.press("End")
        page.get_by_role("button", name="Abstained").click()
        expect(page).to_have_url(re.compile(r"#fog:2/vanilla\?alpha=0.5&layers=boxes,missed,pre"))
        page.reload()
        expect(page.locator(_MEASURED)).to_have_text(coverage(in_fog, 0.5))
        expect(page.locator(".marks [aria-pressed=true]:visible")).to_have_count(0)

        page.get_by_role("button", name="Take the Tour").click()
        expect(page.locator(".story:visible")).to_contain_text("Red marks its mistakes")
        expect(page.locator(".alpha:visible, .card:visible")).to_have_count(0)
        for _ in range(3):
            page.keyboard.press("PageDown")
        expect(page.get_by_role("slider", name="Wipe")).to_be_visible()
        page.get_by_role("button", name="Next →").click()
        expect(page.locator(".cp-trust")).to_be_visible()
        conclusion = page.locator(".story:visible").inner_text()
        assert conclusion.removesuffix(".") in page.locator(".verdict p").last.text_content()
        assert page.evaluate(f"[location.hash, {_WIDTH}]") == ["#tour-5", 390]
        page.keyboard.press("PageUp")
        expect(page.locator(".legend")).to_contain_text("road")

        page.evaluate("location.hash = 'tour-4?alpha=0.301&layers=x&wipe=7&opacity=boxes'")
        expect(page.locator(".alpha output").first).to_have_text("α = 0.3")
        expect(page).to_have_url(re.compile(r"#tour-4\?alpha=0.3$"))
        for width, height in ((1280, 720), (1920, 1080)):
            page.set_viewport_size({"width": width, "height": height})
            expect(page.locator(".viewer.slide")).to_be_visible()
            card, about = (page.locator(at).last.bounding_box() for at in (".card", "#about"))
            assert card["y"] + card["height"] <= about["y"] <= height - about["height"]
            assert page.evaluate("document.documentElement.scrollHeight") == height


def test_a_classifiers_site_opens_from_disk_and_names_each_pictures_set(page, tmp_path):
    for seed in range(24):
        folder = tmp_path / "animals" / ("cat", "dog", "fox")[seed % 3]
        folder.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(tiny.picture(seed=seed)).save(folder / f"{seed}.png")
    model = tiny.save_classifier(tmp_path / "model")
    setting = Setting(open_dataset(tmp_path / "animals"), Task.CLASSIFICATION, model)
    contents = Contents([Settled.of(setting, 0.01, DATA)], DATA, ViewState(0.01), tour=True)
    Report(contents, site=True).write(tmp_path / "site")
    page.goto((tmp_path / "site/index.html").as_uri() + "#frame-2")
    expect(page.locator(".note.left")).to_have_text(re.compile(r"^(cat|dog|fox)/\w+ \+1$"))
    expect(page.locator(".frame [data-figure=set_size]")).to_have_text("3.00")


def test_firefox_paints_pythons_pixels_during_a_drag(firefox, pixels):  # noqa: F811
    inspection = pixels.inspect()
    canvas = Canvas(firefox, Scene([inspection]), marked=True)
    track = firefox.evaluate("viewer.slider.input.getBoundingClientRect()")
    firefox.mouse(
        (track["x"] + 0.6 * track["width"], y := track["y"] + track["height"] / 2), "down"
    )
    alphas = []
    for share in (0.3, 0.55, 1):
        firefox.mouse((track["x"] + share * (track["width"] - 2), y))
        alphas.append(firefox.evaluate("viewer.state.alpha"))
        assert np.array_equal(canvas.abstained(), inspection.decide(alphas[-1]).abstained.numpy())
    assert alphas[0] < alphas[1] < alphas[2] == 0.5 and canvas.reports() == []
    firefox.mouse("up")
    assert [(event, state["alpha"]) for event, state in canvas.reports()] == [("view", 0.5)]
    assert not firefox.errors


def test_firefox_shows_the_file_and_the_site(firefox, folder, opening, in_fog):  # noqa: F811
    def await_coverage(evaluation):
        own = f"Calibrated on {evaluation.calibration.origin}."
        about = "document.getElementById('about').textContent"
        shown = f"{_VIEWER}?.querySelector('{_MEASURED}')?.textContent"
        firefox.wait_for_function(f"{about}.endsWith({json.dumps(own)})")
        firefox.wait_for_function(f"{shown} === '{coverage(evaluation, 0.2)}'")

    firefox.goto((folder / "report.html").as_uri())
    await_coverage(opening.measured)
    assert firefox.evaluate("document.querySelector('.note').textContent") == MARKUP
    with static_host(folder) as host:
        firefox.goto(f"{host}/deep/site/#fog:2/vanilla")
        await_coverage(in_fog)
        firefox.evaluate("document.querySelector('[data-value=clear]').click()")
        await_coverage(opening.measured)
        firefox.evaluate("document.querySelector('.chart').scrollIntoView()")
        firefox.wait_for_function("document.querySelector('.chart .main-svg')")
    assert not firefox.errors
