"""The stopwatch and the result row that all benchmarks share."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch


@dataclass(frozen=True)
class Row:
    work: str
    baseline: str
    baseline_seconds: float | None
    seconds: float
    note: str = ""


def memory_mib(process: int | str, field: str) -> float:
    """VmRSS, or its peak VmHWM, on Linux. `getrusage` would start from the parent's peak."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) / 1024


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
