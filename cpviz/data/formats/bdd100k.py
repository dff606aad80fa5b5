"""BDD100K's masks and boxes, with each frame's weather."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os.path import commonpath
from pathlib import Path
from typing import Any

from cpviz.core.errors import FrameError, quoted
from cpviz.data.boxes import Box, BoxSource, checked_corners
from cpviz.data.dataset import Dataset
from cpviz.data.formats.frame_labels import Sources, assemble
from cpviz.data.found import Found, Request
from cpviz.data.io.folders import Folder, split_rank
from cpviz.data.io.images import Size
from cpviz.data.io.label_text import json_form, read_json, to_numbers
from cpviz.data.masks import CITYSCAPES_TRAIN_IDS, MaskFile
from cpviz.data.questions import legend_for_masks

_CLASSES = (
    "pedestrian", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle",
    "traffic light", "traffic sign",
)  # fmt: skip
_OLDER_NAMES = {
    "person": "pedestrian", "bike": "bicycle", "motor": "motorcycle", "van": "car",
    "caravan": "car",
}  # fmt: skip
_IGNORED_AS = {"other person": "pedestrian", "other vehicle": "car", "trailer": "truck"}
# Falling weather names a frame before darkness does.
_CONDITIONS = {
    "rainy": "rain", "snowy": "snow", "foggy": "fog", "night": "night", "dawn/dusk": "dusk",
    "clear": "clear", "overcast": "overcast", "partly cloudy": "partly cloudy",
}  # fmt: skip
_SETS = ("10k", "100k")
_BOX_FILE = re.compile(r"(det(_v2)?|bdd100k_labels_images)_(?P<split>train|val)(_release)?\.json")


@dataclass(frozen=True)
class BddLabels(BoxSource):
    """One frame's objects, still unchecked: a bad one fails its frame alone."""

    place: str = field(compare=False)
    rows: tuple[tuple[str, tuple[object, ...], bool, bool], ...]
    """Each one's category and corners, and whether it is a crowd and whether it is occluded."""

    def read(self, size_wh: Size) -> Iterator[Box]:
        for category, corners, is_crowd, is_occluded in self.rows:
            name = _IGNORED_AS.get(category) or _OLDER_NAMES.get(category, category)
            if name not in _CLASSES:
                raise FrameError(
                    f"{self.place}: BDD100K has no class {quoted(category)}. Correct it."
                )
            left, top, right, bottom = checked_corners(to_numbers(corners, self.place), self.place)
            ignored = is_crowd or category in _IGNORED_AS
            # Its boxes include their last pixel.
            yield Box(
                (left, top, right + 1, bottom + 1), _CLASSES.index(name), ignored, is_occluded
            )


def find_bdd100k(root: Folder) -> Found | None:
    sets = [each for each in _parts(root) if each.name in _SETS and _holds_pictures(each)]
    if not sets:
        return None
    tops = [root]
    # The archives are often unpacked side by side, under their names.
    for archive in (root.path, root.path.parent):
        if archive.name.startswith("bdd100k_"):
            tops = [f for f in Folder(archive.parent).folders if f.name.startswith("bdd100k")]
    holders = [each for top in tops for each in _parts(top) if _holds_labels(each)]
    labels = list({each.path: each for holder in holders for each in holder.walk(4)}.values())
    if not any(_masks_in(folder) or _box_files_in(folder) for folder in labels):
        return None
    parts = [root.child("images"), *sets, *holders]
    return Found(root, parts, partial(_read, sets, labels))


def _parts(folder: Folder, levels: int = 4) -> Iterator[Folder]:
    """The folder and those below it, as far as they have the names that BDD100K's archives give."""
    yield folder
    for child in folder.folders if levels else ():
        nested = child.name == "bdd100k" and folder.name.startswith("bdd100k")
        if (
            nested
            or child.name in (*_SETS, "images", "labels")
            or child.name.startswith("bdd100k_")
        ):
            yield from _parts(child, levels - 1)


def _holds_labels(folder: Folder) -> bool:
    return folder.name in ("labels", "100k") or folder.name.startswith("bdd100k_det")


def _holds_pictures(folder: Folder) -> bool:
    return any(split.files([".jpg"]) for split in folder.folders)


def _masks_in(folder: Folder) -> dict[str, Path]:
    """By their picture's name."""
    all_are = folder.path.parts[-3:-1] == ("sem_seg", "masks")
    files = (file for file in folder.files([".png"]) if all_are or file.stem.endswith("_train_id"))
    return {file.stem.removesuffix("_train_id"): file for file in files}


def _box_files_in(folder: Folder, split: str | None = None) -> list[Path]:
    """One file for a split, or one for each frame."""
    files = folder.files([".json"])
    if folder.path.parent.name == "100k":
        return files if split in (None, folder.name) else []
    named = ((file, _BOX_FILE.fullmatch(file.name)) for file in files)
    return [file for file, name in named if name and split in (None, name["split"])]


def _read(sets: Sequence[Folder], labels: Sequence[Folder], request: Request) -> Dataset:
    sets = [each for each in sets if request.path.is_relative_to(each.path)] or sets
    splits = sorted(
        {folder.name for each in sets for folder in each.folders if folder.images},
        key=lambda name: (name != request.path.name, split_rank(name) is None, split_rank(name)),
    )
    split = splits[0]
    folders = [folder for each in sets if (folder := each.child(split.lower()))]
    masks: dict[str, Path] = {}
    frames: dict[str, tuple[BddLabels, str]] = {}
    if request.wants_labels:
        for folder in labels:
            masks |= _masks_in(folder) if folder.name == split else {}
        # The labels of 2020 correct those of 2018.
        files = [file for folder in labels for file in _box_files_in(folder, split)]
        for file in sorted(files, key=lambda file: file.name.startswith("det")):
            frames |= _frames(file)
    # The masks label the 10k pictures, and the boxes the 100k.
    known = masks.keys() | frames.keys()
    folders = [f for f in folders if any(image.stem in known for image in f.images)] or folders
    images = [image for folder in folders for image in folder.images]
    mask_of = {image: masks[image.stem] for image in images if image.stem in masks}
    boxes = {image: frames[image.stem][0] for image in images if image.stem in frames}
    dataset = assemble(
        f"{request.name}/{split}",
        images,
        Path(commonpath([folder.path for folder in folders])),
        _mask_sources(mask_of, request),
        Sources("", _CLASSES if boxes else (), boxes),
    )
    entries = (
        replace(entry, condition=frames[image.stem][1]) if image in boxes else entry
        for entry, image in zip(dataset.entries, images, strict=True)
    )
    return replace(dataset, layout="BDD100K", entries=tuple(entries))


def _mask_sources(file_of: Mapping[Path, Path], request: Request) -> Sources:
    if not (files := list(file_of.values())):
        return Sources()
    legend = legend_for_masks(files, request.legend or CITYSCAPES_TRAIN_IDS, files[0].parent)
    return Sources("", legend.classes, {image: MaskFile(f, legend) for image, f in file_of.items()})


def _frames(file: Path) -> dict[str, tuple[BddLabels, str]]:
    """Each frame's boxes and condition, by its picture's name."""
    document = read_json(file)
    with json_form(file, "a BDD100K label file"):
        if isinstance(document, dict) and "name" in document:
            objects = document["frames"][0]["objects"] if "frames" in document else None
            document = [{"labels": objects, **document}]
        return {
            frame["name"].removesuffix(".jpg"): (
                BddLabels(f"{file}, {frame['name']}", _rows(frame.get("labels") or ())),
                _condition(frame.get("attributes") or {}),
            )
            for frame in (document["frames"] if isinstance(document, dict) else document)
        }


def _rows(labels: Sequence[Any]) -> tuple[tuple[str, tuple[object, ...], bool, bool], ...]:
    """Lanes and drivable areas have no box."""
    boxed = ((each, each.get("attributes") or {}) for each in labels if each.get("box2d"))
    return tuple(
        (
            str(label["category"]),
            tuple(label["box2d"].get(key) for key in ("x1", "y1", "x2", "y2")),
            bool(attributes.get("crowd") or attributes.get("ignored")),
            bool(attributes.get("occluded")),
        )
        for label, attributes in boxed
    )


def _condition(attributes: Mapping[str, Any]) -> str:
    given = attributes.get("weather"), attributes.get("timeofday")
    return next((name for word, name in _CONDITIONS.items() if word in given), "")
