"""Time, memory and cache space against the number and the size of frames.

Each case runs in a fresh process, from an empty cache. Times are CPU time on one thread for each
step, so that they do not depend on what else the machine is doing.
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import PIL.Image
import torch

import cpviz
from benchmarks.timing import Row, best_time, memory_mib
from cpviz.api.datasets import experiment
from cpviz.core.choices import DEFAULT_ALPHAS, Task
from cpviz.core.storage import cache_dir
from cpviz.data.layouts import open_dataset, open_pictures
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.running import evaluate
from cpviz.render.export.prediction_files import write_predictions
from cpviz.render.layers import ALPHAS
from cpviz.scoring.store import store
from tests.scoring.stand_in import StandIn, write_frames

Value = TypeVar("Value")
SIZES = tuple(map(int, os.environ.get("CPVIZ_SCALE_FRAMES", "2000,100000").split(",")))
_KITTI_OBJECT_FRAMES = 7481
_MANY_CLASSES = tuple(f"class_{number}" for number in range(150))


def _fresh(folder: Path, work: Callable[..., Value], *given: object) -> tuple[Value, float, float]:
    """The result, the CPU seconds, and the peak memory in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measured, tempfile.mkdtemp(dir=folder), work, *given).result()


def _measured(cache: str, work: Callable[..., Value], *given: object) -> tuple[Value, float, float]:
    os.environ["CPVIZ_CACHE"], start = cache, time.process_time()
    torch.set_num_threads(1)
    result = work(*given)
    return result, time.process_time() - start, memory_mib("self", "VmHWM") * 2**20 / 1e6


def _evaluate_small(data: Path) -> None:
    evaluate(Experiment(open_dataset(data), StandIn())).results(DEFAULT_ALPHAS)


def _many_frames(folder: Path) -> Iterator[Row]:
    peaks = []
    for frames in SIZES:
        data = write_frames(folder / f"small-{frames}", frames)
        _, seconds, peak = _fresh(folder, _evaluate_small, data)
        peaks.append(peak)
        note = f"{1000 * seconds / frames:.2f} ms a frame; peak {peak:,.0f} MB"
        if frames > SIZES[0]:
            note += f", {1000 * (peak - peaks[0]) / (frames - SIZES[0]):.1f} kB a further frame"
        yield Row(f"Evaluate {frames:,} small frames", "", None, seconds, note)


def _write_large(folder: Path, size_wh: tuple[int, int], frames: int) -> Path:
    random = np.random.default_rng(0)
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
    for number in range(frames):
        picture = PIL.Image.fromarray(random.integers(256, size=(24, 32, 3), dtype=np.uint8))
        picture.resize(size_wh).save(folder / "images" / f"{number}.jpg")
        mask = PIL.Image.fromarray(random.integers(150, size=(24, 32), dtype=np.uint8))
        mask.resize(size_wh, PIL.Image.Resampling.NEAREST).save(folder / "masks" / f"{number}.png")
    (folder / "classes.txt").write_text("\n".join(_MANY_CLASSES))
    return folder


def _evaluate_large(data: Path, model: Path) -> None:
    cpviz.evaluate(data, "segmentation", model=model)


def _predict_large(photo: Path, model: Path, small: Path) -> None:
    predictor = cpviz.calibrate(small, "segmentation", model=model, shift="none")
    out = Path(tempfile.mkdtemp(dir=small.parent))
    write_predictions(predictor, open_pictures(photo), 0.1, out, lambda *_: None)


def _large_frames(folder: Path) -> Iterator[Row]:
    import transformers

    from tests.models.tiny import save_segmenter

    # As SegFormer does, it answers with 128 × 128 maps.
    model = save_segmenter(folder / "segmenter", _MANY_CLASSES)
    transformers.SegformerImageProcessorPil().save_pretrained(model)
    small = _write_large(folder / "few", (64, 48), 4)
    wide = _write_large(folder / "wide", (2048, 1024), 2)
    photos = _write_large(folder / "photos", (4000, 3000), 2)
    for title, work, given in (
        ("Predict one 12 MP photo", _predict_large, (photos / "images" / "0.jpg", model, small)),
        ("Evaluate two 2048 × 1024 frames", _evaluate_large, (wide, model)),
        ("Evaluate two 12 MP photos", _evaluate_large, (photos, model)),
    ):
        _, seconds, peak = _fresh(folder, work, *given)
        yield Row(f"{title}, 150 classes", "", None, seconds, f"peak {peak:,.0f} MB")


def _full_size_maps(folder: Path) -> Row:
    data, logits = _write_large(folder / "mapped", (2048, 1024), 2), folder / "logits"
    logits.mkdir()
    (logits / "classes.txt").write_text("\n".join(_MANY_CLASSES))
    coarse = 4 * np.random.default_rng(0).standard_normal((150, 32, 64), np.float32)
    np.save(logits / "0.npy", coarse.astype(np.float16).repeat(32, 1).repeat(32, 2))
    os.link(logits / "0.npy", logits / "1.npy")
    _, seconds, peak = _fresh(folder, _evaluate_large, data, logits)
    title = "Evaluate two 2048 × 1024 frames from files of 150 full-size maps"
    return Row(title, "", None, seconds, f"peak {peak:,.0f} MB")


def _command_seconds(*words: object) -> float:
    def cpu_seconds() -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-m", "cpviz", *map(str, words)]
        subprocess.run(command, check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    return min(cpu_seconds() for _ in range(3))


def _kitti(folder: Path, data: Path) -> Iterator[Row]:
    """The default models on real frames."""
    os.environ["CPVIZ_CACHE"] = str(folder / "kitti")
    evaluation = evaluate(experiment(data, Task.SEGMENTATION))
    evaluation.at(0.1)
    seconds = best_time(lambda: evaluation.results(ALPHAS), 1)
    yield Row(f"Results at {len(ALPHAS)} α, {evaluation.scored} frames", "", None, seconds)
    seconds = _command_seconds("evaluate", data, "--task", Task.SEGMENTATION)
    yield Row(f"cpviz evaluate, {evaluation.scored} cached frames", "", None, seconds)
    kinds = ("predictions", "records")

    def taken() -> np.ndarray:
        files = [(cache_dir() / kind).glob("*/*") for kind in kinds]
        return np.array([sum(512 * each.stat().st_blocks for each in own) for own in files])

    pixels = taken()
    detected = evaluate(experiment(data, Task.DETECTION, limit=20)).scored
    a_frame = pixels / evaluation.scored + (taken() - pixels) / detected
    note = "; ".join(
        f"{kind} {size / 1e3:.0f} kB a frame, {size * _KITTI_OBJECT_FRAMES / room:.0%} of the room"
        for kind, size in zip(kinds, a_frame, strict=True)
        if (room := store(kind).limit)
    )
    yield Row(f"Cache for both tasks on {_KITTI_OBJECT_FRAMES:,} frames", "", None, 0, note)


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        yield from _large_frames(Path(name))
        yield _full_size_maps(Path(name))
        if real := os.environ.get("CPVIZ_TEST_DATA"):
            yield from _kitti(Path(name), Path(real) / "kitti_semantics")
        yield from _many_frames(Path(name))
