"""Where cpviz keeps files, and how it writes them."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from cpviz.core.errors import CpvizError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries app.py, pages/ and assets/ inside the package; a checkout has them beside it.
APP_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
ASSETS = APP_ROOT / "assets"


def cache_dir() -> Path:
    """Results that can be computed again. Safe to delete."""
    return Path(os.environ.get("CPVIZ_CACHE") or platformdirs.user_cache_dir("cpviz"))


def home_dir() -> Path:
    """What users made or fetched: notes, fitted heads, downloads."""
    return Path(os.environ.get("CPVIZ_HOME") or platformdirs.user_data_dir("cpviz"))


def refuse_folder(path: Path) -> None:
    if path.is_dir():
        raise CpvizError(f"{path} is a folder. Give the name of a file to write.")


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block succeeds.

    A crash or a full disk leaves the old file whole. `durable` also survives a power cut.
    """
    refuse_folder(path)
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if durable:
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise CpvizError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as scratch:
        scratch.write_bytes(content)
