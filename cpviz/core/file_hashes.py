"""Hashes of files' content, read once for as long as a file stays as it is."""

import functools
import os
import time
from contextlib import suppress
from pathlib import Path

import xxhash

from cpviz.core.errors import CpvizError
from cpviz.core.storage import cache_dir, write_atomically

_CHUNK_BYTES = 1 << 20
_HASH_BYTES = 16
_REMEMBERED_ON_DISK_BYTES = 32 << 20
_CLOCK_TICK_NS = 2 * 10**9
"""The coarsest file systems give two writes this close together the same date."""


def stamp_of(path: Path) -> tuple[int, ...]:
    """Changes with every write. The last number is a time that programs cannot set back."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_hash(path: Path) -> str:
    stamp = stamp_of(path)
    settled = time.time_ns() - max(stamp[2:]) > _CLOCK_TICK_NS
    return _remembered(os.fspath(path), stamp) if settled else _read_hash(path)


@functools.lru_cache(maxsize=1 << 19)
def _remembered(path: str, stamp: tuple[int, ...]) -> str:
    if stamp[1] < _REMEMBERED_ON_DISK_BYTES:
        return _read_hash(Path(path))
    note = cache_dir() / "hashes" / xxhash.xxh3_128_hexdigest(ascii((path, stamp)).encode())
    with suppress(OSError, ValueError):
        if len(known := bytes.fromhex(note.read_text())) == _HASH_BYTES:
            return known.hex()
    found = _read_hash(Path(path))
    with suppress(CpvizError):
        write_atomically(note, found.encode(), durable=False)
    return found


def _read_hash(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()
