"""Pictures with one label file each: masks, VOC, YOLO or KITTI rows."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from cpviz.core.errors import CpvizError
from cpviz.data.class_file import ClassQuestion
from cpviz.data.dataset import Dataset
from cpviz.data.file_entries import FrameFiles, file_entries
from cpviz.data.formats.kitti_labels import KittiRules, ObjectLabels, has_kitti_rows
from cpviz.data.formats.split_lists import is_split_list, listed_split
from cpviz.data.formats.voc import VocLabels, voc_classes
from cpviz.data.formats.yolo import YoloLabels, yolo_ids
from cpviz.data.found import Found, Request
from cpviz.data.io.folders import SPLIT_NAME, Folder, pairing_key, split_rank
from cpviz.data.io.images import IMAGE_SUFFIXES
from cpviz.data.masks import MaskFile
from cpviz.data.questions import legend_for_boxes, legend_for_masks

IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img", "img_dir", "rgb", "frames")
_LABEL_WORD = (
    r"(label|ann(ot(ation)?)?|mask|gt|truth|seg(mentation(class)?)?|semantic|voc|xml|yolo)s?"
)
_LABEL_FOLDER = re.compile(rf"(^|[^a-z]){_LABEL_WORD}($|[^a-z])", re.IGNORECASE)
_LABEL_ENDING = re.compile(rf"[_.-]({_LABEL_WORD}|l)$", re.IGNORECASE)
_MASK_ENDING = re.compile(r"[_-](mask|label|gt|seg)$", re.IGNORECASE)
_SPLIT_AND_PART = re.compile(rf"(?P<split>{SPLIT_NAME})[_ -]?(?P<part>.*)")
_MASKS, _VOC, _ROWS = IMAGE_SUFFIXES, (".xml",), (".txt",)


@dataclass(frozen=True)
class _Labels:
    folder: Folder
    suffixes: Collection[str]

    def pair(self, images: Sequence[Path], root: Path) -> dict[Path, Path]:
        """Each picture's label file: at the same place below its folder, under the same name."""
        pictures = set(images)
        files = [file for file in self.folder.all_files(self.suffixes) if file not in pictures]
        top = self.folder.path
        by_key = {_key(file, top, _LABEL_ENDING.sub("", file.stem)): file for file in files}
        by_key |= {_key(file, top, file.stem): file for file in files}
        found = (
            by_key.get(_key(image, root, image.stem)) or by_key.get(_key(image, root, image.name))
            for image in images
        )
        return {image: file for image, file in zip(images, found, strict=True) if file}


@dataclass(frozen=True)
class _Sources:
    layout: str = ""
    classes: tuple[str, ...] = ()
    of: Mapping[Path, Any] = field(default_factory=dict)
    """Each labelled picture's MaskSource or BoxSource."""


def _key(path: Path, root: Path, stem: str) -> tuple[str, ...]:
    return (*path.parts[len(root.parts) : -1], pairing_key(stem))


def _beside(images: Folder, suffixes: Collection[str]) -> list[Path]:
    files = images.files(suffixes)
    stems = {pairing_key(image.stem) for image in images.images} if files else set()
    return [file for file in files if pairing_key(file.stem) in stems]


def _masks_beside(folder: Folder) -> set[Path]:
    """Such as a_mask.png beside a.jpg."""
    stems = {image.stem for image in folder.images}
    named = (file for file in folder.files([".png"]) if _MASK_ENDING.search(file.stem))
    return {file for file in named if _MASK_ENDING.sub("", file.stem) in stems}


def find_paired(root: Folder) -> Found | None:
    images = root.child(*IMAGE_FOLDERS) or (root if root.images else None)
    folders = [folder for folder in root.folders if _LABEL_FOLDER.search(folder.name)]
    return _paired(root, images, folders) if images else None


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
        folders = [folder for name, folder in parts.items() if _LABEL_FOLDER.search(name)]
        if images and folders and (found := _paired(root, images, folders)):
            splits.append((split, found))

    def read(request: Request) -> Dataset:
        split, found = next((each for each in splits if each[1].holds(request.path)), splits[0])
        return found.read(replace(request, name=f"{request.name}/{split}"))

    all_parts = [part for _, found in splits for part in found.parts]
    return Found(root, all_parts, read) if splits else None


def _paired(root: Folder, images: Folder, folders: Sequence[Folder]) -> Found | None:
    labels = [
        _Labels(folder, suffixes)
        for suffixes in (_MASKS, _VOC, _ROWS)
        for folder in folders
        if folder.all_files(suffixes)
    ]
    if _masks_beside(images):
        labels.append(_Labels(images, _MASKS))
    if _beside(images, _VOC):
        labels.append(_Labels(images, _VOC))
    # Beside pictures, text files may as well be captions.
    notes = _beside(images, _ROWS)
    if next(yolo_ids(notes), None) is not None or has_kitti_rows(notes):
        labels.append(_Labels(images, _ROWS))
    if not labels:
        return None
    parts = [part for part in (images, *(kind.folder for kind in labels)) if part is not root]
    return Found(root, parts, partial(_read, root, images, labels))


def _chosen_pictures(
    root: Folder, folder: Folder, labels: Sequence[_Labels], request: Request
) -> tuple[tuple[str, ...], Path, Sequence[Path]]:
    """One split's name, if there are several, its folder and its pictures."""
    steps: tuple[str, ...] = ()
    if folder is not root and not is_split_list(request.path):
        parallel = (kind.folder for kind in labels)
        steps = request.subfolder_of(folder, *parallel) or folder.preferred_steps()
    top, masks = folder.path.joinpath(*steps), _masks_beside(folder)
    files = root.images if folder is root else Folder(top).all_files()
    images: Sequence[Path] = [file for file in files if file not in masks]
    if not steps:
        steps, images = listed_split(root, images, request.path)
    return steps, top, images


def _read(root: Folder, folder: Folder, labels: Sequence[_Labels], request: Request) -> Dataset:
    steps, top, images = _chosen_pictures(root, folder, labels, request)
    name = "/".join((request.name, *steps))
    if not request.wants_labels:
        return Dataset(name, "Images", file_entries(list(map(FrameFiles, images)), top))
    # Opening one label folder chooses it over the others.
    opened = [kind for kind in labels if request.path.is_relative_to(kind.folder.path)]
    offered = [kind for kind in opened if kind.folder is not folder] or labels
    paired = {kind: pairs for kind in offered if (pairs := kind.pair(images, folder.path))}
    if images and not paired and not steps:
        example = offered[0].folder.all_files(offered[0].suffixes)[0]
        raise CpvizError(
            f"No label file is named like a picture: {example} against {images[0]}. "
            "Give each label file its picture's name and subfolder."
        )
    mask_kind = _only([kind for kind in paired if kind.suffixes == _MASKS])
    # VOC names its classes, so it needs no question where both are there.
    box_kind = _only([kind for kind in paired if kind.suffixes == _VOC]) or _only(
        [kind for kind in paired if kind.suffixes == _ROWS]
    )
    try:
        masks = _read_masks(mask_kind, paired[mask_kind], request) if mask_kind else _Sources()
    except ClassQuestion as question:
        if box_kind and box_kind.folder is not folder:
            question.args = (f"{question} For the boxes alone, open {box_kind.folder.path}.",)
        raise
    boxes = _read_boxes(box_kind, paired[box_kind], request) if box_kind else _Sources()
    found = [FrameFiles(image, masks.of.get(image), boxes.of.get(image)) for image in images]
    return Dataset(
        name,
        ", ".join(filter(None, (masks.layout, boxes.layout))) or "Images",
        file_entries(found, top),
        masks.classes,
        boxes.classes,
    )


def _only(kinds: Sequence[_Labels]) -> _Labels | None:
    if len(kinds) > 1:
        listed = ", ".join(str(kind.folder.path) for kind in kinds)
        raise CpvizError(f"Several folders label the same pictures. Open one of them: {listed}.")
    return kinds[0] if kinds else None


def _read_masks(kind: _Labels, pairs: Mapping[Path, Path], request: Request) -> _Sources:
    legend = legend_for_masks(list(pairs.values()), request.legend, kind.folder.path)
    masks = {image: MaskFile(file, legend) for image, file in pairs.items()}
    return _Sources("Images and masks", legend.classes, masks)


def _read_boxes(kind: _Labels, pairs: Mapping[Path, Path], request: Request) -> _Sources:
    if kind.suffixes == _VOC:
        classes = voc_classes(pairs.values())
        boxes = {image: VocLabels(file, classes) for image, file in pairs.items()}
        return _Sources("Pascal VOC", classes, boxes)
    ids = set(yolo_ids(pairs.values()))
    if not ids and has_kitti_rows(pairs.values()):
        rules = KittiRules.asked_for(request)
        objects = {image: ObjectLabels(file, rules) for image, file in pairs.items()}
        return _Sources("KITTI object", rules.classes, objects)
    legend = legend_for_boxes(ids, request.legend, kind.folder.path)
    labels = {image: YoloLabels(file, legend) for image, file in pairs.items()}
    return _Sources("YOLO", legend.classes, labels)
