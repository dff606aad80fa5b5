"""A bounded cache on disk. A missing, damaged or unwritable entry only costs time."""

import os
import threading
from contextlib import suppress
from pathlib import Path

import xxhash

_SHARE_OF_ONE_JOB = 0.8
_SHARE_AFTER_TRIMMING = 0.9
_CHECKSUM_BYTES = 8
_DISK_BLOCK = 4096


def cache_key(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


class Store:
    def __init__(self, folder: Path, limit_bytes: float) -> None:
        self._folder, self._limit = folder, limit_bytes
        self._used: int | None = None
        self._lock = threading.Lock()

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / key

    def __contains__(self, key: str) -> bool:
        return self._path(key).exists()

    def get(self, key: str) -> bytes | None:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(self._path(key))
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return content if checksum == xxhash.xxh3_64_digest(content) else None

    def put(self, key: str, content: bytes, place: int = 0) -> None:
        """Of a job that is too large, only the entries with an early `place` are kept.

        Keeping the latest would push out other work, and then each entry just before its reuse.
        """
        if place * (len(content) + _DISK_BLOCK) > _SHARE_OF_ONE_JOB * self._limit:
            return
        # The checksum tells a write that was cut short.
        with suppress(OSError):
            (path := self._path(key)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(xxhash.xxh3_64_digest(content) + content)
        with self._lock:
            if self._used is not None:
                self._used += len(content) + _DISK_BLOCK
            if self._used is None or self._used > self._limit:
                self._used = self._trim()

    def _trim(self) -> int:
        """Drop the least recently used entries if the store is too full, and return its size."""
        entries = []
        for path in self._folder.glob("*/*"):
            with suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size + _DISK_BLOCK, path))
        used = sum(size for _, size, _ in entries)
        goal = _SHARE_AFTER_TRIMMING * self._limit if used > self._limit else used
        for _, size, path in sorted(entries):
            if used <= goal:
                break
            with suppress(OSError):
                path.unlink()
            used -= size
        return used
