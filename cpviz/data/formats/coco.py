"""Datasets with a COCO file: choosing the file, and finding its pictures."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os.path import commonpath
from pathlib import Path

from cpviz.core.classes import VOID
from cpviz.core.errors import CpvizError
from cpviz.data.class_file import ClassQuestion
from cpviz.data.dataset import CocoIds, Dataset
from cpviz.data.formats.coco_labels import CocoFile, CocoLabels, read_coco
from cpviz.data.formats.coco_names import match_pictures, split_of, split_of_file
from cpviz.data.formats.frame_labels import Sources, assemble, pair_all, read_masks, unread
from cpviz.data.formats.label_kinds import (
    IMAGE_FOLDERS,
    MASKS,
    LabelKind,
    label_folders,
    masks_beside,
    names_labels,
)
from cpviz.data.formats.loose import find_loose, loose_root, pictures
from cpviz.data.found import Found, Request
from cpviz.data.io.folders import Folder, split_rank
from cpviz.data.io.label_text import START_BYTES, file_start

_LABEL_FOLDERS = ("annotations", "annotation", "labels")
_COCO_KEY = re.compile(rb'"(annotations|categories|images|licenses)"\s*:\s*\[')
_COCO_NAME = re.compile(r"coco|instances|annotations", re.IGNORECASE)


def find_coco(root: Folder) -> Found | None:
    folders = [
        folder
        for folder in root.folders
        if folder.name.lower() in (*IMAGE_FOLDERS, "data") or split_rank(folder.name) is not None
    ]
    labels = root.child(*_LABEL_FOLDERS)
    if not folders and not root.images and not labels:
        return None
    files = [file for folder in (labels, root) if folder for file in _coco_files(folder)]
    if not files or not (folders or root.all_files()):
        return None
    return _found(root, [labels, *folders], files)


def coco_file(path: Path) -> Found:
    """The dataset of one annotation file."""
    root = Folder(path.parent)
    if root.name.lower() in _LABEL_FOLDERS or (names_labels(root.name) and not root.images):
        root = Folder(path.parents[1])
    return _found(root, [], [path])


def _found(root: Folder, parts: Sequence[Folder | None], files: Sequence[Path]) -> Found:
    masks = [folder for folder in label_folders(root) if folder.all_files()]
    read = partial(_read, root, files, masks)
    return Found(root, [*parts, *masks], read, takes_class_list=bool(masks or masks_beside(root)))


def _coco_files(folder: Folder) -> list[Path]:
    """A file for each picture is another format, and there may be many."""
    stems = {image.stem for image in folder.images} if folder.files([".json"]) else set()
    files = (file for file in folder.files([".json"]) if file.stem not in stems or len(stems) == 1)
    return list(filter(_looks_like_coco, files))


def _looks_like_coco(path: Path) -> bool:
    start = file_start(path)
    if not start.strip() or b"\0" in start:
        # Reading it will say what is wrong.
        return bool(_COCO_NAME.search(path.name))
    keys = _COCO_KEY.findall(start)
    # Label Studio puts a short file of categories alone beside YOLO labels.
    is_short = len(start) < START_BYTES
    return bool({b"images"} & set(keys) if is_short else keys) and b'"shapes"' not in start


def _choose(files: Sequence[Path], opened_split: int | None) -> Path | None:
    """Boxes rather than captions, and the split that was opened or else the preferred one."""
    files = [file for file in files if file.name.startswith("instances")] or files
    ranks = {split_of_file(file) for file in files}
    if None not in ranks:
        wanted = min(ranks, key=lambda rank: rank or 0) if opened_split is None else opened_split
        files = [file for file in files if split_of_file(file) == wanted]
    if len(files) > 1:
        listed = ", ".join(map(str, files))
        raise CpvizError(f"There are several COCO files. Open one of them: {listed}.")
    return files[0] if files else None


def _read(
    root: Folder, files: Sequence[Path], mask_folders: Sequence[Folder], request: Request
) -> Dataset:
    file = _choose(files, split_of(request.subfolder_of(root)))
    if file is None:
        opened = Folder(request.path)
        unlabelled = replace(request, name=f"{request.name}/{opened.name}")
        return pictures(opened, opened.all_files()).read(unlabelled)
    try:
        coco = read_coco(file)
    except CpvizError:
        if (
            request.wants_labels
            or request.path == file
            or not (loose := find_loose(loose_root(root)))
        ):
            raise
        return loose.read(request)
    masks = masks_beside(root).union(*(folder.all_files() for folder in mask_folders))
    images = [image for image in root.all_files() if image not in masks] or root.all_files()
    found, notes = match_pictures(coco.labels, images, root.path, file)
    # Opening one folder of pictures leaves the others out.
    inside = {image: name for image, name in found.items() if request.path in image.parents}
    labels = {image: coco.labels[name] for image, name in (inside or found).items()}
    folders = {image.parent for image in labels}
    top = Path(commonpath(list(folders)))
    images = [image for image in images if image.parent in folders]
    name = request.name if split_of_file(file) is None else f"{request.name}/{file.stem}"
    sources = Sources(), Sources("COCO")
    if request.wants_labels:
        sources = _masks(root, top, mask_folders, images, request), _boxes(coco, labels, file)
    dataset = assemble(name, images, top, *sources)
    named = zip(images, dataset.entries, strict=True)
    frames = tuple((labels[image].image_id, each.name) for image, each in named if image in labels)
    return replace(dataset, coco_ids=CocoIds(frames, tuple(coco.categories.items()))).noting(*notes)


def _boxes(coco: CocoFile, labels: dict[Path, CocoLabels], file: Path) -> Sources:
    drawn = any(each.outlines for each in labels.values())
    outlined = [
        image for image, each in labels.items() if drawn and (each.outlines or not each.rows)
    ]
    boxes = Sources("COCO", coco.classes, labels, outlined)
    if {class_id for each in coco.labels.values() for class_id, _ in each.rows} != {VOID}:
        return boxes
    crowds = (
        f"Every annotation in {file} is a crowd, whose box is not judged. CVAT exports masks so. "
        'If they are single objects, set "iscrowd" to 0.'
    )
    if not drawn:
        raise CpvizError(crowds)
    return replace(boxes, notes=(crowds,), only_outlines=True)


def _masks(
    root: Folder, top: Path, folders: Sequence[Folder], images: Sequence[Path], request: Request
) -> Sources:
    """Their folder repeats the pictures' subfolders from some level on."""
    folders = [folder for folder in folders if request.path.is_relative_to(folder.path)] or folders
    for level in (each for each in (top, *top.parents)[::-1] if each.is_relative_to(root.path)):
        kinds = [LabelKind(folder, MASKS, level) for folder in folders]
        kinds += [LabelKind(root, MASKS, root.path)] if masks_beside(root) and not kinds else []
        try:
            if paired := pair_all(kinds, images, MASKS):
                return read_masks(paired, request.legend)
        except ClassQuestion as question:
            return unread(question, "mask files")
        except CpvizError as error:
            return Sources(notes=(f"The mask files are not read. {error}",))
    strays = [folder.all_files()[0] for folder in folders[:1]]
    return Sources(
        notes=tuple(f"No picture is named like {each}, so it is not read." for each in strays)
    )
