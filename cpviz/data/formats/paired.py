"""Pictures with one label file each: masks, VOC, LabelMe, YOLO or KITTI rows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Dataset
from cpviz.data.file_entries import printable
from cpviz.data.formats.frame_labels import Sources, assemble, read_labels
from cpviz.data.formats.label_kinds import (
    IMAGE_FOLDERS,
    MASKS,
    LabelKind,
    label_folders,
    label_kinds,
    masks_beside,
    names_labels,
)
from cpviz.data.formats.split_lists import is_split_list, listed_split
from cpviz.data.found import Found, Request
from cpviz.data.io.folders import SPLIT_NAME, Folder, one_split, split_rank
from cpviz.data.questions import looks_like_a_mask

_SPLIT_AND_PART = re.compile(rf"(?P<split>{SPLIT_NAME})[_ -]?(?P<part>.*)")
_MOST_PARTS = 8


def find_paired(root: Folder) -> Found | None:
    images = root.child(*IMAGE_FOLDERS) or (root if root.images else None)
    return _paired(root, images, label_kinds(images, label_folders(root))) if images else None


def find_paired_splits(root: Folder) -> Found | None:
    """Folders that are named after their split, such as val/ and val_labels/."""
    parts_of: dict[str, dict[str, Folder]] = defaultdict(dict)
    for folder in root.folders:
        if name := _SPLIT_AND_PART.fullmatch(folder.name.lower()):
            parts_of[name["split"]][name["part"]] = folder
    splits = []
    for split in sorted(parts_of, key=lambda split: split_rank(split) or 0):
        parts = parts_of[split]
        images = next((parts[name] for name in ("", *IMAGE_FOLDERS) if name in parts), None)
        folders = [folder for name, folder in parts.items() if names_labels(name)]
        if images and folders and (found := _paired(root, images, label_kinds(images, folders))):
            splits.append((split, found))

    def read(request: Request) -> Dataset:
        split, found = next((each for each in splits if each[1].holds(request.path)), splits[0])
        return found.read(replace(request, name=f"{request.name}/{split}"))

    all_parts = [part for _, found in splits for part in found.parts]
    return Found(root, all_parts, read) if splits else None


def find_paired_by_content(root: Folder) -> Found | None:
    """Folders under names of their own, such as photos/ and ground/, that are no classes."""
    if root.images or len(root.folders) > _MOST_PARTS:
        return None
    firsts = {folder: files[0] for folder in root.folders if (files := folder.all_files())}
    masks = [folder for folder, first in firsts.items() if looks_like_a_mask(first)]
    others = [folder for folder in label_folders(root) if folder not in firsts]
    for images in (folder for folder in firsts if folder not in masks):
        pictures = images.all_files()
        kinds = [
            kind
            for kind in label_kinds(images, masks + others)
            if not kind.is_beside
            and (kind.suffixes == MASKS or len(firsts) == 1)
            and (names_labels(kind.folder.name) or 2 * len(kind.pair(pictures)) > len(kind.files))
        ]
        if found := _paired(root, images, kinds):
            left = ", ".join(printable(each.name) for each in firsts if each not in found.parts)
            return found.noting(f"The pictures in {left} are left out.") if left else found
    return None


def _paired(root: Folder, images: Folder, kinds: Sequence[LabelKind]) -> Found | None:
    parts = [part for part in (images, *(kind.folder for kind in kinds)) if part is not root]
    return Found(root, parts, partial(_read, root, images, kinds)) if kinds else None


def _read(root: Folder, folder: Folder, kinds: Sequence[LabelKind], request: Request) -> Dataset:
    steps: tuple[str, ...] = ()
    if folder is not root and not is_split_list(request.path):
        parallel = (kind.folder for kind in kinds)
        steps = request.subfolder_of(folder, *parallel) or folder.preferred_steps()
    top, masks = folder.below(*steps), masks_beside(folder)
    files = root.images if folder is root else top.all_files()
    images: Sequence[Path] = [file for file in files if file not in masks] if masks else files
    if not steps:
        steps, images = listed_split(root, images, request.path)
    if not steps:
        steps, images = one_split(images, top.path)
    dataset = read_paired("/".join((request.name, *steps)), images, top.path, kinds, request)
    if request.wants_labels and images and not steps and not dataset.has_labels:
        raise CpvizError(
            f"{_mismatch(kinds[0], images)} Give each label file its picture's name and subfolder."
        )
    return dataset


def read_paired(
    name: str, images: Sequence[Path], top: Path, kinds: Sequence[LabelKind], request: Request
) -> Dataset:
    if not request.wants_labels or not images:
        return assemble(name, images, top, Sources(), Sources())
    # Opening one label folder chooses it over the others.
    opened = (k for k in kinds if request.path.is_relative_to(k.folder.path) and not k.is_beside)
    offered = list(opened) or kinds
    has_masks = any(kind.suffixes == MASKS for kind in kinds)
    dataset = assemble(name, images, top, *read_labels(offered, images, request, has_masks))
    for task in () if dataset.question else (Task.SEGMENTATION, Task.DETECTION):
        unused = [k for k in offered if (k.suffixes == MASKS) == (task is Task.SEGMENTATION)]
        # A text file in a folder of masks is most likely their class list.
        unused = [kind for kind in unused if not dataset.has_labels or len(kind.files) > 1]
        if unused and not dataset.labelled(task):
            dataset = dataset.noting(_mismatch(unused[0], images))
    return dataset


def _mismatch(kind: LabelKind, images: Sequence[Path]) -> str:
    return f"No label file is named like a picture: {kind.files[0]} against {images[0]}."
