"""KITTI's sets of drives: tracking, raw and odometry."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cpviz.core.errors import CpvizError
from cpviz.data.boxes import BoxSource
from cpviz.data.dataset import Dataset, Entry
from cpviz.data.file_entries import FileEntry, FrameFiles, labelled_tasks
from cpviz.data.formats.kitti import label_folder
from cpviz.data.formats.kitti_labels import KittiRules, TrackingLabels
from cpviz.data.formats.tracklets import TrackletLabels
from cpviz.data.found import Found, Request
from cpviz.data.io.folders import Folder, label_files, pairing_key

_DATE = re.compile(r"\d{4}_\d\d_\d\d")


@dataclass(frozen=True)
class _Drive:
    folder: Folder
    images: Folder
    labels: Callable[[int], BoxSource] | None = None
    """From a frame's number to its boxes."""


def _entries(drives: Iterable[_Drive]) -> tuple[Entry, ...]:
    entries = []
    for drive in drives:
        for number, image in _numbered(drive.images.images).items():
            boxes = drive.labels(number) if drive.labels else None
            name, tasks = drive.folder.name, labelled_tasks(None, boxes, None)
            files = FrameFiles(image, boxes=boxes)
            entries.append(FileEntry(f"{name}/{image.stem}", tasks, name, number, files))
    return tuple(entries)


def _numbered(images: Sequence[Path]) -> dict[int, Path]:
    numbered: dict[int, Path] = {}
    for image in images:
        number = re.search(r"[0-9]+$", image.stem)
        if not number or numbered.setdefault(int(number[0]), image) != image:
            raise CpvizError(f"{image} has no frame number of its own. Rename or remove it.")
    return numbered


def find_kitti_tracking(split: Folder) -> Found | None:
    images = split.child("image_02", "image_2")
    if not images or not any(folder.name.isdecimal() for folder in images.folders):
        return None
    labels = label_folder(split)
    parts = [images, labels, split.child("calib")]
    return Found(split, parts, partial(_read_tracking, images, labels))


def _read_tracking(images: Folder, folder: Folder | None, request: Request) -> Dataset:
    rules = KittiRules.asked_for(request)
    labels = label_files(folder, [".txt"])
    chosen = request.subfolder_of(images)
    drives = []
    for sequence in images.folders:
        if not chosen or sequence.name == chosen[0]:
            file = labels.get(pairing_key(sequence.name))
            boxes = partial(TrackingLabels, file, rules) if file else None
            drives.append(_Drive(sequence, sequence, boxes))
    return Dataset(request.name, "KITTI tracking", _entries(drives), object_classes=rules.classes)


def _raw_images(drive: Folder) -> Folder | None:
    camera = drive.child("image_02", "image_00")
    return camera.child("data") if camera else None


def find_kitti_raw(root: Folder) -> Found | None:
    archives = [folder for folder in root.folders if "_drive_" in folder.name]
    holders = (root, *root.folders, *(each for archive in archives for each in archive.folders))
    dates = [folder for folder in holders if _DATE.fullmatch(folder.name)]
    candidates = [
        root,
        *(archives if root not in dates else ()),
        *(folder for date in dates for folder in date.folders),
    ]
    drives = [_Drive(folder, images) for folder in candidates if (images := _raw_images(folder))]
    if not drives:
        return None
    return Found(root, [drive.folder for drive in drives], partial(_read_raw, drives))


def _read_raw(drives: Sequence[_Drive], request: Request) -> Dataset:
    rules = KittiRules.asked_for(request)
    entries = _entries(_with_tracklets(drive, rules) for drive in drives)
    return Dataset(request.name, "KITTI raw", entries, object_classes=rules.classes)


def _companion(drive: Folder, archive: str, name: str) -> Path | None:
    """In the drive's folder, in its day's, or in its own archive that was unpacked nearby."""
    above = [Folder(parent) for parent in drive.path.parents[:3]]
    if file := drive.file(name) or (above[0].file(name) if name.startswith("calib") else None):
        return file
    with suppress(CpvizError):
        for unpacked in filter(None, (folder.child(archive) for folder in above)):
            return next(filter(None, (each.file(name) for each in unpacked.walk(2))), None)
    return None


def _with_tracklets(drive: _Drive, rules: KittiRules) -> _Drive:
    stem, day = drive.folder.name.removesuffix("_sync"), drive.folder.name.partition("_drive")[0]
    tracklets = _companion(drive.folder, f"{stem}_tracklets", "tracklet_labels.xml")
    if tracklets is None:
        return drive
    cameras, scanner = (
        _companion(drive.folder, f"{day}_calib", name)
        for name in ("calib_cam_to_cam.txt", "calib_velo_to_cam.txt")
    )
    if not cameras or not scanner:
        raise CpvizError(
            f"{tracklets} needs calib_cam_to_cam.txt and calib_velo_to_cam.txt in "
            f"{drive.folder.path.parent}. Add them from that day's calibration archive, or remove "
            "the tracklets."
        )
    camera = drive.images.path.parent.name[-2:]
    boxes = partial(TrackletLabels, tracklets, cameras, scanner, camera, rules)
    return _Drive(drive.folder, drive.images, boxes)


def _odometry_images(sequence: Folder) -> Folder | None:
    images = sequence.child("image_2", "image_0")
    if images and (sequence.path.parent.name == "sequences" or sequence.file("times.txt")):
        return images
    return None


def find_kitti_odometry(root: Folder) -> Found | None:
    candidates = [root, *(root.folders if root.name == "sequences" else ())]
    drives = [
        _Drive(folder, images) for folder in candidates if (images := _odometry_images(folder))
    ]
    if not drives:
        return None
    return Found(
        root,
        [drive.folder for drive in drives],
        lambda request: Dataset(request.name, "KITTI odometry", _entries(drives)),
    )
