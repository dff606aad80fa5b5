"""The Cityscapes layout, and ACDC, which follows it with a folder for each condition."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from cpviz.data.dataset import Dataset
from cpviz.data.file_entries import FrameFiles, file_entries
from cpviz.data.formats.instances import CITYSCAPES_STEP, INSTANCE_CLASSES, InstanceFile
from cpviz.data.found import Found, Request
from cpviz.data.io.folders import Folder, one_split
from cpviz.data.masks import (
    CITYSCAPES_COLOURS,
    CITYSCAPES_IDS,
    CITYSCAPES_TRAIN_IDS,
    MaskFile,
)
from cpviz.data.questions import ask_if_train_ids, legend_for_masks

_LEGEND_OF_ENDING = {
    "labelids": CITYSCAPES_IDS,
    "labeltrainids": CITYSCAPES_TRAIN_IDS,
    "color": CITYSCAPES_COLOURS,
    "labelcolor": CITYSCAPES_COLOURS,
}
_LABEL_NAME = re.compile(r"(?P<frame>.*)_gt(fine|coarse)?(?P<ref>_ref)?_(?P<ending>[a-z]+)")
_PICTURE_ENDING = re.compile(r"_leftimg8bit.*|_rgb(_ref)?_anon$")
_ACDC_CONDITIONS = ("fog", "night", "rain", "snow")


def find_cityscapes(root: Folder) -> Found | None:
    images = root.child("leftimg8bit", "leftimg8bit_foggy", "leftimg8bit_rain")
    if images is None:
        return None
    labels = root.child("gtfine", "gtcoarse") or _beside(root, "leftimg8bit", "gtfine")
    return Found(root, [images, labels], partial(_read_cityscapes, images, labels))


def find_acdc(root: Folder) -> Found | None:
    if (images := root.child("rgb_anon")) is None:
        return None
    labels = root.child("gt") or _beside(root, "rgb_anon", "gt")
    return Found(root, [images, labels], partial(_read_acdc, images, labels))


def _beside(root: Folder, pictures: str, labels: str) -> Folder | None:
    """The two archives are often unpacked side by side, under their names."""
    archives = Folder(root.path.parent).folders if pictures in root.name.lower() else ()
    named = (archive.child(labels) for archive in archives if labels in archive.name.lower())
    return next(filter(None, named), None)


def _read_cityscapes(images: Folder, labels: Folder | None, request: Request) -> Dataset:
    steps = request.subfolder_of(images, labels) or images.preferred_steps()
    chosen = images.below(*steps)
    name = "/".join((request.name, *steps))
    return _read(name, "Cityscapes", chosen.all_files(), chosen.path, labels, request)


def _read_acdc(images: Folder, labels: Folder | None, request: Request) -> Dataset:
    steps = request.subfolder_of(images, labels)
    chosen = images.below(*steps)
    # Each frame has a reference, taken at the same place in clear weather.
    adverse = [file for file in chosen.all_files() if not file.stem.endswith("_ref_anon")]
    split, files = one_split(adverse or chosen.all_files(), chosen.path)
    name = "/".join((request.name, *steps, *split))
    dataset = _read(name, "ACDC", files, chosen.path, labels, request)
    folders = (file.relative_to(images.path).parts[0].lower() for file in files)
    conditions = (each if each in _ACDC_CONDITIONS else "" for each in folders)
    entries = (
        replace(entry, condition=condition if adverse else "clear")
        for entry, condition in zip(dataset.entries, conditions, strict=True)
    )
    return replace(dataset, entries=tuple(entries))


def _label_files(labels: Folder) -> Mapping[tuple[str, str], Path]:
    """By frame and ending. The test split's are published blank."""
    files = (file for file in labels.all_files() if labels.path / "test" not in file.parents)
    return {
        (name["frame"] + (name["ref"] or ""), name["ending"]): file
        for file in files
        if (name := _LABEL_NAME.fullmatch(file.stem.lower()))
    }


def _read(
    name: str,
    layout: str,
    images: Sequence[Path],
    top: Path,
    labels: Folder | None,
    request: Request,
) -> Dataset:
    named = _label_files(labels) if labels else {}
    asked = request.legend
    # A class file says which of a frame's masks it describes.
    endings = sorted(
        _LEGEND_OF_ENDING.items(),
        key=lambda each: (each[1] != asked, each[1].colours != bool(asked and asked.colours)),
    )
    found = []
    for image in images:
        key = _PICTURE_ENDING.sub(r"\1", image.stem.lower())
        masks = (
            MaskFile(named[key, ending], asked or legend)
            for ending, legend in endings
            if (key, ending) in named
        )
        instance = named.get((key, "instanceids"))
        boxes = InstanceFile(instance, CITYSCAPES_STEP, request.difficulty) if instance else None
        found.append(FrameFiles(image, next(masks, None), boxes))
    chosen_masks = [files.mask for files in found if isinstance(files.mask, MaskFile)]
    if labels and asked:
        legend_for_masks([mask.path for mask in chosen_masks], asked, labels.path)
    elif labels and request.wants_labels:
        ids = [mask.path for mask in chosen_masks if mask.legend is CITYSCAPES_IDS]
        ask_if_train_ids(ids, labels.path)
    entries = file_entries(found, top)
    return Dataset(name, layout, entries, (asked or CITYSCAPES_IDS).classes, INSTANCE_CLASSES)
