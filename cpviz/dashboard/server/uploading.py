"""Keeping what visitors upload, within bounds."""

import os
import re
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from cpviz.core.errors import CpvizError
from cpviz.core.storage import write_atomically, writing_to
from cpviz.dashboard.server.hosting import local_uploads_dir, shown_task, visitors_dir
from cpviz.dashboard.server.trust import is_published
from cpviz.dashboard.server.visitor import current_visitor, title_file
from cpviz.dashboard.state.datasets import CALIBRATION_SUFFIX, UPLOAD
from cpviz.data.fingerprints import content_hash
from cpviz.data.io.limits import MAX_UPLOAD_BYTES
from cpviz.data.io.uploads import store_uploads
from cpviz.scoring.sources.outside.finding import find

KEPT_DAYS = 7
KEPT_PER_VISITOR = 20
KEPT_BYTES = 4 * MAX_UPLOAD_BYTES
"""Of all visitors together."""


def keep_frames(files: Sequence[tuple[str, bytes]]) -> str:
    """Store an upload, and return it as a source."""
    stored = store_uploads(files, current_visitor().uploads_folder).parent
    return _kept(stored, [name for name, _ in files])


def keep_model(files: Sequence[tuple[str, bytes]]) -> str:
    """Predictions or an ONNX file, and never what cpviz would load as a checkpoint."""
    uploads = current_visitor().uploads_folder
    with writing_to(uploads):
        uploads.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=uploads) as scratch:
            stored = store_uploads(files, Path(scratch))
            # Messages call a folder of predictions by its name.
            if found := find(stored):
                stored = stored.rename(stored.with_name(_name_of(files, found.path)))
            else:
                raise CpvizError(
                    "The upload holds no predictions. Send a COCO results file, YOLO or KITTI "
                    "rows, .npy or .npz files, or an ONNX file with its settings."
                )
            path = uploads / f"{stored.parent.name}.{shown_task(stored)}"
            if not path.exists():
                stored.parent.rename(path)
    return _kept(path, [found.name] if found.path.suffix else [name for name, _ in files])


def _name_of(files: Sequence[tuple[str, bytes]], found: Path) -> str:
    tops = {Path(name.partition("/")[0]).stem for name, _ in files}
    only = tops.pop() if len(tops) == 1 and found.is_dir() else ""
    return only if re.fullmatch(r"\w[\w -]{0,60}", only) else "predictions"


def keep_calibration(name: str, content: bytes) -> str:
    path = current_visitor().uploads_folder / f"{content_hash(content)}{CALIBRATION_SUFFIX}"
    write_atomically(path, content)
    return _kept(path, [name])


def discard(source: str) -> None:
    """Remove one of this visitor's uploads, whatever state it is in."""
    for path in current_visitor().uploads_folder.glob("[0-9a-f]*"):
        if source == f"{UPLOAD}{path.name}":
            _remove(path)


def clear_away() -> None:
    """Remove the uploads that are past a bound, least recently used first. Notes stay."""
    _clear(visitors_dir().glob("*/uploads/[0-9a-f]*"))
    # Counted apart, so that no visitor can push out the local user's.
    if not is_published():
        _clear(local_uploads_dir().glob("[0-9a-f]*"))


def _clear(uploads: Iterable[Path]) -> None:
    found = []
    for path in uploads:
        # Another visitor's upload may be clearing the same ones away.
        with suppress(OSError):
            found.append((path.stat().st_mtime, _size(path), path))
    oldest, room, counts = time.time() - KEPT_DAYS * 24 * 3600, KEPT_BYTES, Counter[Path]()
    for used, size, path in sorted(found, reverse=True):
        counts[path.parent] += 1
        if used < oldest or size > room or counts[path.parent] > KEPT_PER_VISITOR:
            _remove(path)
        else:
            room -= size


def _remove(upload: Path) -> None:
    title_file(upload).unlink(missing_ok=True)
    if upload.is_dir():
        shutil.rmtree(upload, ignore_errors=True)
    else:
        upload.unlink(missing_ok=True)


def _size(upload: Path) -> int:
    return sum(each.stat().st_size for each in (upload, *upload.rglob("*")))


def _kept(path: Path, names: Sequence[str]) -> str:
    first, *others = sorted({name.partition("/")[0] for name in names})
    title = first + (f" and {len(others)} more" if others else "")
    write_atomically(title_file(path), title.encode())
    os.utime(path)
    clear_away()
    return f"{UPLOAD}{path.name}"
