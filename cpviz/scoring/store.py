"""The engine's caches on disk."""

import functools
import os
from pathlib import Path

from cpviz.core.errors import CpvizError, quoted
from cpviz.core.storage import cache_dir
from cpviz.core.store import Store, cache_key

__all__ = ["SHARES", "Store", "cache_key", "store"]

_DEFAULT_GB = 6.0
SHARES = {"signatures": 0.07, "records": 0.38, "predictions": 0.55}


def store(kind: str) -> Store:
    """Each kind has its own share of the space, so that big entries cannot push out small ones."""
    return _open_store(cache_dir(), kind, os.environ.get("CPVIZ_CACHE_GB"))


@functools.cache
def _open_store(folder: Path, kind: str, setting: str | None) -> Store:
    try:
        gigabytes = float(setting or _DEFAULT_GB)
    except ValueError:
        gigabytes = -1
    if not gigabytes >= 0:
        raise CpvizError(f"CPVIZ_CACHE_GB must be a number, such as 6; got {quoted(setting)}.")
    return Store(folder / kind, gigabytes * 1e9 * SHARES[kind])
