"""Each weather effect beside albumentations' matching one, on one core.

albumentations is no dependency of cpviz; docs/speed.md says how to add it for this run.
"""

import os
from collections.abc import Iterator
from functools import partial

import cv2

from benchmarks.timing import Row, best_time
from cpviz.data.scenes import generated_scenes
from cpviz.weather import BANK, SEVERITIES, Weather, apply_weather

_REPEATS = 15
# Both sides run at their strongest. albumentations has no night, so it only darkens.
_RIVALS = {
    "fog": ("RandomFog", {"fog_coef_range": (1, 1)}),
    "rain": ("RandomRain", {"rain_type": "torrential"}),
    "snow": ("RandomSnow", {"method": "texture"}),
    "night": ("RandomBrightnessContrast", {"brightness_limit": (-0.6, -0.6)}),
}


def run() -> Iterator[Row]:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    try:
        import albumentations
    except ImportError:
        raise SystemExit("This benchmark needs albumentations: see docs/speed.md.") from None

    cv2.setNumThreads(1)
    scene = generated_scenes(1).entries[0]
    image = scene.load().image
    for kind in BANK:
        weather = Weather(kind, SEVERITIES[-1])
        name, settings = _RIVALS[kind]
        rival = getattr(albumentations, name)(**settings, p=1)
        rival.set_random_seed(0)
        yield Row(
            f"{weather} at 1242×375",
            f"albumentations {albumentations.__version__} {name}",
            best_time(partial(rival, image=image), _REPEATS),
            best_time(partial(apply_weather, image, weather, 0), _REPEATS),
            "the baseline only changes brightness" if kind == "night" else "",
        )
    yield Row("One generated scene with labels", "", None, best_time(scene.load))
