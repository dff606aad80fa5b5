"""Reading a dataset that was found, with its class files."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cpviz.core.choices import Difficulty, Task
from cpviz.core.classes import spelling
from cpviz.core.errors import CpvizError
from cpviz.data.class_file import ClassFile, ClassQuestion
from cpviz.data.class_search import ClassFiles, less_usual_lists, usual_class_files
from cpviz.data.dataset import Dataset
from cpviz.data.file_entries import FileEntry, printable
from cpviz.data.found import Found, Request
from cpviz.data.frame_facts import with_conditions, with_groups
from cpviz.data.io.folders import Folder, split_rank
from cpviz.data.io.images import IMAGE_SUFFIXES
from cpviz.data.io.uploads import is_in_parts
from cpviz.data.io.video import VIDEO_SUFFIXES
from cpviz.data.left_out import notes_on
from cpviz.data.search import SeveralDatasets, find_dataset

# Darknet, CVAT and LabelMe keep the list beside the folder that they fill.
_BESIDE_ITS_LIST = re.compile(r"obj(_\w+_data)?|images|.*_voc", re.IGNORECASE)
_HOW_TO_POOL = (
    "To open them together, give a class file with the line conditions = { folder = 1 }. "
    "For CamVid, that is --classes camvid."
)


def read_labelled(opened: Path, difficulty: Difficulty, named: Path | None) -> Dataset:
    def read(found: Found) -> tuple[Dataset, ClassFiles]:
        return _read(found, Request(_name(found, opened), opened, difficulty), named)

    try:
        found = find_dataset(opened, look_above=True)
    except SeveralDatasets as several:
        classes = ClassFiles.read(usual_class_files([Folder(opened)], lists=False), named)
        by_folder = any(
            each and each.folder for each in (classes.first.groups, classes.first.conditions)
        )
        if not by_folder and not is_in_parts(opened):
            several.args = (f"{several} {_HOW_TO_POOL}",)
            raise
        dataset, folder = _pooled(opened, several.roots, lambda part: read(part)[0]), opened
    else:
        (dataset, classes), folder = read(found), found.root.path
    for fact, add in (("groups", with_groups), ("conditions", with_conditions)):
        for path, file in classes.files:
            if source := getattr(file, fact):
                dataset = add(dataset, source, [path.parent, folder])
                break
    return dataset


def read_unlabelled(opened: Path) -> Dataset:
    def read(found: Found) -> Dataset:
        dataset = found.read(Request(_name(found, opened), opened, wants_labels=False))
        entries = (each.bare() if isinstance(each, FileEntry) else each for each in dataset.entries)
        bare = Dataset(dataset.name, dataset.layout, tuple(entries), coco_ids=dataset.coco_ids)
        return bare.noting(*dataset.notes)

    try:
        return read(find_dataset(opened, look_above=False))
    except SeveralDatasets as several:
        if not is_in_parts(opened):
            raise
        return _pooled(opened, several.roots, read)


def _read(found: Found, request: Request, named: Path | None) -> tuple[Dataset, ClassFiles]:
    folders = _class_file_folders(found, request.path)
    usual = usual_class_files(folders, lists=found.takes_class_list)
    if found.class_list:
        usual.insert(0 if found.class_list == request.path else len(usual), found.class_list)

    def read_with(*others: Path) -> tuple[Dataset, ClassFiles]:
        own = [path for path in usual if path.suffix == ".toml"] if others else []
        classes = ClassFiles.read([*own, *others, *usual], named)
        dataset = found.read(replace(request, classes=classes))
        dataset = replace(
            dataset, renames=classes.first.renames, dynamic=_dynamic(dataset, classes.first)
        )
        return dataset.noting(*notes_on(dataset, found, request.path)), classes

    def read_with_another_list() -> tuple[Dataset, ClassFiles] | None:
        for path in (path for path in less_usual_lists(folders) if path not in usual):
            with suppress(CpvizError):
                dataset, classes = read_with(path)
                if not dataset.question:
                    return dataset.noting(f"The classes are named by {path.name}."), classes
        return None

    try:
        first = read_with()
    except ClassQuestion:
        if second := read_with_another_list():
            return second
        raise
    return (first[0].question and read_with_another_list()) or first


def _pooled(top: Path, roots: Sequence[Path], read: Callable[[Found], Dataset]) -> Dataset:
    """Several datasets as one, each frame named after the folder that its dataset is in."""
    parts = [read(find_dataset(root, look_above=False)) for root in roots]
    if len({tuple(map(part.classes, Task)) for part in parts}) > 1:
        names = " and ".join(printable(root.relative_to(top).parts[0]) for root in roots)
        raise CpvizError(f"{names} list different classes. Open or upload one at a time.")
    entries = []
    for root, part in zip(roots, parts, strict=True):
        folder = printable(root.relative_to(top).as_posix())
        entries += [
            replace(
                entry,
                name=f"{folder}/{entry.name}",
                sequence=entry.sequence and f"{folder}/{entry.sequence}",
            )
            for entry in part.entries
        ]
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    return replace(
        parts[0], name=printable(top.name), entries=tuple(entries), notes=(*notes,), coco_ids=None
    )


def _class_file_folders(found: Found, opened: Path) -> list[Folder]:
    """Nearest first: the dataset's own, then up to the one that was opened or holds the splits."""
    root = found.root.path
    is_a_part = split_rank(root.name) is not None or _BESIDE_ITS_LIST.fullmatch(root.name)
    above = [
        Folder(parent)
        for parent in root.parents
        if parent.is_relative_to(opened) or (parent == root.parent and is_a_part)
    ]
    return [*(found.class_folders or [found.root]), *above, *filter(None, found.parts)]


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
