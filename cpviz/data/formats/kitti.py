"""KITTI's sets of single frames: semantics and object."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Dataset
from cpviz.data.file_entries import FrameFiles, file_entries
from cpviz.data.formats.instances import INSTANCE_CLASSES, KITTI_STEP, InstanceFile
from cpviz.data.formats.kitti_labels import KittiRules, ObjectLabels
from cpviz.data.found import Found, Request
from cpviz.data.io.folders import Folder, label_files, pairing_key
from cpviz.data.io.images import IMAGE_SUFFIXES
from cpviz.data.io.label_text import read_text
from cpviz.data.masks import CITYSCAPES_COLOURS, CITYSCAPES_IDS, MaskFile
from cpviz.data.questions import ask_if_train_ids, legend_for_masks

_MAPPING_FOLDERS = (
    "mapping",
    "../mapping",
    "../devkit_object/mapping",
    "../../devkit_object/mapping",
)
_MAPPING_FILES = ("train_rand.txt", "train_mapping.txt")


def label_folder(split: Folder) -> Folder | None:
    """Also where the image and label archives were unpacked side by side, under their names."""
    archive = split.path.parent
    beside = archive.parent / archive.name.replace("_image_2", "_label_2") / split.name
    names = ("label_2", "label_02")
    return split.child(*names) or (Folder(beside).child(*names) if beside.is_dir() else None)


def find_kitti_frames(split: Folder) -> Found | None:
    images = split.child("image_2", "image_02")
    if not images or not images.images:
        return None
    ids, colours, instances = map(split.child, ("semantic", "semantic_rgb", "instance"))
    if ids or colours or instances:
        read = partial(_read_semantics, images, ids, colours, instances)
        return Found(split, [images, ids, colours, instances], read)
    labels = label_folder(split)
    parts = [images, labels, split.child("calib")]
    return Found(split, parts, partial(_read_objects, images, labels))


def _read_semantics(
    images: Folder,
    ids: Folder | None,
    colours: Folder | None,
    instance_folder: Folder | None,
    request: Request,
) -> Dataset:
    legend = request.legend or (CITYSCAPES_IDS if ids else CITYSCAPES_COLOURS)
    folder = (colours or ids) if legend.colours else (ids or colours)
    masks = label_files(folder, IMAGE_SUFFIXES)
    if folder and request.legend:
        legend_for_masks(list(masks.values()), legend, folder.path)
    elif ids and request.wants_labels:
        ask_if_train_ids(list(masks.values()), ids.path)
    instances = label_files(instance_folder, IMAGE_SUFFIXES)
    found = []
    for image in images.images:
        key = pairing_key(image.stem)
        mask, instance = masks.get(key), instances.get(key)
        found.append(
            FrameFiles(
                image,
                MaskFile(mask, legend) if mask else None,
                InstanceFile(instance, KITTI_STEP, request.difficulty) if instance else None,
            )
        )
    entries = file_entries(found, images.path)
    return Dataset(request.name, "KITTI semantics", entries, legend.classes, INSTANCE_CLASSES)


def _read_objects(images: Folder, folder: Folder | None, request: Request) -> Dataset:
    rules = KittiRules.asked_for(request)
    labels = label_files(folder, [".txt"])
    keys = [pairing_key(image.stem) for image in images.images]
    found = [
        FrameFiles(image, boxes=ObjectLabels(labels[key], rules) if key in labels else None)
        for image, key in zip(images.images, keys, strict=True)
    ]
    # The mapping describes the training frames alone.
    places = _places_in_drives(images.path.parent, keys) if labels else None
    entries = file_entries(found, images.path, places)
    if places:
        entries = tuple(replace(entry, group=entry.sequence or "") for entry in entries)
    layout = "KITTI object" if labels else "KITTI, unlabelled"
    return Dataset(request.name, layout, entries, object_classes=rules.classes)


def _places_in_drives(split: Path, keys: Sequence[str]) -> list[tuple[str | None, int]] | None:
    """Each frame's drive and frame number, if the devkit's mapping is there."""
    folders = (Folder(split / name) for name in _MAPPING_FOLDERS if (split / name).is_dir())
    mapping = next((folder for folder in folders if folder.file(_MAPPING_FILES[0])), None)
    if mapping is None:
        return None
    order, drives = (read_text(file) if file else "" for file in map(mapping.file, _MAPPING_FILES))
    line_numbers, lines = order.replace(",", " ").split(), drives.splitlines()
    rows = dict(enumerate(filter(None, map(str.split, lines)), 1))
    try:
        chosen = [rows[int(line_numbers[int(key or 0)])] for key in keys]
        return [(drive, int(frame)) for _, drive, frame in chosen]
    except (LookupError, ValueError) as error:
        raise CpvizError(
            f"{mapping.path} does not list these frames. Restore it from KITTI's devkit, or "
            "remove it."
        ) from error
