"""The Cityscapes layout."""

import re
from functools import partial
from pathlib import Path

from cpviz.data.dataset import Dataset
from cpviz.data.file_entries import FrameFiles, file_entries
from cpviz.data.formats.instances import CITYSCAPES_STEP, INSTANCE_CLASSES, InstanceFile
from cpviz.data.found import Found, Request
from cpviz.data.io.folders import Folder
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
}
_LABEL_NAME = re.compile(r"(.*)_gt(?:fine|coarse)_([a-z]+)")


def find_cityscapes(root: Folder) -> Found | None:
    images = root.child("leftimg8bit", "leftimg8bit_foggy", "leftimg8bit_rain")
    if images is None:
        return None
    # The two archives are often unpacked side by side, under their names.
    beside = root.path.parent / root.name.replace("leftImg8bit", "gtFine")
    labels = root.child("gtfine", "gtcoarse")
    if labels is None and beside.is_dir():
        labels = Folder(beside).child("gtfine")
    return Found(root, [images, labels], partial(_read, images, labels))


def _label_files(labels: Folder) -> dict[tuple[str, ...], Path]:
    """By frame and ending. The test split's are published blank."""
    files = (file for file in labels.all_files() if labels.path / "test" not in file.parents)
    return {
        name.groups(): file for file in files if (name := _LABEL_NAME.fullmatch(file.stem.lower()))
    }


def _read(images: Folder, labels: Folder | None, request: Request) -> Dataset:
    steps = request.subfolder_of(images, labels) or images.preferred_steps()
    chosen = Folder(images.path.joinpath(*steps))
    named = _label_files(labels) if labels else {}
    asked = request.legend
    # A class file says which of a frame's masks it describes.
    endings = sorted(
        _LEGEND_OF_ENDING.items(),
        key=lambda each: (each[1] != asked, each[1].colours != bool(asked and asked.colours)),
    )
    found = []
    for image in chosen.all_files():
        key = image.stem.lower().partition("_leftimg8bit")[0]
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
    return Dataset(
        "/".join((request.name, *steps)),
        "Cityscapes",
        file_entries(found, chosen.path),
        (asked or CITYSCAPES_IDS).classes,
        INSTANCE_CLASSES,
    )
