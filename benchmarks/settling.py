"""From an empty cache to settled figures for both tasks on Inspect, in Chromium.

CPVIZ_DATA names the data, CPVIZ_LIMIT the number of frames, and CPVIZ_BASELINE a checkout of
another version to time beside this one. Compiled graphs are made anew too.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.timing import Row
from tests.browser import launch_chromium
from tests.dashboard.driving import await_frame, await_idle
from tests.dashboard.harness import serving

_QUIET_MS = 2000


def settle(browser: Any, view: dict[str, str], **environment: str) -> float:
    with tempfile.TemporaryDirectory() as empty, browser.new_page() as page:
        page.set_default_timeout(0)
        start = time.perf_counter()
        with serving(CPVIZ_CACHE=empty, **environment) as server:
            page.goto(server.url(**view))
            await_frame(page)
            # One job's end may start the next.
            while True:
                await_idle(page, polling=250)
                seconds = time.perf_counter() - start
                page.wait_for_timeout(_QUIET_MS)
                if not page.get_by_test_id("stProgress").count():
                    return seconds


def run() -> Iterator[Row]:
    other = os.environ.get("CPVIZ_BASELINE", "")
    with launch_chromium() as browser:
        for weather in ("clear", "fog"):
            view = {"weather": weather, "limit": os.environ.get("CPVIZ_LIMIT", "")}
            before = other and settle(browser, view, PYTHONPATH=other, PYTHONSAFEPATH="1")
            yield Row(f"Settling in {weather}", other, before or None, settle(browser, view))
