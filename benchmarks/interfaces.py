"""Other people's models through the API, the command line and the page, from an empty cache.

CPVIZ_TEST_DATA names the real data. `python -m benchmarks.interfaces FOLDER` only writes the
large case, for the other benchmarks.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from benchmarks.settling import settle
from benchmarks.timing import Row, best_time
from cpviz.data.layouts import open_dataset
from tests.browser import launch_chromium

_KITTI_FRAMES = 7481
_BOXES = 100


def write_large(folder: Path, count: int) -> Path:
    """KITTI's frames, each many times with its columns shuffled in strips, and a results file."""
    source, random = Path(os.environ["CPVIZ_TEST_DATA"]) / "kitti_object", np.random.default_rng(0)
    frames, results = [entry.load() for entry in open_dataset(source).entries], []
    for part in ("image_2", "label_2"):
        (folder / "data" / part).mkdir(parents=True)
    for number in range(count):
        frame, name = frames[random.integers(len(frames))], f"{number:06d}"
        strips = np.array_split(frame.image, 16, axis=1)
        picture = np.hstack([strips[at] for at in random.permutation(len(strips))])
        PIL.Image.fromarray(picture).save(folder / "data" / "image_2" / f"{name}.jpg")
        labels = source / "training" / "label_2" / f"{frame.name}.txt"
        shutil.copy(labels, folder / "data" / "label_2" / f"{name}.txt")
        assert frame.objects is not None
        for box in range(_BOXES * bool(len(frame.objects))):
            xyxy = frame.objects.xyxy[box % len(frame.objects)] + random.normal(0, 1 + box / 4, 4)
            results.append(
                {
                    "image_id": name,
                    "category_name": ("car", "person")[box // len(frame.objects) % 2],
                    "bbox": [
                        *xyxy[:2].round(1).tolist(),
                        *abs(xyxy[2:] - xyxy[:2]).round(1).tolist(),
                    ],
                    "score": round(random.random() / (1 + box / 4), 4),
                }
            )
    (folder / "results.json").write_text(json.dumps(results))
    return folder


def _case(browser: Any, name: str, data: Path, task: str, model: str, limit: int) -> Iterator[Row]:
    call = f"import cpviz; cpviz.evaluate({str(data)!r}, {task!r}, model={model!r}, limit={limit})"
    options = ["--task", task, "--model", model, "--limit", str(limit)]
    commands = {"API": ["-c", call], "CLI": ["-m", "cpviz", "evaluate", str(data), *options]}
    for interface, words in commands.items():
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | {"CPVIZ_CACHE": empty}
            work = partial(
                subprocess.run,
                [sys.executable, *words],
                env=environment,
                capture_output=True,
                check=True,
            )
            first, again = best_time(work, 1), best_time(work, 1)
        yield Row(
            f"{name}, {limit:,} frames, {interface}", "", None, first, f"cached {again:.1f} s"
        )
    if task != "classification":
        view = {"task": task} | ({"limit": str(limit)} if limit < _KITTI_FRAMES else {})
        seconds = settle(browser, view, CPVIZ_DATA=str(data), CPVIZ_MODELS=model)
        yield Row(f"{name}, {limit:,} frames, page", "", None, seconds)


def run() -> Iterator[Row]:
    real = Path(os.environ["CPVIZ_TEST_DATA"])
    with launch_chromium() as browser, tempfile.TemporaryDirectory() as scratch:
        case = partial(_case, browser)
        yield from case("DETR", real / "kitti_object", "detection", "facebook/detr-resnet-50", 10)
        yield from case(
            "ResNet-50", real / "imagenet_sample", "classification", "microsoft/resnet-50", 200
        )
        for count in (100, _KITTI_FRAMES):
            made = write_large(Path(scratch) / str(count), count)
            yield from case(
                "Results", made / "data", "detection", str(made / "results.json"), count
            )


if __name__ == "__main__":
    write_large(Path(sys.argv[1]), _KITTI_FRAMES)
