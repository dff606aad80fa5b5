"""Every CUDA test and timing, each beside its target. It downloads nothing, and fails on a miss."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from benchmarks import models
from benchmarks.conformal import street_like
from benchmarks.timing import Row, best_time
from cpviz.conformal.calibrator import Evidence, calibrate
from cpviz.conformal.rules.pixel_sets import Sets
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.core.choices import Task
from cpviz.core.classes import CITYSCAPES, is_dynamic

_FRAMES = 64
_ALPHAS = (0.05, 0.1, 0.2)
_SUMMARIES_A_SECOND = 5000
_TIMES_STOCK = 3
_TEST_SECONDS = 240

Judged = tuple[Row, str, bool]
"""A row, its target, and whether that is met."""


def _tests() -> Judged:
    command = [sys.executable, "-m", "pytest", "-q", "-m", "cuda and not weights", "tests"]
    codes = []

    def run_tests() -> None:
        root = Path(__file__).parents[1]
        try:
            done = subprocess.run(command, cwd=root, stdout=sys.stderr, timeout=_TEST_SECONDS)
        except subprocess.TimeoutExpired:
            return
        codes.append(done.returncode)

    return Row("The CUDA tests", "", None, best_time(run_tests, 1)), "all pass", codes == [0]


def _thresholds(probabilities: Tensor, truth: Tensor) -> Tensor:
    groups = ["dynamic" if is_dynamic(name) else "static" for name in CITYSCAPES]
    rule = Sets(Task.SEGMENTATION, CITYSCAPES, groups)
    evidence = Evidence.of_frames(rule.losses(summarise_pixels(probabilities, truth)))
    return calibrate(rule, evidence).levels(_ALPHAS, evidence.signals).cpu()


def _conformal(device: str) -> Iterator[Judged]:
    frames = street_like(_FRAMES, device=device)
    seconds = best_time(lambda: summarise_pixels(*frames).to("cpu"), 10) / _FRAMES
    row = Row("Summarise a KITTI frame", "", None, seconds, f"{1 / seconds:,.0f} frames a second")
    yield row, f"{_SUMMARIES_A_SECOND:,} a second", seconds * _SUMMARIES_A_SECOND <= 1

    on_cpu, found = [each.cpu() for each in frames], []
    theirs = best_time(lambda: found.append(_thresholds(*on_cpu)), 1)
    ours = best_time(lambda: found.append(_thresholds(*frames)), 2)
    row = Row(f"Calibrate on {_FRAMES} frames", "the CPU", theirs, ours)
    yield row, "equal thresholds", torch.equal(found[0], found[-1])


def _all() -> Iterator[Judged]:
    yield from _conformal("cuda")
    for row in models.run(every_form=False):
        met = (row.baseline_seconds or 0) >= _TIMES_STOCK * row.seconds
        yield row, f"{_TIMES_STOCK}× stock", met
    torch.cuda.empty_cache()
    yield _tests()


def run() -> Iterator[Row]:
    if not torch.cuda.is_available():
        sys.exit("This needs a CUDA device, and there is none.")
    missed = 0
    for row, target, met in _all():
        missed += not met
        verdict = f"{'met' if met else 'MISSED'}: {target}"
        yield replace(row, note="; ".join(filter(None, (verdict, row.note))))
    if missed:
        sys.exit(f"Targets missed on {torch.cuda.get_device_name()}: {missed}.")
