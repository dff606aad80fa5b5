"""The heavy parts of a report, and its two forms on disk. `report_assets.js` reads them."""

import base64
import re
import zlib
from collections.abc import Mapping
from pathlib import Path

import xxhash

from cpviz.core.errors import CpvizError
from cpviz.core.storage import require_writable, write_atomically, writing_to
from cpviz.render.viewer.blob import Blob

FOLDER = "cpviz-files"
_INDEX = "index.html"
_OWN_FILE = re.compile(r"cpviz-[0-9a-f]{16}\.js")


class Assets(dict[str, str]):
    """Deflated and in base64, by a hash of the content."""

    def add(self, content: bytes) -> str:
        if (key := Blob(content).key) not in self:
            self[key] = base64.b64encode(zlib.compress(content, 3)).decode()
        return key


def require_site_folder(folder: Path) -> None:
    """Refuse to replace a page that is not exactly as cpviz wrote it. Call it before long work."""
    require_writable(index := folder / _INDEX)
    require_writable(folder / FOLDER / _INDEX)
    with writing_to(index):
        page, seal = _parted(index.read_bytes()) if index.exists() else (b"", _seal(b""))
    if seal != _seal(page):
        raise CpvizError(
            f"{index} is not a report as cpviz wrote it, so it is kept. Move it, or give --out "
            "another folder."
        )


def write_site(folder: Path, page: str, assets: Mapping[str, str]) -> None:
    """Scripts carry the assets, since a page that is opened from disk may fetch nothing else.

    An earlier site stays whole until the new one is.
    """
    require_site_folder(folder)
    files = {folder / FOLDER / f"cpviz-{key}.js": key for key in assets}
    new = [path for path in files if not path.exists()]
    try:
        for path, key in files.items():
            write_atomically(path, f'cpvizAsset("{key}", "{assets[key]}");'.encode(), durable=False)
        write_atomically(folder / _INDEX, page.encode() + _seal(page.encode()))
    except BaseException:
        for path in filter(Path.exists, new):
            path.unlink()
        raise
    with writing_to(folder):
        for path in set((folder / FOLDER).glob("*")) - files.keys():
            if _OWN_FILE.fullmatch(path.name):
                path.unlink()


def _seal(page: bytes) -> bytes:
    # Git may change the line ends of a site that is published through it.
    digest = xxhash.xxh3_64_hexdigest(page.replace(b"\r", b""))
    return f"<!-- cpviz report {digest} -->".encode()


def _parted(content: bytes) -> tuple[bytes, bytes]:
    length = len(_seal(b""))
    return content[:-length], content[-length:]
