"""Doing work ahead of its consumer, with bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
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


def surviving(work: Callable[[Item], Result], item: Item) -> Result | FrameError:
    """One bad frame must not sink a run."""
    try:
        return work(item)
    except FrameError as error:
        return error.with_traceback(None)
