"""Zips that were opened as datasets, kept unpacked in a bounded part of the cache."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from cpviz.core.errors import CpvizError
from cpviz.core.storage import building, cache_dir, writing_to
from cpviz.data.fingerprints import content_hash, file_stamp
from cpviz.data.io.archives import unpack
from cpviz.data.io.limits import KEPT_UNPACKED_BYTES
from cpviz.data.io.wrapped import Alias, Place

_SECONDS_IN_USE = 600


@dataclass(frozen=True)
class ZipCopy(Place):
    """One state of one zip. Reading keeps its copy in use, and brings back a removed one."""

    archive: Path
    stamp: tuple[int, ...]

    @contextmanager
    def reading(self) -> Iterator[Path]:
        """Yield the content, marked as in use, and unpacked if it is not there."""
        name = f"{content_hash(str(self.archive))}-{content_hash(self.stamp)}"
        copy = cache_dir().resolve() / "archives" / name
        with suppress(OSError):
            os.utime(copy)
        if not copy.is_dir():
            self._unpack(copy)
        content = copy / self.archive.stem
        # The file to correct is the one in the zip.
        with Alias(str(content), str(self.archive)).reading():
            yield content

    def _unpack(self, copy: Path) -> None:
        if not self.archive.exists() or file_stamp(self.archive) != self.stamp:
            raise CpvizError(f"{self.archive} has changed or gone. Open it again.")
        scratch = copy.with_name(".unpacking")
        with writing_to(copy.parent), FileLock(copy.with_name(".lock")):
            if not copy.is_dir():
                for other in _dispensable(copy):
                    # In one step, so that a kill never leaves half a dataset.
                    shutil.rmtree(scratch, ignore_errors=True)
                    other.rename(scratch)
                with building(copy, scratch):
                    (scratch / self.archive.stem).mkdir()
                    unpack(self.archive, str(self.archive), scratch / self.archive.stem)


def _dispensable(new: Path) -> list[Path]:
    """Earlier states of the same zip, and what is past the bound, least recently used first."""
    outdated = list(new.parent.glob(f"{new.name.partition('-')[0]}-*"))
    others = [copy for copy in new.parent.glob("[0-9a-f]*") if copy not in outdated]
    room, unused = KEPT_UNPACKED_BYTES, []
    for used_at, copy in sorted(((copy.stat().st_mtime, copy) for copy in others), reverse=True):
        room -= sum(file.stat().st_size for file in copy.rglob("*") if file.is_file())
        if room < 0 and time.time() - used_at > _SECONDS_IN_USE:
            unused.append(copy)
    return outdated + unused[::-1]
