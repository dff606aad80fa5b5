"""What the four pages do on a click, which only a browser can show."""

import re

import av
import pytest
from playwright.sync_api import expect

from cpviz.render.export.video import write_video
from cpviz.render.palette import DARK, rgb
from tests.dashboard.driving import await_idle
from tests.models import tiny

pytestmark = pytest.mark.browser
PIXELS = {"task": "segmentation", "limit": 10, "alpha": 0.3}


def finished(page, chart):
    expect(page.locator(f".st-key-{chart} .main-svg").first).to_be_visible()
    expect(page.get_by_test_id("stProgress")).to_have_count(0)


def click_point(page, chart, index, address):
    """By its place, since Plotly replaces a point at each redraw."""
    place = page.wait_for_function(
        """([points, index]) => {
            const point = document.querySelectorAll(points)[index];
            point?.scrollIntoView({block: "center"});
            const box = point?.getBoundingClientRect();
            return box?.width && [box.x + box.width / 2, box.y + box.height / 2];
        }""",
        arg=[f".st-key-{chart} .scatterlayer .point", index],
    )
    page.mouse.click(*place.json_value())
    expect(page).to_have_url(re.compile(address))


def download(page, label):
    with page.expect_download() as started:
        page.get_by_role("button", name=label).first.click()
    return started.value.path()


def test_risk_coverage_draws_and_exports(server, page):
    page.goto(server.url("risk_coverage", **PIXELS))
    finished(page, "risk-against-coverage")
    expect(page.locator(".st-key-risk-against-coverage")).to_contain_text("α = 0.3")
    table = download(page, "Save as CSV").read_text(encoding="utf-8-sig")
    assert table.startswith("task,model,mode,method,shift,alpha")
    page.locator(".st-key-risk-against-coverage").hover()
    assert download(page, re.compile("PNG", re.I)).read_bytes().startswith(b"\x89PNG")


def test_a_weather_cell_opens_a_frame(server, page):
    page.goto(server.url("weather", **PIXELS))
    (fill := page.get_by_role("button", name="Fill in the grid")).click()
    # The grid moves while a progress bar takes the button's place.
    expect(fill).to_have_count(0)
    click_point(page, "coverage-by-weather", 0, "cell=clear")
    expect(page.locator(".st-key-coverage-by-weather .point")).to_have_count(5 * 21)
    finished(page, "coverage-by-weather")
    click_point(page, "coverage-by-weather", 7, "cell=rain(:|%3A)2")
    click_point(page, "coverage-by-weather", 8, "cell=rain(:|%3A)3")
    click_point(page, "coverage-by-weather", 7, "cell=rain(:|%3A)2")
    click_point(page, "coverage-by-weather", 3 * 21 + 7, "cell_method=wqlcp")
    expect(page.get_by_text(re.compile("One frame in rain, 12 mm/h.*WQLCP"))).to_be_visible()
    expect(page.locator(".viewer")).to_have_attribute("data-frame", re.compile(r"\d+_10"))


def test_a_confusion_leads_to_a_frame_and_its_note(server, page):
    page.goto(server.url("failures", **PIXELS, view="confusion", rank="abstained"))
    finished(page, "confusion-matrix")
    click_point(page, "confusion-matrix", 0, "class=road")
    expect(page.get_by_text(re.compile("^road → "))).to_be_visible()
    page.get_by_text("Worst frames", exact=True).click()
    page.get_by_role("button", name="Clear", exact=True).click()
    expect(page).not_to_have_url(re.compile("class="))
    await_idle(page)
    page.get_by_role("button", name="Note").first.click()
    page.get_by_role("textbox", name="Note").fill("=SUM(A1) *kerb*")
    page.get_by_role("button", name="Save", exact=True).click()
    page.get_by_text("Bookmarks", exact=True).click()
    expect(page.get_by_text("Your bookmarks")).to_be_visible()
    assert "'=SUM(A1) *kerb*" in download(page, "Save the notes as CSV").read_text("utf-8")
    page.get_by_role("link", name="Inspect").last.click()
    expect(page).to_have_url(re.compile(r"/\?.*frame=\d+_10"))


def test_a_bar_saves_for_paper_and_leads_to_a_zoomed_object(server, page):
    page.emulate_media(color_scheme="dark")
    page.goto(server.url("failures", **PIXELS | {"task": "detection"}, view="slices"))
    finished(page, "coverage-by-class")
    page.locator(".st-key-coverage-by-class").hover()
    svg = download(page, "SVG").read_text(encoding="utf-8")
    assert all(each in svg for each in ("Coverage by class", "Data: street", "Model: detector"))
    assert "fill: rgb(255, 255, 255)" in svg and str(rgb(DARK.text)) not in svg
    page.locator(".st-key-coverage-by-class .barlayer .point").first.click(force=True)
    expect(page).to_have_url(re.compile("view=missed&class=car"))
    expect(page.get_by_text("car: badly placed").first).to_be_visible()
    # The first cards hold objects too tall to zoom on, and the others come a moment later.
    await_idle(page)
    page.get_by_role("link", name="Inspect").last.click()
    expect(page.locator(".stage.zoomed .focus")).to_be_in_viewport()


def test_a_video_plays_and_the_timeline_jumps(server, street, page, tmp_path):
    pictures = (tiny.picture(48, 160, seed) for seed in range(24))
    write_video(tmp_path / "clip.mp4", pictures, [frame / 30 for frame in range(25)])
    address = {"data": tmp_path / "clip.mp4", "calibration": street, "shift": "none"}
    page.goto(server.url("sequence", **PIXELS, **address, every=2))
    expect(page.get_by_text("Over 12 frames")).to_be_visible()
    finished(page, "timeline")
    page.locator(".st-key-timeline .barlayer .point").nth(3).click(force=True)
    expect(page.get_by_text("4 / 12 · 0.20 s")).to_be_visible()
    click_point(page, "timeline", 8, "at=17")
    expect(page.get_by_text("9 / 12")).to_be_visible()
    page.get_by_role("button", name="Play or pause").click()
    expect(page).to_have_url(re.compile("at=23"))
    page.get_by_role("button", name="Make an MP4").click()
    with av.open(str(download(page, "Download the MP4"))) as video:
        assert (video.streams.video[0].frames, video.duration / av.time_base) == (12, 0.8)
