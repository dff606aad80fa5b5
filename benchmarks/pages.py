"""The dashboard in Chromium: starting, stepping through frames, changing pages and exporting.

It runs the default models on all of the folder CPVIZ_DATA, or else on 20 generated scenes, and
first waits for whatever is not cached.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.timing import Row
from cpviz.dashboard.shell import PAGES
from tests.browser import launch_chromium, watched_page
from tests.dashboard.driving import await_frame, await_idle, go_to
from tests.dashboard.harness import serving

_REPEATS = 7
_REST_MS = 1000


def _scored(page: Any) -> None:
    """One job's end may start the next."""
    for _ in range(3):
        await_idle(page, timeout=0, polling=_REST_MS)
        page.wait_for_timeout(2 * _REST_MS)


def _timed_in_page(page: Any, action: str, done: str) -> float:
    """Timed by the browser's own clock, up to the frame that shows the result."""
    page.wait_for_timeout(_REST_MS)
    milliseconds = page.evaluate(
        f"""async () => {{
            const $ = (selector) => document.querySelector(selector);
            const start = performance.now();
            {action};
            do await new Promise(requestAnimationFrame); while (!({done}));
            return performance.now() - start;
        }}"""
    )
    return milliseconds / 1000


def _step(page: Any, key: str) -> float:
    page.locator(".viewer").evaluate("node => { window.shown = node.dataset }")
    press = (
        f"const was = shown.frame; dispatchEvent(new KeyboardEvent('keydown', {{key: '{key}'}}))"
    )
    return _timed_in_page(page, press, "shown.frame !== was")


def _open(page: Any, title: str) -> float:
    go_to(page, "Inspect" if title == "Data" else "Data")
    await_idle(page)
    links = "[...document.querySelectorAll('.st-key-navigation a')]"
    return _timed_in_page(
        page,
        f"{links}.find((link) => link.innerText.trim() === '{title}').click()",
        f"$('.st-key-here')?.innerText.trim() === '{title}'"
        " && $('.stApp').dataset.testScriptState === 'notRunning'",
    )


def start_up(browser: Any) -> Row:
    with tempfile.TemporaryDirectory() as empty, watched_page(browser) as page:
        start = time.perf_counter()
        with serving(CPVIZ_CACHE=empty) as server:
            page.goto(server.url())
            await_frame(page)
            seconds = time.perf_counter() - start
            page.close()
    return Row("`cpviz` to the first overlay", "", None, seconds, "empty cache, weights on disk")


def next_frame(page: Any) -> Row:
    for _ in range(_REPEATS):
        page.keyboard.press("ArrowRight")
        _scored(page)
    for _ in range(_REPEATS):
        _step(page, "ArrowLeft")
    seconds = statistics.median(_step(page, "ArrowRight") for _ in range(_REPEATS))
    return Row("Next frame, both tasks", "", None, seconds, f"cached; median of {_REPEATS}")


def other_pages(page: Any) -> Iterator[Row]:
    for title in PAGES.values():
        go_to(page, title)
        _scored(page)
        if (fill := page.get_by_role("button", name="Fill in the grid")).count():
            fill.click()
            _scored(page)
        seconds = statistics.median(_open(page, title) for _ in range(_REPEATS))
        yield Row(f"Opening {title}", "", None, seconds, f"cached; median of {_REPEATS}")


def _download(page: Any, label: str) -> Row:
    start = time.perf_counter()
    with page.expect_download() as download:
        page.get_by_role("button", name=label).first.click()
    size = download.value.path().stat().st_size
    return Row(label, "", None, time.perf_counter() - start, f"cached; {size / 1e3:,.0f} kB")


def exports(page: Any) -> Iterator[Row]:
    go_to(page, "Inspect")
    _scored(page)
    yield _download(page, "PNG")
    page.get_by_role("button", name="Export").click()
    page.get_by_role("button", name="Make a report").click()
    for label in ("Report, as one HTML file", "Calibration for segmentation", "Boxes as COCO"):
        yield _download(page, label)
    page.keyboard.press("Escape")
    go_to(page, "Risk–coverage")
    _scored(page)
    yield _download(page, "Save as CSV")
    go_to(page, "Sequence")
    _scored(page)
    start = time.perf_counter()
    page.get_by_role("button", name="Make an MP4").click()
    page.get_by_role("button", name="Download the MP4").wait_for()
    yield Row("Make an MP4", "", None, time.perf_counter() - start, "cached; the whole drive")


def run() -> Iterator[Row]:
    with launch_chromium() as browser:
        yield start_up(browser)
        with serving() as server, watched_page(browser) as page:
            page.goto(server.url() if os.environ.get("CPVIZ_DATA") else server.url(limit=20))
            await_frame(page)
            _scored(page)
            yield next_frame(page)
            yield from other_pages(page)
            yield from exports(page)
