"""Records the README's animation: `python -m benchmarks.animation`."""

import io

import numpy as np
import PIL.Image

from cpviz.core.storage import ASSETS
from tests.browser import launch_chromium
from tests.dashboard.driving import await_frame, await_idle, press
from tests.dashboard.harness import serving

_SIZE = {"width": 1280, "height": 660}
_OPENING, _STRICT = 0.765, 0.3
"""Places on the slider's track."""


def main() -> None:
    frames, milliseconds = [], []
    with launch_chromium() as browser, serving() as server:
        page = browser.new_page(viewport=_SIZE)
        page.goto(server.url())
        await_frame(page)

        def hold(duration: int, settle: bool = True) -> None:
            if settle:
                page.wait_for_timeout(3000)
                await_idle(page)
            frames.append(PIL.Image.open(io.BytesIO(page.screenshot())))
            milliseconds.append(duration)

        hold(1500)
        track = page.get_by_role("slider", name="α", exact=True).bounding_box()
        for start, stop in ((_OPENING, _STRICT), (_STRICT, _OPENING)):
            for step, place in enumerate(np.linspace(start, stop, 8)):
                page.mouse.move(
                    track["x"] + place * track["width"], track["y"] + track["height"] / 2
                )
                if start == _OPENING and not step:
                    page.mouse.down()
                hold(900 if step == 7 else 150, settle=False)
        page.mouse.up()
        for weather in ("Fog", "Rain", "Night"):
            press(page, weather)
            page.mouse.move(0, _SIZE["height"])
            hold(1500)
    first, *rest = frames
    path = ASSETS / "screenshots" / "demo.webp"
    first.save(path, save_all=True, append_images=rest, duration=milliseconds, loop=0, quality=70)


if __name__ == "__main__":
    main()
