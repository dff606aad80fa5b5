"""The viewer inside Streamlit."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import watched_page
from tests.render.staged import ENTRY
from tests.render.viewer_app import FRAMES, serving_viewer

pytestmark = pytest.mark.browser
_COUNT_DECODING = """
window.decoded = 0;
const decode = createImageBitmap;
window.createImageBitmap = (...given) => (decoded++, decode(...given));
"""
_PLACE_ON_AXES = """(point) => {
  const { xaxis, yaxis } = point.closest(".js-plotly-plot")._fullLayout;
  const { e, f } = point.transform.baseVal[0].matrix;
  return [xaxis.p2l(e), yaxis.p2l(f)];
}"""


@pytest.fixture(scope="module")
def server():
    with serving_viewer(ENTRY.size_wh) as running:
        yield running


def opened(page, server, query=""):
    page.goto(server + query)
    page.wait_for_selector(".viewer:not(.loading)")
    return page.get_by_test_id("stText")


def test_state_travels_both_ways_without_decoding_again_or_losing_the_zoom(page, server):
    page.add_init_script(_COUNT_DECODING)
    python, alpha = opened(page, server), page.locator(".alpha output")
    page.get_by_label("Zoom in").click()
    page.get_by_label("α", exact=True).press("End")
    expect(python).to_contain_text("at α 0.5 in run 2")
    page.get_by_role("button", name="Rerun").click()
    expect(python).to_contain_text("at α 0.5 in run 3")
    expect(alpha).to_have_text("α = 0.5")
    page.get_by_role("button", name="Set α").click()
    expect(alpha).to_have_text("α = 0.2")
    assert page.evaluate("decoded") == 1

    page.keyboard.press("ArrowRight")
    expect(page.locator(".viewer")).to_have_attribute("data-frame", "generated-001")
    expect(page.locator(".zoomed")).to_be_visible()
    assert page.evaluate("decoded") == 2


def fetches_of(page):
    fetches = []
    page.on("request", lambda request: request.url.endswith(".bin") and fetches.append(request))
    return fetches


def test_large_parts_are_fetched_only_when_they_are_looked_at(page, server):
    fetches = fetches_of(page)
    python = opened(page, server, "?show=film")
    page.get_by_label("α", exact=True).press("End")
    expect(python).to_contain_text("at α 0.5")
    assert fetches == []
    page.get_by_role("button", name="Entropy").press("Enter")
    expect(page.locator(".legend")).to_contain_text("entropy from 0")
    page.locator("canvas").hover()
    expect(page.locator(".tooltip")).to_contain_text("Entropy: ")
    expect(python).to_contain_text("in run 3")
    assert len(fetches) == 2


def test_the_pages_curve_follows_a_drag(page, server, pixels):
    python, marker = opened(page, server, "?show=chart"), page.locator(".scatterlayer .point")
    start, slider = marker.evaluate(_PLACE_ON_AXES), page.get_by_label("α", exact=True)
    slider.hover(position={"x": 0.98 * slider.bounding_box()["width"], "y": 5})
    page.mouse.down()
    alpha = page.locator(".alpha output").inner_text()
    expect(page.locator(".legendtext").last).to_have_text(alpha)
    expect(python).to_contain_text("in run 1")
    [result] = pixels.evaluation.results([float(alpha.split()[-1])])
    assert marker.evaluate(_PLACE_ON_AXES) == pytest.approx(
        [result["kept_labelled"], result["risk"]], 1e-3
    )
    assert result["kept_labelled"] > start[0] + 0.01


def test_a_film_plays_without_python_and_hands_over_on_a_pause(page, server):
    python, counter = opened(page, server, "?show=film"), page.locator(".player output")
    page.get_by_label("Play or pause").click()
    expect(counter).to_have_text(re.compile(r"^([4-9]|\d\d) /"))
    page.get_by_label("Play or pause").click()
    frame = int(counter.inner_text().split()[0]) - 1
    expect(python).to_contain_text(f"frame {frame} at α 0.1 in run 2")
    expect(page.locator(".viewer:not(.filming)")).to_have_attribute(
        "data-frame", f"generated-{frame:03d}"
    )
    page.get_by_label("Frame", exact=True).press("End")
    expect(python).to_contain_text(f"frame {FRAMES - 1} ")
    expect(page.locator(".filming")).to_have_count(0)


def test_a_film_follows_the_clock_and_skips_what_it_has_no_time_for(page, server):
    opened(page, server, "?show=film&rate=60")
    page.evaluate("() => { window.clock = 0; performance.now = () => window.clock; }")
    # A seek fetches the frames, so that the film's clock does not stop for them.
    page.get_by_label("Frame", exact=True).press("ArrowRight")
    expect(page.locator(".viewer")).to_have_attribute("data-frame", "generated-001")
    page.get_by_label("Play or pause").click()
    counter = page.locator(".player output")
    page.evaluate("window.clock = 20")
    expect(counter).to_have_text(f"3 / {FRAMES} · 0.03 s")
    page.evaluate("window.clock = 125")
    expect(counter).to_have_text(f"9 / {FRAMES} · 0.13 s")


def test_it_follows_a_dark_theme_and_enlarges_its_type_for_presenting(chromium, server):
    with watched_page(chromium, color_scheme="dark") as page:
        opened(page, server, "?show=wipe&presenting=1")
        expect(page.locator(".viewer")).to_have_css("color-scheme", "dark")
        expect(page.locator(".viewer")).to_have_css("font-size", re.compile(r"^1[6-9]"))
        expect(page.locator(".card")).to_have_count(3)
