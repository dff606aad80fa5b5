"""Unpacking zips that may come from anyone."""

import lzma
import re
import shutil
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

from cpviz.core.errors import CpvizError
from cpviz.data.io.folders import is_litter
from cpviz.data.io.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_ENTRIES

_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError)
_MAX_STEPS = 32
_MADE_ON_UNIX = 3
_NAME_IS_UTF8 = 1 << 11


class DamagedArchive(CpvizError):
    """The bytes are not the zip that was written."""


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def inner_path(name: str) -> Path | None:
    """A name from an archive or a browser, as a path that stays inside a folder. None is litter."""
    steps = [step for step in re.split(r"[\\/]", name) if step not in ("", ".")]
    absolute = re.match(r"[\\/]", name) or any(re.match("[A-Za-z]:", step) for step in steps)
    if absolute or ".." in steps or "\0" in name or len(steps) > _MAX_STEPS:
        raise CpvizError(f"The name {name!r} does not stay inside its folder. Rename the file.")
    return Path(*steps) if steps and not any(map(is_litter, steps)) else None


def unpack(
    source: Path | IO[bytes],
    name: str,
    folder: Path,
    *,
    max_bytes: int = MAX_ARCHIVE_BYTES,
) -> int:
    """Unpack into a folder that is `building`, checking each CRC. Returns the bytes written."""
    try:
        with zipfile.ZipFile(source) as archive:
            members = archive.infolist()
            # zipfile never reads past a member's stated size, so this sum binds.
            size = sum(member.file_size for member in members)
            _check_limits(name, len(members), size, max_bytes, folder)
            paths = [(member, inner_path(_name_of(member))) for member in members]
            for member, path in paths:
                if path and not member.filename.endswith(("/", "\\")):
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    # A link becomes a plain file.
                    with archive.open(member) as packed, (folder / path).open("wb") as file:
                        shutil.copyfileobj(packed, file)
    except _DAMAGE as error:
        raise DamagedArchive(f"{name} is damaged or no zip: {error}. Get a new copy.") from error
    except RuntimeError as error:
        raise CpvizError(
            f"{name} has a password or an unusual compression. Unpack it, and use the folder."
        ) from error
    return size


def checksums(source: IO[bytes]) -> dict[Path, int]:
    """Of each file in a zip. A damaged one has none, and `unpack` reports it."""
    with suppress(*_DAMAGE, RuntimeError), zipfile.ZipFile(source) as archive:
        members = ((inner_path(_name_of(member)), member) for member in archive.infolist())
        return {path: member.CRC for path, member in members if path and not member.is_dir()}
    return {}


def _name_of(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 names without saying so, and zipfile then takes them for DOS's."""
    if member.create_system == _MADE_ON_UNIX and not member.flag_bits & _NAME_IS_UTF8:
        return member.orig_filename.encode("cp437").decode(errors="replace")
    return member.filename


def _check_limits(name: str, entries: int, size: int, max_bytes: int, folder: Path) -> None:
    if entries > MAX_ARCHIVE_ENTRIES or size > max_bytes:
        raise CpvizError(
            f"{name} unpacks to {entries:,} files and {size / 1024**3:.1f} GiB; the limit is "
            f"{MAX_ARCHIVE_ENTRIES:,} files and {max_bytes / 1024**3:.1f} GiB. Unpack it, and "
            "open the folder."
        )
    if size > shutil.disk_usage(folder).free:
        raise CpvizError(f"{name} needs {size / 1024**3:.1f} GiB in {folder.parent}. Free space.")
