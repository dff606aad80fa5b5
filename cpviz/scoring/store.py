"""The engine's caches on disk."""

import functools
import os

from cpviz.core.errors import CpvizError, quoted
from cpviz.core.storage import cache_dir
from cpviz.core.store import Store, cache_key

__all__ = ["Store", "cache_key", "store"]

_DEFAULT_GB = 6.0
_SHARES = {"signatures": 0.02, "records": 0.2, "predictions": 0.78}
_open_store = functools.cache(Store)


def store(kind: str) -> Store:
    """Each kind has its own share of the space, so that big entries cannot push out small ones."""
    setting = os.environ.get("CPVIZ_CACHE_GB") or _DEFAULT_GB
    try:
        gigabytes = float(setting)
    except ValueError:
        raise CpvizError(
            f"CPVIZ_CACHE_GB must be a number, such as 6; got {quoted(setting)}."
        ) from None
    return _open_store(cache_dir() / kind, gigabytes * 1e9 * _SHARES[kind])
