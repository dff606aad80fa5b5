"""Unpacking zips that may come from anyone."""

import lzma
import re
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cpviz.core.errors import CpvizError
from cpviz.core.storage import cache_dir
from cpviz.data.fingerprints import content_hash, file_stamp
from cpviz.data.folders import is_litter
from cpviz.data.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_ENTRIES

_MAX_STEPS = 32


class DamagedArchive(CpvizError):
    """The bytes are not the zip that was written."""


def inner_path(name: str) -> Path | None:
    """A name from an archive or a browser, as a path that stays inside a folder. None is litter."""
    steps = [step for step in re.split(r"[\\/]", name) if step not in ("", ".")]
    absolute = re.match(r"[\\/]", name) or any(re.match("[A-Za-z]:", step) for step in steps)
    if absolute or ".." in steps or "\0" in name or len(steps) > _MAX_STEPS:
        raise CpvizError(f"The name {name!r} does not stay inside its folder. Rename the file.")
    return Path(*steps) if steps and not any(map(is_litter, steps)) else None


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `folder` once the block succeeds."""
    scratch = folder.with_name(f".{uuid.uuid4().hex}")
    try:
        scratch.mkdir(parents=True)
        yield scratch
        scratch.rename(folder)
    except OSError as error:
        # Another thread or process may have built the same folder first.
        if not folder.is_dir():
            raise CpvizError(f"Cannot write {folder}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def unpack(
    source: Path | IO[bytes],
    name: str,
    folder: Path,
    *,
    max_bytes: int = MAX_ARCHIVE_BYTES,
    on_file: Callable[[], None] = lambda: None,
) -> int:
    """Unpack into a folder that is `building`, checking each CRC. Returns the bytes written."""
    try:
        with zipfile.ZipFile(source) as archive:
            members = archive.infolist()
            # zipfile never reads past a member's stated size, so this sum binds.
            size = sum(member.file_size for member in members)
            _check_limits(name, len(members), size, max_bytes, folder)
            paths = [(member, inner_path(member.filename)) for member in members]
            for member, path in paths:
                on_file()
                if path and not member.filename.endswith(("/", "\\")):
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    # A link becomes a plain file.
                    with archive.open(member) as packed, (folder / path).open("wb") as file:
                        shutil.copyfileobj(packed, file)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError) as error:
        raise DamagedArchive(f"{name} is damaged or no zip: {error}. Get a new copy.") from error
    except RuntimeError as error:
        raise CpvizError(
            f"{name} has a password or an unusual compression. Unpack it, and use the folder."
        ) from error
    return size


def _check_limits(name: str, entries: int, size: int, max_bytes: int, folder: Path) -> None:
    if entries > MAX_ARCHIVE_ENTRIES or size > max_bytes:
        raise CpvizError(
            f"{name} unpacks to {entries:,} files and {size / 1024**3:.1f} GiB; the limit is "
            f"{MAX_ARCHIVE_ENTRIES:,} files and {max_bytes / 1024**3:.1f} GiB. Unpack it, and "
            "open the folder."
        )
    if size > shutil.disk_usage(folder).free:
        raise CpvizError(f"{name} needs {size / 1024**3:.1f} GiB in {folder.parent}. Free space.")


def unpacked_copy(archive: Path) -> Path:
    """The archive's content in the cache, unpacked again whenever the file has changed."""
    copies = cache_dir() / "archives" / content_hash(str(archive))
    copy = copies / content_hash(file_stamp(archive))
    if not copy.is_dir():
        for outdated in copies.glob("[0-9a-f]*"):
            if outdated != copy:
                shutil.rmtree(outdated, ignore_errors=True)
        with building(copy) as scratch:
            (scratch / archive.stem).mkdir()
            unpack(archive, str(archive), scratch / archive.stem)
    return copy / archive.stem
