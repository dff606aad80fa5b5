"""The first picture of the generated scenes' static site, or of the one in CPVIZ_SITE."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from benchmarks.timing import Row
from tests.browser import launch_chromium, static_host, watched_page

_VISITS = 5
_NOTE_FIRST_PAINT = """const { putImageData } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.putImageData = function (...given) {
  putImageData.apply(this, given);
  if (this.canvas.width > 1) requestAnimationFrame(() => (window.painted ??= performance.now()));
};"""
_AWAIT_PAINT = """async () => {
  while (!window.painted) await new Promise((wake) => setTimeout(wake, 50));
  return painted;
}"""
_BYTES = """() => performance.getEntries()
  .filter((each) => each.transferSize && each.startTime <= painted)
  .reduce((sum, each) => sum + each.transferSize, 0)"""


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        if not (folder := os.environ.get("CPVIZ_SITE")):
            command = ["cpviz", "report", "generated", "--out", folder := scratch]
            subprocess.run([sys.executable, "-m", *command], check=True, stdout=sys.stderr)
        seconds = []
        with static_host(folder) as host, launch_chromium() as browser:
            for _ in range(_VISITS):
                with watched_page(browser) as page:
                    page.add_init_script(_NOTE_FIRST_PAINT)
                    page.goto(host)
                    seconds.append(page.evaluate(_AWAIT_PAINT) / 1000)
                    size = page.evaluate(_BYTES)
    note = f"median of {_VISITS} first visits; {size / 1e6:.2f} MB, uncompressed"
    yield Row("A site's first picture", "", None, statistics.median(seconds), note)
