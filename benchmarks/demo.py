"""The prepared scenes in Chromium, as a new user meets them: no weights, no cache, no hub.

Each click is timed once, as only the first has work to do.
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.timing import Row, best_time
from cpviz.weather import KINDS
from tests.browser import LAPTOP, launch_chromium
from tests.dashboard.driving import await_idle, go_to, press
from tests.dashboard.harness import serving

_READING_MS = 2000
_MEASURED = "() => [...cards.querySelectorAll('tr.measured')].map((row) => row.textContent)"


def _until_measured(page: Any, click: Callable[[], object]) -> float:
    """Until both cards show other test figures."""
    page.wait_for_timeout(_READING_MS)
    page.locator(".viewer").evaluate("node => { window.cards = node }")
    before, start = page.evaluate(_MEASURED), time.perf_counter()
    click()
    page.wait_for_function(
        f"(old) => ({_MEASURED})().filter((row, at) => row !== old[at]).length === 2", arg=before
    )
    return time.perf_counter() - start


def _row(work: str, times: list[float]) -> Row:
    return Row(work, "", None, statistics.median(times), f"median; at most {max(times):.2f} s")


def _page(page: Any, title: str, shown: str) -> Row:
    page.wait_for_timeout(_READING_MS)

    def work() -> None:
        go_to(page, title)
        page.locator(shown).first.wait_for()

    return Row(f"Opening {title}", "", None, best_time(work, 1))


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as empty, launch_chromium() as browser:
        page = browser.new_page(viewport=LAPTOP)
        start = time.perf_counter()
        with serving(CPVIZ_CACHE=empty, HF_HUB_CACHE=empty, HF_HUB_OFFLINE="1") as server:
            page.goto(server.url())
            page.locator(".card .standing").get_by_text("Guaranteed", exact=True).nth(1).wait_for()
            page.locator(".js-plotly-plot .scatterlayer .trace").first.wait_for()
            page.locator(".js-plotly-plot").nth(1).wait_for()
            yield Row("`cpviz` to two guarantees and curves", "", None, time.perf_counter() - start)
            await_idle(page)

            def timed(option: str) -> float:
                return _until_measured(page, lambda: press(page, option))

            yield _row("Another mode", [*map(timed, ("MC dropout", "TTA", "Hybrid"))])
            timed("Vanilla")
            yield _row("Another weather", [timed(kind.capitalize()) for kind in KINDS[::-1]])
            slider = page.get_by_role("slider", name="Severity")
            steps = [_until_measured(page, lambda: slider.press("ArrowLeft")) for _ in range(2)]
            yield _row("Another severity", steps)
            timed("Clear")
            yield _page(page, "Weather", ".js-plotly-plot .heatmaplayer image")
            yield _page(page, "Failures", ".cp-card-title")
            yield _page(page, "Tour", ".viewer[data-frame]")
