"""How often a long job stops to work out what it has found so far."""

import time

_SHORTEST_WAIT_S = 1.5
_WAIT_PER_SECOND_SPENT = 5


class Pace:
    """Make each interim report inside `with`, so that reports take a small share of the time."""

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
