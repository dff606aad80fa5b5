"""Recognising what a folder or a file holds."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from cpviz.core.choices import Difficulty, Task
from cpviz.core.errors import CpvizError
from cpviz.data.archives import unpacked_copy
from cpviz.data.cityscapes import find_cityscapes
from cpviz.data.class_file import ClassFile, find_class_file, read_class_file
from cpviz.data.coco import coco_file, find_coco
from cpviz.data.dataset import Dataset
from cpviz.data.folders import Folder, split_rank
from cpviz.data.found import Found, Request
from cpviz.data.images import IMAGE_SUFFIXES
from cpviz.data.kitti import find_kitti_frames
from cpviz.data.kitti_sequences import find_kitti_odometry, find_kitti_raw, find_kitti_tracking
from cpviz.data.limits import MAX_FOLDERS
from cpviz.data.loose import find_loose, pictures, videos
from cpviz.data.paired import find_paired
from cpviz.data.video import VIDEO_SUFFIXES

_FINDERS = (
    find_kitti_raw,
    find_kitti_odometry,
    find_kitti_tracking,
    find_kitti_frames,
    find_cityscapes,
    find_coco,
    find_paired,
)
_LEVELS_UP = 3
_LEVELS_DOWN = 4
_DATASETS_LISTED = 20


def open_dataset(
    path: Path | str,
    *,
    difficulty: Difficulty = Difficulty.MODERATE,
    class_file: Path | None = None,
) -> Dataset:
    """List the frames in a folder, a zip, a video, a picture or a COCO file.

    Raises a ClassQuestion if the labels need a class file, and a CpvizError for other problems.
    """
    opened = _existing(path)
    if opened.is_file() and opened.suffix.lower() == ".zip":
        opened = unpacked_copy(opened)
    elif opened.is_file() and opened.suffix.lower() in (".yaml", ".yml"):
        opened, class_file = opened.parent, class_file or opened
    found = _find_in_folder(Folder(opened), path) if opened.is_dir() else _find_file(opened)
    class_file = class_file or find_class_file(_class_file_folders(found, opened))
    classes = read_class_file(Path(class_file)) if class_file else ClassFile()
    name = _name(found.root.path) if opened.is_dir() or opened.suffix == ".json" else opened.stem
    dataset = found.read(Request(name, opened, difficulty, classes.legend()))
    if not dataset.entries:
        raise CpvizError(f"{path} has the {dataset.layout} layout but no pictures. Add them.")
    return replace(dataset, renames=classes.renames, dynamic=_dynamic(dataset, classes))


def _existing(path: Path | str) -> Path:
    try:
        return Path(path).expanduser().resolve(strict=True)
    except FileNotFoundError as error:
        raise CpvizError(f"{path} does not exist. Check the path.") from error
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise CpvizError(f"Cannot open {path}: {reason}. Check the path.") from error


def _find_file(path: Path) -> Found:
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return pictures(Folder(path.parent), [path])
    if suffix in VIDEO_SUFFIXES:
        return videos(Folder(path.parent), [path])
    if suffix == ".json":
        return coco_file(path)
    raise CpvizError(
        f"{path} is not a picture, a video, a zip or a COCO file. Open the dataset's folder."
    )


def _find_in_folder(folder: Folder, typed: Path | str) -> Found:
    if found := _recognise(folder) or _find_above(folder.path):
        return found
    below = list(_find_below(folder, _LEVELS_DOWN, count()))
    if len(below) > 1:
        names = [str(found.root.path.relative_to(folder.path)) for found in below]
        raise CpvizError(
            f"{typed} holds {len(below)} datasets. Open one of them: "
            f"{', '.join(names[:_DATASETS_LISTED])}."
        )
    if found := below[0] if below else find_loose(folder):
        return found
    raise CpvizError(
        f"{typed} holds no pictures or videos. Choose a folder with files that end in "
        f"{', '.join((*sorted(IMAGE_SUFFIXES), *VIDEO_SUFFIXES))}."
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


def _class_file_folders(found: Found, opened: Path) -> list[Folder]:
    """Nearest first: the dataset's own, then up to the one that was opened or holds the splits."""
    root = found.root.path
    above = [
        Folder(parent)
        for parent in root.parents
        if parent.is_relative_to(opened)
        or (parent == root.parent and split_rank(root.name) is not None)
    ]
    return [found.root, *above, *filter(None, found.parts)]


def _name(root: Path) -> str:
    if root.name == "training":
        return root.parent.name
    return root.name if split_rank(root.name) is None else f"{root.parent.name}/{root.name}"


def _dynamic(dataset: Dataset, classes: ClassFile) -> frozenset[str] | None:
    """In the dataset's own spelling. A misspelt name would silently weaken a guarantee."""
    if classes.dynamic is None:
        return None
    known = [name for task in Task for name in dataset.classes(task)]
    marked = {name.casefold() for name in classes.dynamic}
    if known and (unknown := marked - {name.casefold() for name in known}):
        raise CpvizError(
            f"The class file marks {', '.join(sorted(unknown))} as dynamic, but {dataset.name} "
            f"has the classes {', '.join(dict.fromkeys(known[:40]))}. Correct it."
        )
    return frozenset(name for name in known if name.casefold() in marked) or classes.dynamic
