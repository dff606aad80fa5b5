"""Where cpviz keeps files, and how it writes them."""

import functools
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from cpviz.core.errors import CpvizError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries app.py, pages/ and assets/ inside the package; a checkout has them beside it.
APP_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
ASSETS = APP_ROOT / "assets"
_SCRATCH_PREFIX = ".cpviz-scratch-"
_SECONDS_UNTIL_ABANDONED = 3600


def cache_dir() -> Path:
    """Results that can be computed again. Safe to delete."""
    return Path(os.environ.get("CPVIZ_CACHE") or platformdirs.user_cache_dir("cpviz"))


def home_dir() -> Path:
    """What users made or fetched: notes, fitted heads, downloads."""
    return Path(os.environ.get("CPVIZ_HOME") or platformdirs.user_data_dir("cpviz"))


def require_writable(path: Path) -> None:
    """Refuse a place where no file can be written. Call it before long work, too."""
    with writing_to(path):
        if path.exists() and not path.is_file():
            raise CpvizError(f"{path} is a folder or a device. Give the name of a file to write.")
        holder = next(folder for folder in path.absolute().parents if folder.exists())
    if not holder.is_dir() or not os.access(holder, os.W_OK):
        raise CpvizError(f"Cannot write {path}: {holder} is no folder that you may write to.")


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn a full disk and the like into a message."""
    try:
        yield
    except OSError as error:
        raise CpvizError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block succeeds.

    A crash or a full disk leaves the old file whole. `durable` also survives a power cut.
    """
    require_writable(path)
    scratch = _scratch_beside(path)
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if durable:
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as scratch:
        scratch.write_bytes(content)


@contextmanager
def building(folder: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a scratch folder that becomes `folder` once the block succeeds.

    A caller who holds a lock names the `scratch`, which clears a killed process's at once.
    """
    scratch = scratch or _scratch_beside(folder)
    with writing_to(folder):
        try:
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(parents=True)
            yield scratch
            try:
                scratch.rename(folder)
            except OSError:
                # Another thread or process may have built the same folder first.
                if not (folder.is_dir() and any(folder.iterdir())):
                    raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _scratch_beside(path: Path) -> Path:
    _clear_abandoned_scratch(path.parent)
    return path.with_name(f"{_SCRATCH_PREFIX}{uuid.uuid4().hex}{path.suffix}")


@functools.lru_cache(maxsize=1024)
def _clear_abandoned_scratch(folder: Path) -> None:
    """Remove what killed processes left, on a process's first write to the folder."""
    with suppress(OSError):
        for scratch in folder.glob(f"{_SCRATCH_PREFIX}*"):
            if time.time() - scratch.stat().st_mtime > _SECONDS_UNTIL_ABANDONED:
                if scratch.is_dir():
                    shutil.rmtree(scratch)
                else:
                    scratch.unlink()
