"""Which files may be read while a dataset is opened.

Readers meet files only through `Folder` and `read_text`, and both ask here. A refused file is
taken not to exist.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

Allowed = Callable[[Path], bool]
"""Is given a resolved path."""

_allowed: ContextVar[Allowed | None] = ContextVar("allowed", default=None)


@contextmanager
def limited_to(allowed: Allowed | None) -> Iterator[None]:
    token = _allowed.set(allowed)
    try:
        yield
    finally:
        _allowed.reset(token)


def is_limited() -> bool:
    return _allowed.get() is not None


def may_read(path: Path, *, resolved: bool = False) -> bool:
    allowed = _allowed.get()
    return allowed is None or allowed(path if resolved else Path(os.path.realpath(path)))
