"""The stopwatch and the result row that all benchmarks share."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Row:
    work: str
    baseline: str
    baseline_seconds: float | None
    seconds: float
    note: str = ""


def best_time(work: Callable[[], object], repeats: int = 5) -> float:
    """The shortest of `repeats` runs, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)
