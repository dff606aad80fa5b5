"""How long work reports on itself."""

import time
from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with (stage, done, total). It may raise to stop the work."""

_SHORTEST_WAIT_S = 1.5
_WAIT_PER_SECOND_SPENT = 5


def no_progress(stage: str, done: int, total: int) -> None:
    """For callers that do not watch."""


class Pace:
    """Make each interim result inside `with`, so that they take a small share of the time."""

    def __init__(self) -> None:
        self._entered = time.monotonic()
        self._next = self._entered + _SHORTEST_WAIT_S

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def __enter__(self) -> None:
        self._entered = time.monotonic()

    def __exit__(self, *error: object) -> None:
        now = time.monotonic()
        self._next = now + max(_SHORTEST_WAIT_S, _WAIT_PER_SECOND_SPENT * (now - self._entered))
