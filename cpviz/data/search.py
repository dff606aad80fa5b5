"""Recognising what a folder or a file holds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from cpviz.core.errors import CpvizError
from cpviz.data.formats.bdd100k import find_bdd100k
from cpviz.data.formats.cityscapes import find_acdc, find_cityscapes
from cpviz.data.formats.coco import coco_file, find_coco
from cpviz.data.formats.kitti import find_kitti_frames
from cpviz.data.formats.kitti_sequences import (
    find_kitti_odometry,
    find_kitti_raw,
    find_kitti_tracking,
)
from cpviz.data.formats.loose import find_loose, loose_root, pictures, videos
from cpviz.data.formats.paired import find_paired, find_paired_by_content, find_paired_splits
from cpviz.data.formats.split_lists import is_split_list, root_of_list
from cpviz.data.formats.ultralytics import YAML_SUFFIXES, find_ultralytics, ultralytics_file
from cpviz.data.found import Found
from cpviz.data.io.folders import MAX_DEPTH, Folder, split_rank
from cpviz.data.io.images import IMAGE_SUFFIXES
from cpviz.data.io.limits import MAX_FOLDERS
from cpviz.data.io.video import VIDEO_SUFFIXES

_FINDERS = (
    find_kitti_raw,
    find_kitti_odometry,
    find_kitti_tracking,
    find_kitti_frames,
    find_cityscapes,
    find_acdc,
    find_bdd100k,
    find_coco,
    find_ultralytics,
    find_paired_splits,
    find_paired,
)
_LEVELS_UP = 4
_LEVELS_DOWN = 4
_DATASETS_LISTED = 20


class SeveralDatasets(CpvizError):
    roots: Sequence[Path] = ()


def _several(path: Path, roots: Sequence[Path]) -> SeveralDatasets:
    names = ", ".join(str(root.relative_to(path)) for root in roots[:_DATASETS_LISTED])
    error = SeveralDatasets(f"{path} holds {len(roots)} datasets. Open one of them: {names}.")
    error.roots = roots
    return error


def find_dataset(path: Path, *, look_above: bool) -> Found:
    if not path.is_dir():
        return _find_file(path)
    folder = Folder(path)
    if found := _recognise(folder) or (_find_above(path) if look_above else None):
        return found
    below = list(_find_below(folder, _LEVELS_DOWN, count()))
    if len(below) > 1:
        raise _several(path, [found.root.path for found in below])
    if below:
        return below[0]
    loose = loose_root(folder)
    if found := find_paired_by_content(loose) or find_loose(loose):
        return found
    raise CpvizError(
        f"{path} holds no pictures or videos within {MAX_DEPTH} levels. Choose a folder with "
        f"files that end in {', '.join((*sorted(IMAGE_SUFFIXES), *VIDEO_SUFFIXES))}."
    )


def _find_file(path: Path) -> Found:
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return pictures(Folder(path.parent), [path])
    if suffix in VIDEO_SUFFIXES:
        return videos(Folder(path.parent), [path])
    if suffix == ".json":
        return coco_file(path)
    if suffix in YAML_SUFFIXES:
        found = ultralytics_file(Folder(path.parent), path, may_leave=True)
        return found or replace(find_dataset(path.parent, look_above=True), class_list=path)
    if is_split_list(path) and (found := find_paired(Folder(root_of_list(path)))):
        return found
    raise CpvizError(
        f"{path} is not a picture, a zip, a COCO file or a video ({', '.join(VIDEO_SUFFIXES)}). "
        "Convert it, or open the dataset's folder."
    )


def _recognise(folder: Folder) -> Found | None:
    return next(filter(None, (find(folder) for find in _FINDERS)), None)


def _find_above(path: Path) -> Found | None:
    """The dataset that this folder is a part of."""
    for parent in path.parents[:_LEVELS_UP]:
        # The user did not ask for these folders, and may not be allowed to list them.
        with suppress(CpvizError):
            if (found := _recognise(Folder(parent))) and found.holds(path):
                return found
    return None


def _find_below(folder: Folder, levels: int, visited: Iterator[int]) -> Iterator[Found]:
    steps = folder.preferred_steps()
    for child in folder.folders:
        if steps and child.name not in steps and split_rank(child.name) is not None:
            continue
        if next(visited) >= MAX_FOLDERS:
            raise CpvizError(f"Over {MAX_FOLDERS:,} folders to search. Open the dataset's own.")
        if found := _recognise(child):
            yield found
        elif levels > 1:
            yield from _find_below(child, levels - 1, visited)
