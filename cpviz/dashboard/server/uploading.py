"""Keeping what visitors upload, within bounds."""

import os
import shutil
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cpviz.core.storage import write_atomically
from cpviz.dashboard.server.hosting import Hosting, visitors_dir
from cpviz.dashboard.server.visitor import current_visitor
from cpviz.dashboard.state.sources import CALIBRATION_SUFFIX, UPLOAD
from cpviz.data.fingerprints import content_hash
from cpviz.data.io.limits import MAX_UPLOAD_BYTES
from cpviz.data.io.uploads import store_uploads

KEPT_DAYS = 7
KEPT_PER_VISITOR = 20
KEPT_BYTES = 4 * MAX_UPLOAD_BYTES
"""Of all visitors together."""


def keep_frames(files: Iterable[tuple[str, bytes]]) -> str:
    """Store an upload, and return it as a source."""
    return _kept(store_uploads(files, current_visitor().uploads_folder).parent)


def keep_calibration(content: bytes) -> str:
    path = current_visitor().uploads_folder / f"{content_hash(content)}{CALIBRATION_SUFFIX}"
    write_atomically(path, content)
    return _kept(path)


def clear_away() -> None:
    """Remove the uploads that are past a bound, least recently used first. Notes stay."""
    if Hosting.current().shared:
        uploads = visitors_dir().glob("*/uploads/[0-9a-f]*")
    else:
        uploads = current_visitor().uploads_folder.glob("[0-9a-f]*")
    found = []
    for path in uploads:
        # Another visitor's upload may be clearing the same ones away.
        with suppress(OSError):
            found.append((path.stat().st_mtime, _size(path), path))
    oldest, room, counts = time.time() - KEPT_DAYS * 24 * 3600, KEPT_BYTES, Counter[Path]()
    for used, size, path in sorted(found, reverse=True):
        counts[path.parent] += 1
        if used < oldest or size > room or counts[path.parent] > KEPT_PER_VISITOR:
            remove(path)
        else:
            room -= size


def remove(upload: Path) -> None:
    if upload.is_dir():
        shutil.rmtree(upload, ignore_errors=True)
    else:
        upload.unlink(missing_ok=True)


def _size(upload: Path) -> int:
    return sum(each.stat().st_size for each in (upload, *upload.rglob("*")))


def _kept(path: Path) -> str:
    os.utime(path)
    clear_away()
    return f"{UPLOAD}{path.name}"
