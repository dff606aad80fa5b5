"""Fetching KITTI from its official address."""

import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import requests
from filelock import AcquireReturnProxy, FileLock, Timeout

from cpviz.core.errors import CpvizError, quoted
from cpviz.core.storage import building, writing_to
from cpviz.data.io.archives import DamagedArchive, unpack

OFFICIAL_URL = "https://s3.eu-central-1.amazonaws.com/avg-kitti/"
LICENCE = (
    "KITTI is the work of Andreas Geiger, Philip Lenz, Christoph Stiller, Raquel Urtasun and "
    "colleagues, published under Creative Commons Attribution-NonCommercial-ShareAlike 3.0 "
    "(https://creativecommons.org/licenses/by-nc-sa/3.0/). You must credit its authors, may not "
    "use it commercially, and may share what you make of it only under the same licence. "
    "Its site asks users to register: https://www.cvlibs.net/datasets/kitti/"
)
_CHUNK_BYTES = 1 << 16
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Archive:
    address: str
    """Below the base address."""
    size: int
    """In bytes. Only roughly where there is no checksum."""
    sha256: str | None = None


@dataclass(frozen=True)
class Download:
    description: str
    archives: tuple[Archive, ...]

    @property
    def size(self) -> int:
        return sum(archive.size for archive in self.archives)


_DRIVE = "raw_data/2011_09_26_drive_0001/2011_09_26_drive_0001"
DOWNLOADS = {
    "semantics": Download(
        "200 frames with masks and boxes", (Archive("data_semantics.zip", 328_000_000),)
    ),
    "object": Download(
        "7,481 frames with boxes",
        (
            # Its mapping says which drive each frame is from.
            Archive("devkit_object.zip", 64_000),
            Archive(
                "data_object_label_2.zip",
                5_601_213,
                "4efc76220d867e1c31bb980bbf8cbc02599f02a9cb4350effa98dbb04aaed880",
            ),
            Archive(
                "data_object_image_2.zip",
                12_569_945_557,
                "351c5a2aa0cd9238b50174a3a62b846bc5855da256b82a196431d60ff8d43617",
            ),
        ),
    ),
    "tracking": Download(
        "21 drives with boxes",
        (
            Archive("data_tracking_label_2.zip", 9_000_000),
            Archive("data_tracking_image_2.zip", 15_000_000_000),
        ),
    ),
    "raw": Download(
        "one drive of 11 seconds with boxes",
        (
            Archive("raw_data/2011_09_26_calib.zip", 10_000),
            Archive(f"{_DRIVE}_tracklets.zip", 100_000),
            Archive(f"{_DRIVE}_sync.zip", 400_000_000),
        ),
    ),
}


def find_download(name: str) -> Download:
    if name not in DOWNLOADS:
        raise CpvizError(
            f"There is no download {quoted(name)}. Choose from {', '.join(DOWNLOADS)}."
        )
    return DOWNLOADS[name]


def download(
    name: str,
    folder: Path,
    *,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Path:
    """Fetch, check and unpack one of DOWNLOADS into `folder`, and return the path to open.

    Show LICENCE first. Progress is in bytes. After any interruption the same call resumes.
    """
    target = folder / f"kitti_{name}"
    base_url = os.environ.get("CPVIZ_KITTI_URL") or OFFICIAL_URL

    parts = {
        archive: folder / f"{Path(archive.address).name}.part"
        for archive in find_download(name).archives
    }
    with writing_to(folder), _sole_download(target):
        if target.is_dir() and any(target.iterdir()):
            return target
        done = dict.fromkeys(parts, 0)
        sizes = {archive: archive.size for archive in parts}
        for archive, part in parts.items():
            for progress in _fetch(f"{base_url.rstrip('/')}/{archive.address}", part):
                done[archive], sizes[archive] = progress
                on_progress(sum(done.values()), sum(sizes.values()))
        with building(target, folder / f".{target.name}.unpacking") as scratch:
            for archive, part in parts.items():
                _unpack_checked(archive, part, scratch)
        for part in parts.values():
            part.unlink()
    return target


def _sole_download(target: Path) -> AcquireReturnProxy:
    try:
        return FileLock(target.with_name(f".{target.name}.lock")).acquire(timeout=0)
    except Timeout as error:
        raise CpvizError(f"{target.name} is already being downloaded. Wait for it.") from error


def _fetch(url: str, part: Path) -> Iterator[tuple[int, int]]:
    """Complete the file, yielding the bytes that it has and the bytes that it will have."""
    have = part.stat().st_size if part.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    try:
        with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as reply:
            if have and reply.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                yield have, have
                return
            if not reply.ok:
                raise CpvizError(
                    f"{url} answered {reply.status_code} {reply.reason}. Try again later, or set "
                    "CPVIZ_KITTI_URL to a mirror."
                )
            if reply.status_code != HTTPStatus.PARTIAL_CONTENT:
                have = 0
            total = have + int(reply.headers.get("Content-Length", 0))
            with part.open("ab" if have else "wb") as file:
                for chunk in reply.iter_content(_CHUNK_BYTES):
                    have += file.write(chunk)
                    yield have, max(have, total)
    except requests.RequestException as error:
        raise CpvizError(
            f"Cannot fetch {url}: the connection failed ({type(error).__name__}). Check the "
            "network and start the download again; it resumes."
        ) from error


def _unpack_checked(archive: Archive, part: Path, folder: Path) -> None:
    try:
        if archive.sha256:
            with part.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != archive.sha256:
                    raise DamagedArchive("Its checksum differs.")
        unpack(part, archive.address, folder)
    except DamagedArchive as error:
        part.unlink()
        raise CpvizError(
            f"{archive.address} arrived damaged and was removed. Start the download again."
        ) from error
