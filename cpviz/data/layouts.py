"""Recognising what a folder or a file holds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from cpviz.core.choices import Difficulty, Task
from cpviz.core.classes import spelling
from cpviz.core.errors import CpvizError
from cpviz.data.class_file import ClassFile, find_class_file, read_class_file
from cpviz.data.dataset import Dataset
from cpviz.data.file_entries import FileEntry, printable
from cpviz.data.fingerprints import file_stamp
from cpviz.data.formats.cityscapes import find_cityscapes
from cpviz.data.formats.coco import coco_file, find_coco
from cpviz.data.formats.kitti import find_kitti_frames
from cpviz.data.formats.kitti_sequences import (
    find_kitti_odometry,
    find_kitti_raw,
    find_kitti_tracking,
)
from cpviz.data.formats.loose import find_loose, pictures, videos
from cpviz.data.formats.paired import find_paired, find_paired_splits
from cpviz.data.formats.split_lists import is_split_list, root_of_list
from cpviz.data.found import Found, Request
from cpviz.data.io.archives import is_zip
from cpviz.data.io.folders import Folder, split_rank
from cpviz.data.io.images import IMAGE_SUFFIXES, READABLE_SUFFIXES
from cpviz.data.io.limits import MAX_FOLDERS
from cpviz.data.io.video import VIDEO_SUFFIXES
from cpviz.data.io.zip_copies import ZipCopy, ZippedEntry
from cpviz.data.scenes import generated_drive, generated_scenes

GENERATED = {"generated": generated_scenes, "generated-drive": generated_drive}
_FINDERS = (
    find_kitti_raw,
    find_kitti_odometry,
    find_kitti_tracking,
    find_kitti_frames,
    find_cityscapes,
    find_coco,
    find_paired_splits,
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

    The texts "generated" and "generated-drive" name the generated sets; a Path never does.
    Raises a ClassQuestion if the labels need a class file, and a CpvizError for other problems.
    """
    return _open(path, lambda opened: _read_labelled(opened, difficulty, class_file))


def open_pictures(path: Path | str) -> Dataset:
    """As `open_dataset`, for what needs no labels: none is read, and none raises a question."""
    return _open(path, _read_unlabelled)


def _open(path: Path | str, read: Callable[[Path], Dataset]) -> Dataset:
    if isinstance(path, str) and path in GENERATED:
        return GENERATED[path]()

    def read_at(opened: Path) -> Dataset:
        with _finding(path):
            opened.stat()
        if not (dataset := read(opened)).entries:
            raise CpvizError(f"{path} has the {dataset.layout} layout but no pictures. Add them.")
        return dataset

    with _finding(path):
        place = Path(path).expanduser().resolve()
        zips = [each for each in (place, *place.parents) if is_zip(each) and each.is_file()]
    if not zips:
        return read_at(place)
    copy = ZipCopy(zips[0], file_stamp(zips[0]))
    with copy.reading() as content:
        dataset = read_at(content / place.relative_to(copy.archive))
    entries = tuple(ZippedEntry.of(entry, copy) for entry in dataset.entries)
    # A split is named after the folder that holds it, and here that is the cache's.
    name = dataset.name.replace(content.parent.name, copy.archive.stem)
    return replace(dataset, name=name, entries=entries)


@contextmanager
def _finding(path: Path | str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise CpvizError(f"{path} does not exist. Check the path.") from error
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise CpvizError(f"Cannot open {path}: {reason}. Check the path.") from error


def _read_labelled(opened: Path, difficulty: Difficulty, class_file: Path | None) -> Dataset:
    if opened.is_file() and opened.suffix.lower() in (".yaml", ".yml"):
        opened, class_file = opened.parent, class_file or opened
    found = _find(opened, look_above=True)
    class_file = class_file or find_class_file(
        _class_file_folders(found, opened), lists=found.takes_class_list
    )
    classes = read_class_file(Path(class_file)) if class_file else ClassFile()
    dataset = found.read(Request(_name(found, opened), opened, difficulty, classes.legend()))
    return replace(dataset, renames=classes.renames, dynamic=_dynamic(dataset, classes))


def _read_unlabelled(opened: Path) -> Dataset:
    found = _find(opened, look_above=False)
    dataset = found.read(Request(_name(found, opened), opened, wants_labels=False))
    entries = (each.bare() if isinstance(each, FileEntry) else each for each in dataset.entries)
    return Dataset(
        dataset.name, dataset.layout, tuple(entries), notes=dataset.notes, coco_ids=dataset.coco_ids
    )


def _find(path: Path, *, look_above: bool) -> Found:
    if not path.is_dir():
        return _find_file(path)
    folder = Folder(path)
    if found := _recognise(folder) or (_find_above(path) if look_above else None):
        return found
    below = list(_find_below(folder, _LEVELS_DOWN, count()))
    if len(below) > 1:
        names = [str(found.root.path.relative_to(path)) for found in below]
        raise CpvizError(
            f"{path} holds {len(below)} datasets. Open one of them: "
            f"{', '.join(names[:_DATASETS_LISTED])}."
        )
    if found := below[0] if below else find_loose(folder):
        return found
    raise CpvizError(
        f"{path} holds no pictures or videos. Choose a folder with files that end in "
        f"{', '.join((*READABLE_SUFFIXES, *VIDEO_SUFFIXES))}."
    )


def _find_file(path: Path) -> Found:
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return pictures(Folder(path.parent), [path])
    if suffix in VIDEO_SUFFIXES:
        return videos(Folder(path.parent), [path])
    if suffix == ".json":
        return coco_file(path)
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


def _name(found: Found, opened: Path) -> str:
    root = found.root.path
    if opened.is_file() and opened.suffix.lower() in (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES):
        steps = [opened.stem]
    elif root.name == "training":
        steps = [root.parent.name]
    else:
        steps = [root.name] if split_rank(root.name) is None else [root.parent.name, root.name]
    return printable("/".join(steps))


def _dynamic(dataset: Dataset, classes: ClassFile) -> frozenset[str] | None:
    """In the dataset's own spelling. A misspelt name would silently weaken a guarantee."""
    if classes.dynamic is None:
        return None
    known = [name for task in Task for name in dataset.classes(task)]
    marked = set(map(spelling, classes.dynamic))
    if known and (unknown := marked - set(map(spelling, known))):
        raise CpvizError(
            f"The class file marks {', '.join(sorted(unknown))} as dynamic, but {dataset.name} "
            f"has the classes {', '.join(dict.fromkeys(known[:40]))}. Correct it."
        )
    return frozenset(name for name in known if spelling(name) in marked) or classes.dynamic
