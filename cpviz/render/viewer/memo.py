"""A bounded memory of results, for arguments that cannot be hashed themselves."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Memo(Generic[Value]):
    """Forgets the least recently used values once their sizes add up to more than `capacity`."""

    def __init__(self, capacity: int, size_of: Callable[[Value], int]) -> None:
        self._capacity, self._size_of = capacity, size_of
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key]
        value = make()
        with self._lock:
            self._values[key] = value
            while sum(map(self._size_of, self._values.values())) > self._capacity:
                self._values.popitem(last=False)
        return value
