"""A shared server's memory while visitors keep switching models: `python -m benchmarks.soak`."""

import argparse
import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.timing import memory_mib
from cpviz.core.choices import Mode
from cpviz.weather import KINDS
from tests.browser import LIGHT, launch_chromium, watched_page
from tests.dashboard.driving import await_frame
from tests.dashboard.harness import serving, write_street
from tests.models import tiny

_VISITORS = 8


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
        pages = [running.enter_context(watched_page(browser, **LIGHT)) for _ in range(_VISITORS)]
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
            yield elapsed, views, memory_mib(server.pid, "VmRSS")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=soak.__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    for minute, views, mebibytes in soak(parser.parse_args().minutes):
        print(f"{minute:5.1f} min  {views:5d} views  {mebibytes:6.0f} MiB", flush=True)
