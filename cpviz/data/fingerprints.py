"""Hashes of content, equal on every machine and under every path."""

import dataclasses
import functools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xxhash

from cpviz.core.errors import FrameError
from cpviz.core.file_hashes import file_hash, stamp_of
from cpviz.data.io.limits import WORKING_PIXELS

_READERS_VERSION = 1
"""Raise it when a reader makes another frame of the same files."""


def content_hash(*values: object) -> str:
    """Hash plain values, arrays, and dataclasses and tuples of them. A Path counts by content."""
    digest = xxhash.xxh3_128()
    for part in _parts((_READERS_VERSION, WORKING_PIXELS, *values)):
        digest.update(part.encode() + b"\0")
    return digest.hexdigest()


def file_stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does. For files too large to hash at every use."""
    with _reading(path):
        return stamp_of(path)


def _parts(value: object) -> Iterator[str]:
    if isinstance(value, Path):
        yield _file_hash(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}{xxhash.xxh3_128_hexdigest(value.tobytes())}"
    elif isinstance(value, bytes):
        yield xxhash.xxh3_128_hexdigest(value)
    elif dataclasses.is_dataclass(value):
        yield type(value).__name__
        for field in dataclasses.fields(value):
            if field.compare:
                yield from _parts(getattr(value, field.name))
    elif isinstance(value, tuple):
        # Each frame repeats its legend, which would cost more than its files.
        text = _plain_text(value)
        yield _remembered_items(text, value) if text else _items(value)
    else:
        yield ascii(value)


def _items(values: tuple[object, ...]) -> str:
    return "\0".join([f"({len(values)}", *(part for item in values for part in _parts(item))])


@functools.lru_cache(maxsize=256)
def _remembered_items(text: str, values: tuple[object, ...]) -> str:
    """`text` tells apart what is equal as a key, such as 1 and 1.0."""
    return _items(values)


def _plain_text(values: tuple[object, ...]) -> str:
    """Empty unless they are all numbers, texts and tuples of those."""
    try:
        hash(values)
        return json.dumps(values)
    except TypeError:
        return ""


def _file_hash(path: Path) -> str:
    with _reading(path):
        return file_hash(path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FrameError(f"Cannot read {path}: {error.strerror}.") from error
