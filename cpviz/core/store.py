"""A bounded cache on disk. A missing, damaged or unwritable entry only costs time."""

# Making a Path costs as much as reading a small entry.
# ruff: noqa: PTH103, PTH108, PTH112, PTH120, PTH123

import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import xxhash

_SHARE_OF_A_LARGE_JOB = 0.5
_SHARE_AFTER_TRIMMING = 0.9
_SECONDS_UNTIL_STALE = 24 * 3600
_SECONDS_BETWEEN_SEARCHES = 600
_CHECKSUM_BYTES = 8
_DISK_BLOCK = 4096


def cache_key(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


class Store:
    def __init__(self, folder: Path, limit_bytes: float) -> None:
        self._folder, self.limit = folder, limit_bytes
        self._used: int | None = None
        self._no_stale_until = 0.0
        self._lock = threading.Lock()

    def __contains__(self, key: str) -> bool:
        return os.access(self._path(key), os.R_OK)

    def get(self, key: str) -> bytes | None:
        try:
            with open(path := self._path(key), "rb", buffering=0) as file:
                stored = file.read()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return content if checksum == _checksum(key, content) else None

    def put(self, key: str, content: bytes, job_size: int = 1) -> None:
        """`job_size` is how many such entries the caller's work needs.

        A large job gets only the room that is free or stale. It would otherwise push out all other
        work, and then each of its own entries just before their reuse.
        """
        size = _CHECKSUM_BYTES + len(content) + _DISK_BLOCK
        if not self._reserve(size, is_large=job_size * size > _SHARE_OF_A_LARGE_JOB * self.limit):
            return
        with suppress(OSError):
            if not os.path.isdir(folder := os.path.dirname(path := self._path(key))):
                os.makedirs(folder, exist_ok=True)
            with open(path, "wb", buffering=0) as file:
                file.write(_checksum(key, content) + content)

    def _path(self, key: str) -> str:
        return f"{self._folder}/{key[:2]}/{key}"

    def _reserve(self, size: int, is_large: bool) -> bool:
        # A large job leaves a margin, so that the next small one pushes nothing out either.
        most = self.limit * (_SHARE_AFTER_TRIMMING if is_large else 1)
        goal = _SHARE_AFTER_TRIMMING * most - size
        with self._lock:
            if self._used is None:
                self._used = sum(size for _, size, _ in self._entries())
            if self._used + size > most and not is_large:
                self._used = self._trim(goal)
            elif self._used + size > most and time.time() > self._no_stale_until:
                self._used = self._trim(goal, _SECONDS_UNTIL_STALE)
                if self._used > goal:
                    self._no_stale_until = time.time() + _SECONDS_BETWEEN_SEARCHES
            if fits := self._used + size <= most:
                self._used += size
            return fits

    def _trim(self, goal: float, least_age: float = float("-inf")) -> int:
        """Drop the least recently used entries until `goal` is met, and return the size left."""
        entries, latest = sorted(self._entries()), time.time() - least_age
        used = sum(size for _, size, _ in entries)
        for last_use, size, path in entries:
            if used <= goal or last_use > latest:
                break
            with suppress(OSError):
                os.unlink(path)
            used -= size
        return used

    def _entries(self) -> Iterator[tuple[float, int, str]]:
        """Each one's last use, size and path."""
        for folder in self._folder.glob("??"):
            with suppress(OSError), os.scandir(folder) as files:
                for file in files:
                    with suppress(OSError):
                        status = file.stat()
                        yield status.st_mtime, status.st_size + _DISK_BLOCK, file.path


def _checksum(key: str, content: bytes) -> bytes:
    """Tells a write that was cut short, and a file under another's name."""
    return xxhash.xxh3_64_digest(content, xxhash.xxh3_64_intdigest(key.encode()))
