"""The Cityscapes layout."""

import re
from functools import partial

from cpviz.data.dataset import Dataset
from cpviz.data.file_entries import FrameFiles, file_entries
from cpviz.data.folders import Folder
from cpviz.data.found import Found, Request
from cpviz.data.instances import CITYSCAPES_STEP, INSTANCE_CLASSES, InstanceFile
from cpviz.data.masks import (
    CITYSCAPES_COLOURS,
    CITYSCAPES_IDS,
    CITYSCAPES_TRAIN_IDS,
    MaskFile,
)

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


def _read(images: Folder, labels: Folder | None, request: Request) -> Dataset:
    steps = request.subfolder_of(images, labels) or images.preferred_steps()
    chosen = Folder(images.path.joinpath(*steps))
    # The test split's masks are published blank.
    files = labels.all_files() if labels and steps[:1] != ("test",) else []
    named = {
        name.groups(): file for file in files if (name := _LABEL_NAME.fullmatch(file.stem.lower()))
    }
    found = []
    for image in chosen.all_files():
        key = image.stem.lower().partition("_leftimg8bit")[0]
        masks = (
            MaskFile(named[key, ending], request.legend or legend)
            for ending, legend in _LEGEND_OF_ENDING.items()
            if (key, ending) in named
        )
        instance = named.get((key, "instanceids"))
        boxes = InstanceFile(instance, CITYSCAPES_STEP, request.difficulty) if instance else None
        found.append(FrameFiles(image, next(masks, None), boxes))
    return Dataset(
        "/".join((request.name, *steps)),
        "Cityscapes",
        file_entries(found, chosen.path),
        (request.legend or CITYSCAPES_IDS).classes,
        INSTANCE_CLASSES,
    )
