"""Hashes of content, equal on every machine and under every path."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xxhash

from cpviz.core.errors import FrameError
from cpviz.data.io.limits import WORKING_PIXELS

_READERS_VERSION = 1
"""Raise it when a reader makes another frame of the same files."""
_CHUNK_BYTES = 1 << 20


def content_hash(*values: object) -> str:
    """Hash plain values, arrays, and dataclasses and tuples of them. A Path counts by content."""
    digest = xxhash.xxh3_128()
    for part in _parts((_READERS_VERSION, WORKING_PIXELS, *values)):
        digest.update(part.encode() + b"\0")
    return digest.hexdigest()


def file_stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does. For files too large to hash at every use."""
    try:
        status = path.stat()
    except OSError as error:
        raise FrameError(f"Cannot read {path}: {error.strerror}.") from error
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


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
        yield f"({len(value)}"
        for item in value:
            yield from _parts(item)
    else:
        yield ascii(value)


def _file_hash(path: Path) -> str:
    digest = xxhash.xxh3_128()
    try:
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                digest.update(chunk)
    except OSError as error:
        raise FrameError(f"Cannot read {path}: {error.strerror}.") from error
    return digest.hexdigest()
