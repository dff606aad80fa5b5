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


def _settle(browser: Any, weather: str, **environment: str) -> float:
    limit = {"limit": os.environ["CPVIZ_LIMIT"]} if "CPVIZ_LIMIT" in os.environ else {}
    with tempfile.TemporaryDirectory() as empty, browser.new_page() as page:
        page.set_default_timeout(0)
        start = time.perf_counter()
        with serving(CPVIZ_CACHE=empty, **environment) as server:
            page.goto(server.url(weather=weather, **limit))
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
            before = other and _settle(browser, weather, PYTHONPATH=other, PYTHONSAFEPATH="1")
            yield Row(f"Settling in {weather}", other, before or None, _settle(browser, weather))
