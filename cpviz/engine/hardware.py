"""Sharing one device, and the models loaded on it, between threads."""

import functools
import heapq
import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cpviz.models.adapter import Adapter, Runtime
from cpviz.models.registry import ModelCard, load_adapter

_LOADED_MODELS = 3


class Turns:
    """A lock that serves urgent callers first, and otherwise in order of arrival."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[tuple[bool, int]] = []
        self._tickets = itertools.count()
        self._busy = False

    @contextmanager
    def take(self, *, urgent: bool = False) -> Iterator[None]:
        with self._changed:
            ticket = (not urgent, next(self._tickets))
            heapq.heappush(self._waiting, ticket)
            try:
                self._changed.wait_for(lambda: not self._busy and self._waiting[0] == ticket)
                self._busy = True
            finally:
                self._waiting.remove(ticket)
                heapq.heapify(self._waiting)
                self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._busy = False
                self._changed.notify_all()


DEVICE = Turns()
"""One model runs at a time: each already fills the device, and tokenizers are not thread-safe."""


@functools.lru_cache(maxsize=_LOADED_MODELS)
def loaded_adapter(card: ModelCard, runtime: Runtime) -> Adapter:
    """Call this only during a turn on the device."""
    return load_adapter(card, runtime)
