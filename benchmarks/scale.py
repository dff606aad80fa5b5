"""Time and memory against the number of frames, and the command line's own delays.

Frames are small and the model is tiny, so that cpviz's own work is what is timed.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cpviz.evaluation.study import Study
from cpviz.scoring.setups import Setup

from benchmarks.timing import Row, best_time, memory_mib
from cpviz.core.choices import Task
from cpviz.core.storage import cache_dir
from cpviz.data.layouts import open_dataset
from cpviz.evaluation.experiment import Experiment

SIZES = (200, 2000, 7481)


def _evaluate(folder: Path, model: str, frames: int) -> tuple[float, float, float]:
    """Seconds, then the megabytes of the peak and of the records alone."""
    os.environ["CPVIZ_CACHE"] = str(folder / f"cache-{frames}")
    start = time.perf_counter()
    experiment = Experiment(
        open_dataset(folder / "data"), Setup(Task.SEGMENTATION, model), limit=frames
    )
    Study(experiment).run().results([0.2, 0.1, 0.05])
    seconds, peak = time.perf_counter() - start, memory_mib("self", "VmHWM")
    records = (cache_dir() / "records").glob("*/*")
    return seconds, peak, sum(each.stat().st_size for each in records) / 2**20


def _python(*words: object) -> float:
    command = [sys.executable, *map(str, words)]
    return best_time(lambda: subprocess.run(command, check=True, capture_output=True), 3)


def run() -> Iterator[Row]:
    from tests.streets import tiny_model, write_streets

    yield Row("cpviz --help", "", None, _python("-m", "cpviz", "--help"))
    with tempfile.TemporaryDirectory() as name:
        os.environ["CPVIZ_HOME"], folder = name, Path(name)
        data, model = write_streets(folder / "data", SIZES[-1]), tiny_model(Task.SEGMENTATION)
        opening = f"from cpviz.data.layouts import open_dataset; open_dataset({str(data)!r})"
        yield Row(
            f"Open {SIZES[-1]:,} frames, with Python's start", "", None, _python("-c", opening)
        )
        context = multiprocessing.get_context("spawn")
        for frames in SIZES:
            with ProcessPoolExecutor(1, context) as fresh:
                seconds, peak, records = fresh.submit(_evaluate, folder, model, frames).result()
            note = f"{1000 * seconds / frames:.1f} ms a frame; peak {peak:,.0f} MB"
            note += f"; records {records:,.0f} MB"
            yield Row(f"Evaluate {frames:,} frames", "", None, seconds, note)
        os.environ["CPVIZ_CACHE"] = str(folder / f"cache-{SIZES[0]}")
        words = ("evaluate", data, "--task", "segmentation", "--model", model, "--limit", SIZES[0])
        for splits in (1, 200):
            seconds = _python("-m", "cpviz", *words, "--splits", splits)
            yield Row(
                f"cpviz evaluate --splits {splits}, {SIZES[0]} cached frames", "", None, seconds
            )
