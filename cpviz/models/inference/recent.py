"""Each model's latest encodings, so that another mode need not encode the same pictures again."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import is_dataclass
from weakref import WeakKeyDictionary

from torch import Tensor

from cpviz.models.adapter import Adapter, Encoding

_BYTES_A_MODEL = 128 << 20
_MOST = 64
_recent: WeakKeyDictionary[Adapter, dict[Hashable, Encoding]] = WeakKeyDictionary()
_lock = threading.Lock()


def recent_encoding(adapter: Adapter, key: Hashable, encode: Callable[[], Encoding]) -> Encoding:
    with _lock:
        kept = _recent.setdefault(adapter, {})
        encoding = kept.pop(key, None)
    encoding = encoding or encode()
    with _lock:
        kept[key] = encoding
        while len(kept) > _MOST or _bytes(list(kept.values())) > _BYTES_A_MODEL:
            del kept[next(iter(kept))]
    return encoding


def _bytes(value: object) -> int:
    if isinstance(value, Tensor):
        return value.nbytes
    if is_dataclass(value):
        value = list(vars(value).values())
    return sum(map(_bytes, value)) if isinstance(value, list | tuple) else 0
