"""Doing work ahead of its consumer, with bounded memory."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from itertools import islice
from typing import TypeVar

from cpviz.core.errors import FrameError

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(
    executor: Executor, work: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Like `executor.map`, but never more than `ahead` items in front of the consumer."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


class Batcher:
    """Batches that grow while they are quick, so that other work never waits long for one."""

    def __init__(self, seconds: float, largest: int) -> None:
        self._seconds, self._largest, self._size = seconds, largest, 1

    def batches(self, items: Iterable[Item]) -> Iterator[list[Item]]:
        waiting = iter(items)
        while batch := list(islice(waiting, self._size)):
            yield batch

    def timed(self, batches: Iterable[list[Result]]) -> Iterator[list[Result]]:
        """Pass on the results of `batches`, and learn from the time between them."""
        start = time.monotonic()
        for batch in batches:
            yield batch
            seconds, start = time.monotonic() - start, time.monotonic()
            fits = int(len(batch) * self._seconds / max(seconds, 1e-3))
            self._size = max(1, min(fits, 2 * self._size, self._largest))


def surviving(work: Callable[[Item], Result], item: Item) -> Result | FrameError:
    """One bad frame must not sink a run."""
    try:
        return work(item)
    except FrameError as error:
        return error.with_traceback(None)
