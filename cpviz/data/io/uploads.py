"""Storing what a browser sent, as a folder that `open_dataset` reads."""

import io
import re
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from cpviz.core.errors import CpvizError
from cpviz.core.storage import building
from cpviz.data.fingerprints import content_hash
from cpviz.data.io.archives import checksums, inner_path, is_zip, unpack
from cpviz.data.io.limits import MAX_UPLOAD_BYTES, MAX_UPLOAD_FILES

_NAME = "upload"
_PARTS_MARK = ".parts"
_ABOUT_THE_ZIP = re.compile(r"readme|licen[cs]e", re.IGNORECASE)


def store_uploads(files: Iterable[tuple[str, bytes]], folder: Path) -> Path:
    """Store names with their content below `folder`, and return the path to open.

    Each upload gets a subfolder of its own, which the same upload finds again. Zips are unpacked
    into it together, so that pictures and labels may come in separate ones. Zips that would
    overwrite each other get a folder each.
    """
    sent = [(path, content) for name, content in files if (path := inner_path(name))]
    room = MAX_UPLOAD_BYTES - sum(len(content) for path, content in sent if not is_zip(path))
    if not sent:
        raise CpvizError("The upload has no files. Choose pictures, a folder, a zip or a video.")
    if len(sent) > MAX_UPLOAD_FILES or room < 0:
        raise CpvizError(
            f"An upload may have {MAX_UPLOAD_FILES:,} files and {MAX_UPLOAD_BYTES / 1024**3:g} "
            "GiB. Upload less, or open the folder on the machine that runs cpviz."
        )
    apart = _clash([content for path, content in sent if is_zip(path)])
    named = [(path.as_posix(), content) for path, content in sent]
    stored = folder / content_hash(*named, *[_PARTS_MARK] * apart)
    if not stored.is_dir():
        with building(stored) as scratch:
            # One level down, so that no other upload is ever beside the dataset.
            top = scratch / _NAME
            top.mkdir()
            if apart:
                (top / _PARTS_MARK).touch()
            for path, content in sorted(sent, key=lambda file: not is_zip(file[0])):
                if is_zip(path):
                    part = _unused(top / path.stem) if apart else top
                    part.mkdir(exist_ok=True)
                    room -= unpack(io.BytesIO(content), path.name, part, max_bytes=room)
                else:
                    (top / path).parent.mkdir(parents=True, exist_ok=True)
                    _unused(top / path).write_bytes(content)
    return stored / _NAME


def is_in_parts(folder: Path) -> bool:
    """Whether the datasets in this folder were uploaded as one."""
    return (folder / _PARTS_MARK).exists()


def _clash(zips: Sequence[bytes]) -> bool:
    """Whether two of them hold different files under one name."""
    seen: dict[Path, int] = {}
    return len(zips) > 1 and any(
        seen.setdefault(path, checksum) != checksum and not _ABOUT_THE_ZIP.match(path.name)
        for content in zips
        for path, checksum in checksums(io.BytesIO(content)).items()
    )


def _unused(path: Path) -> Path:
    """Phones give every photo the same name."""
    numbered = (path.with_stem(f"{path.stem} ({number})") for number in count(2))
    return next(other for other in numbered if not other.exists()) if path.exists() else path
