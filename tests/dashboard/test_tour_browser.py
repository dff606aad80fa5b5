"""The Tour as a talk, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import watched_page
from tests.dashboard.driving import await_frame, await_idle, go_to

pytestmark = pytest.mark.browser

SCREENS = [{"width": 1920, "height": 1080}, {"width": 1280, "height": 720}]
# What sticks out below the screen or the viewer, and what is set larger than the story.
MISFITS = """() => {
    const viewer = document.querySelector('.st-key-tour [data-testid*=Isolated]')?.shadowRoot;
    const size = (node) => parseFloat(getComputedStyle(node).fontSize);
    const story = document.querySelector('.cp-story');
    const note = document.querySelector('.st-key-slide .cp-caption').getBoundingClientRect();
    const misfit = (lowest) => (node) => node !== story && node.checkVisibility()
        && [...node.childNodes].some((each) => each.nodeType === 3 && each.data.trim())
        && (node.getBoundingClientRect().bottom > lowest + 1 || size(node) >= size(story));
    const main = document.querySelector('[data-testid=stMain]');
    return [
        ...[...main.querySelectorAll('*')].filter(misfit(innerHeight)),
        ...[...(viewer ?? main.querySelector('.cp-trust')).querySelectorAll('*')]
            .filter(misfit(note.top)),
        ...(main.scrollHeight > main.clientHeight ? [main] : []),
    ].map((node) => node.textContent.slice(0, 60));
}"""


def await_step(page, number):
    expect(page.get_by_role("radio", name=re.compile(f"^{number} · "))).to_be_checked()
    page.locator(".cp-story").wait_for()
    await_idle(page)
    page.locator(".cp-trust").wait_for() if number == 6 else await_frame(page)


def test_a_clicker_walks_steps_that_each_fit_the_screen(server, chromium):
    with watched_page(chromium, viewport=SCREENS[-1], reduced_motion="reduce") as page:
        page.goto(server.url("tour", present=True, limit=10))
        alpha, after = (
            page.get_by_role("slider", name="α"),
            page.get_by_role("button", name="Next"),
        )
        layer = page.get_by_role("button", name="Abstained")
        clicks = {"PageDown": layer, " ": layer, "ArrowRight": alpha, "ArrowDown": after.first}
        for number, (key, focus) in enumerate([*clicks.items(), ("PageDown", alpha)], 1):
            await_step(page, number)
            assert page.evaluate(MISFITS) == []
            expect(alpha).to_have_count(int(number > 1))
            if number == 4:
                expect(page.locator(".card")).to_have_count(2)
                for screen in SCREENS:
                    page.set_viewport_size(screen)
                    assert page.evaluate(MISFITS) == []
                    assert page.locator(".stage").bounding_box()["height"] > screen["height"] / 4
            focus.press(key)
        await_step(page, 6)
        for screen in SCREENS:
            page.set_viewport_size(screen)
            assert page.evaluate(MISFITS) == []
        for key in ("PageDown", "PageUp", "ArrowLeft", "ArrowUp", "PageUp"):
            page.keyboard.press(key)
        await_step(page, 2)
        assert "tour_" not in page.url

        layer.click()
        expect(page).to_have_url(re.compile("step=2.*tour_layers=prediction%2Csilent-errors"))
        go_to(page, "Inspect")
        expect(
            page.locator(".viewer:not(.slide) .marks [aria-pressed=true]").first
        ).to_contain_text("Abstained")
        go_to(page, "Tour")
        await_step(page, 2)
        expect(layer).to_have_attribute("aria-pressed", "false")
        expect(page.locator(".cp-warning.cp-notice")).to_have_count(0)
