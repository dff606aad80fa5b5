"""The dashboard in Chromium: starting, stepping through frames and changing pages.

It runs the default models on the generated scenes, and first waits for whatever is not cached.
`python -m benchmarks.pages --soak MINUTES` watches a shared server's memory instead.
"""

import argparse
import random
import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.timing import Row
from cpviz.core.choices import Mode
from cpviz.ui.shell import PAGES
from cpviz.weather import KINDS
from tests.browser import launch_chromium, watched_page
from tests.models import tiny
from tests.ui.driving import await_frame, await_idle, go_to
from tests.ui.harness import serving, write_street

_REPEATS = 5
_VISITORS = 8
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


def _step(page: Any, frame: int) -> float:
    press = "dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowRight'}))"
    viewer = page.locator(".viewer").element_handle()
    viewer.evaluate("node => window.timedViewer = node")
    return _timed_in_page(page, press, f"timedViewer.dataset.frame === 'generated-{frame:03d}'")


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
    frames = range(1, _REPEATS + 1)
    for _ in frames:
        page.keyboard.press("ArrowRight")
        _scored(page)
    for frame in reversed(frames):
        page.keyboard.press("ArrowLeft")
        await_frame(page, f"generated-{frame - 1:03d}")
    seconds = statistics.median(_step(page, frame) for frame in frames)
    return Row("Next frame, both tasks", "", None, seconds, f"cached; median of {_REPEATS}")


def other_pages(page: Any) -> Iterator[Row]:
    for title in PAGES.values():
        go_to(page, title)
        _scored(page)
        seconds = statistics.median(_open(page, title) for _ in range(_REPEATS))
        yield Row(f"Opening {title}", "", None, seconds, f"cached; median of {_REPEATS}")


def run() -> Iterator[Row]:
    with launch_chromium() as browser:
        yield start_up(browser)
        # The Weather page alone scores each frame in 21 weathers.
        with serving() as server, watched_page(browser) as page:
            page.goto(server.url(limit=20))
            await_frame(page)
            _scored(page)
            yield next_frame(page)
            yield from other_pages(page)


def soak(minutes: float) -> Iterator[tuple[float, int, float]]:
    """Eight visitors switch tiny models. Yields minutes, views and the server's MiB (Linux)."""
    draw = random.Random(0).choice
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as running:
        folder = Path(scratch)
        segmenters = [tiny.save_clipseg(folder / "a"), tiny.save_dinov2(folder / "b")]
        segmenters.append(tiny.save_segmenter(folder / "c"))
        detectors = [tiny.save_owlvit(folder / "d"), tiny.save_grounding_dino(folder / "e")]
        private = {"CPVIZ_CACHE": str(folder / "cache"), "CPVIZ_HOME": str(folder / "home")}
        server = running.enter_context(
            serving(
                [write_street(folder / "street")],
                [*segmenters, *detectors],
                CPVIZ_SHARED="1",
                **private,
            )
        )
        browser = running.enter_context(launch_chromium())
        pages = [running.enter_context(watched_page(browser)) for _ in range(_VISITORS)]
        start, views = time.monotonic(), 0
        while (elapsed := (time.monotonic() - start) / 60) < minutes:
            for page in pages:
                view = {
                    "segmenter": draw(segmenters),
                    "detector": draw(detectors),
                    "detector_prompts": f"car, {draw(['person', 'truck', 'bus', 'train'])}",
                    "mode": draw(list(Mode)),
                    "weather": draw(["clear", *KINDS]),
                }
                page.goto(server.url(**view), wait_until="commit")
            for page in pages:
                await_frame(page)
            views += len(pages)
            status = Path(f"/proc/{server.pid}/status").read_text()
            yield elapsed, views, int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=soak.__doc__)
    parser.add_argument("--soak", type=float, default=15, metavar="MINUTES")
    for minute, views, mebibytes in soak(parser.parse_args().soak):
        print(f"{minute:5.1f} min  {views:5d} views  {mebibytes:6.0f} MiB", flush=True)
