"""Splits that are lists of names, as VOC's ImageSets and YOLO's val.txt are."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from cpviz.core.errors import CpvizError
from cpviz.data.io.folders import Folder, pairing_key, split_rank
from cpviz.data.io.images import IMAGE_SUFFIXES
from cpviz.data.io.label_text import read_text


def is_split_list(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and split_rank(path.stem) is not None


def root_of_list(path: Path) -> Path:
    sets = path.parent.parent
    return sets.parent if sets.name.lower() == "imagesets" else path.parent


def listed_split(
    root: Folder, images: Sequence[Path], opened: Path
) -> tuple[tuple[str, ...], Sequence[Path]]:
    """The name and the pictures of the list that was opened, or else of the preferred split."""
    lists_of: dict[int | None, list[Path]] = defaultdict(list)
    for file in [opened] if is_split_list(opened) else _lists_in(root):
        lists_of[split_rank(file.stem)].append(file)
    splits = []
    for _, files in sorted(lists_of.items()):
        lines = (line for file in files for line in read_text(file).splitlines())
        keys = {_key(line) for line in lines if line.strip()}
        if listed := [image for image in images if keys & _keys_of(image)]:
            splits.append(((files[0].stem,), listed))
    if is_split_list(opened) and not splits:
        raise CpvizError(f"{opened} lists none of the pictures in {root.path}. Correct it.")
    return splits[0] if splits and (len(lists_of) > 1 or is_split_list(opened)) else ((), images)


def _lists_in(root: Folder) -> list[Path]:
    sets = root.child("imagesets")
    # VOC's other lists name pictures in which only people are labelled.
    folders = (root, sets.child("main"), sets.child("segmentation")) if sets else (root,)
    files = (file for folder in folders if folder for file in folder.files([".txt"]))
    return list(filter(is_split_list, files))


def _key(line: str) -> tuple[int | None, str]:
    """The split that a line's folder is named after, if any, and the picture's name."""
    path = PureWindowsPath(line.strip())
    name = path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name
    return split_rank(path.parent.name), pairing_key(name)


def _keys_of(image: Path) -> set[tuple[int | None, str]]:
    return {(split, pairing_key(image.stem)) for split in (None, split_rank(image.parent.name))}
