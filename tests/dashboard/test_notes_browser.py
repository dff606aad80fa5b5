"""Writing notes in Chromium, while the page does other things."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import watched_page
from tests.dashboard.driving import await_frame, await_idle, go_to, pick, press

pytestmark = pytest.mark.browser
PIXELS = {"task": "segmentation", "limit": 10, "alpha": 0.3}


def begin(page, label="Note"):
    page.get_by_role("button", name=re.compile(f"{label}$")).first.click()
    expect(box := page.get_by_role("textbox", name="Note")).to_be_focused()
    return box


def finish(page, label):
    page.locator(".st-key-note-editor").get_by_role("button", name=label).click()
    expect(page.get_by_role("textbox", name="Note")).to_have_count(0)


def test_typing_outlives_clicks_reruns_other_pages_and_a_reload(server, page):
    page.goto(server.url(**PIXELS, frame="000031_10", weather="rain", rank="abstained"))
    await_frame(page)
    (box := begin(page)).press_sequentially("wet")
    pick(page, "Frame", "000032_10")
    await_frame(page, "000032_10")
    go_to(page, "Failures")
    expect(box).to_have_value("wet")
    press(page, "Clear")
    box.press("End")
    box.press_sequentially(" kerb")
    expect(page.locator(".cp-card-title").first).to_be_visible()
    await_idle(page)
    expect(box).to_have_value("wet kerb")
    expect(page.locator(".st-key-note-editor")).to_contain_text("000031_10, rain:3")

    page.goto(server.url(**PIXELS, frame="000031_10", weather="rain"))
    expect(begin(page)).to_have_value("wet kerb")
    finish(page, "Save")
    begin(page, "Noted").fill("second thoughts")
    finish(page, "Discard")
    expect(begin(page, "Noted")).to_have_value("wet kerb")
    finish(page, "Remove")
    page.get_by_role("button", name="Undo").click()
    expect(begin(page, "Noted")).to_have_value("wet kerb")
    finish(page, "Remove")


def test_two_tabs_keep_a_note_each_with_its_own_view(server, page, chromium):
    with watched_page(chromium) as other:
        for tab, weather in ((page, "clear"), (other, "snow")):
            tab.goto(server.url(**PIXELS, frame="000033_10", weather=weather, layers="entropy"))
            begin(tab).fill(f"seen in {weather}")
        for tab in (page, other):
            finish(tab, "Save")
    page.goto(server.url("failures", **PIXELS | {"alpha": 0.4}, view="bookmarks"))
    expect(page.get_by_text("seen in clear")).to_be_visible()
    page.get_by_test_id("stColumn").filter(has_text="seen in snow").get_by_role("link").click()
    await_frame(page, "000033_10")
    for part in ("weather=snow", "alpha=0.3", "layers=entropy"):
        expect(page).to_have_url(re.compile(part))
