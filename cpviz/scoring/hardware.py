"""Sharing one device, and the models loaded on it, between threads."""

import functools
import heapq
import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from cpviz.models.adapter import Adapter, PromptedAdapter, Runtime
from cpviz.models.loading import load_adapter
from cpviz.models.recipe import Recipe
from cpviz.models.registry import Weights, default_prompts

_LOADED_MODELS = 3
_PROMPT_LISTS_A_MODEL = 32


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


def loaded_adapter(weights: Weights, runtime: Runtime, recipe: Recipe) -> Adapter:
    """Call this only during a turn on the device."""
    any_prompts = replace(weights, classes=default_prompts(weights.family) or weights.classes)
    return _loaded_model(any_prompts, runtime, recipe)(weights.classes)


@functools.lru_cache(maxsize=_LOADED_MODELS)
def _loaded_model(
    weights: Weights, runtime: Runtime, recipe: Recipe
) -> Callable[[tuple[str, ...]], Adapter]:
    """From classes to an adapter. All of them hold the weights, so they are dropped together."""
    adapter = load_adapter(weights, runtime, recipe)
    if isinstance(adapter, PromptedAdapter):
        return functools.lru_cache(maxsize=_PROMPT_LISTS_A_MODEL)(adapter.with_prompts)
    return lambda classes: adapter
