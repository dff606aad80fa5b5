"""Progress and remarks go to standard error, so that standard output holds only results."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from cpviz.core.progress import Progress

_SECONDS_BETWEEN_LOG_LINES = 10


def remark(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def counted_frames(count: int) -> str:
    return "1 frame" if count == 1 else f"{count} frames"


def thresholds_text(thresholds: Mapping[str, float]) -> str:
    if not thresholds:
        return "Each frame gets its own thresholds, which `predict` writes to predictions.json."
    return f"Thresholds: {', '.join(f'{name} {value:.4g}' for name, value in thresholds.items())}."


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """A bar on a terminal, and an occasional line in a log."""
    if not sys.stderr.isatty():
        last, ended = time.monotonic(), set[str]()

        def log(stage: str, done: int, total: int) -> None:
            nonlocal last
            is_news = done == total and (kind := stage.rpartition(" · ")[2]) not in ended
            if is_news:
                ended.add(kind)
            if is_news or time.monotonic() - last > _SECONDS_BETWEEN_LOG_LINES:
                last = time.monotonic()
                remark([f"{stage}: {done}/{total}"])

        yield log
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("Starting")
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total
        )
