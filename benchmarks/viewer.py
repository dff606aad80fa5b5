"""The canvas viewer in Chromium, with segmentation and boxes on a frame of KITTI's size.

The predictions are made up, at the default segmenter's resolution, so no model runs.
"""

import os
import statistics
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from typing import Any
from unittest.mock import patch

from benchmarks.timing import Row
from tests.browser import launch_chromium, watched_page
from tests.render.viewer_app import serving_viewer

_SIZE_WH = (1242, 375)
_DRAG_STEPS = 40
_RELEASES = 15

# Reading a pixel and a size makes the browser finish the canvas and the layout.
_TIME_REPAINTS = """(canvas) => {
  window.times = [];
  addEventListener("input", (event) => {
    canvas.getContext("2d").getImageData(0, 0, 1, 1);
    document.body.offsetHeight;
    times.push(performance.now() - event.timeStamp);
  });
}"""
_TIME_RELOADS = """() => {
  window.times = [];
  let released;
  addEventListener("pointerup", (event) => (released = event.timeStamp), true);
  const note = () => released && times.push(performance.now() - released);
  document.addEventListener("load", note, true);
}"""
_TIME_FRAMES = """(canvas) => {
  window.times = [];
  const context = canvas.getContext("2d");
  context.drawImage = (...given) => {
    CanvasRenderingContext2D.prototype.drawImage.apply(context, given);
    if (canvas.closest(".filming")) times.push(performance.now());
  };
}"""


def _seconds(page: Any) -> list[float]:
    return [milliseconds / 1000 for milliseconds in page.evaluate("times")]


def _drag(page: Any) -> list[float]:
    page.locator("canvas").evaluate(_TIME_REPAINTS)
    slider = page.get_by_label("α", exact=True)
    slider.hover()
    track = slider.bounding_box()
    page.mouse.down()
    for end in (0, 1, 0):
        page.mouse.move(track["x"] + end * track["width"], track["y"] + 5, steps=_DRAG_STEPS)
    page.mouse.up()
    return _seconds(page)


def _plain_releases(page: Any) -> list[float]:
    page.wait_for_function("document.querySelector('[data-testid=stImage] img')?.complete")
    page.evaluate(_TIME_RELOADS)
    area = page.get_by_test_id("stSlider").bounding_box()
    for release in range(1, _RELEASES + 1):
        page.get_by_test_id("stSliderThumbValue").locator("..").hover()
        page.mouse.down()
        # From end to end, since a neighbouring α may give the same picture, which never loads.
        share = 0.1 + 0.6 * (release % 2) + 0.015 * release
        page.mouse.move(area["x"] + area["width"] * share, area["y"] + 40, steps=2)
        page.mouse.up()
        page.wait_for_function(f"times.length >= {release}")
    return _seconds(page)


def _playback(page: Any) -> list[float]:
    page.locator("canvas").evaluate(_TIME_FRAMES)
    page.get_by_label("Play or pause").click()
    page.wait_for_function("times.length >= 35", polling=500)
    return [later - earlier for earlier, later in pairwise(_seconds(page)[:35])]


def run() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, CPVIZ_CACHE=folder),
        serving_viewer(_SIZE_WH) as address,
        launch_chromium() as browser,
        watched_page(browser) as page,
    ):
        page.set_default_timeout(300_000)
        page.goto(f"{address}?show=plain")
        plain = _plain_releases(page)
        page.goto(address)
        page.wait_for_selector(".viewer:not(.loading)")
        drags = _drag(page)
        page.goto(f"{address}?show=film")
        page.wait_for_selector(".viewer:not(.loading)")
        gaps = _playback(page)
    slow = statistics.quantiles(drags, n=20)[-1]
    yield Row(
        "α drag to repaint at 1242×375",
        "st.slider with st.image",
        statistics.median(plain),
        statistics.median(drags),
        f"medians; 95% of {len(drags)} repaints within {slow * 1000:.1f} ms",
    )
    yield Row(
        "Playback, from frame to frame",
        "",
        None,
        statistics.mean(gaps),
        f"{1 / statistics.mean(gaps):.1f} frames a second; longest {max(gaps) * 1000:.0f} ms",
    )
