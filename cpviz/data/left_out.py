"""Saying which split was read, and what in a dataset's folder is not used."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from cpviz.core.choices import Task
from cpviz.data.dataset import Dataset
from cpviz.data.formats.label_kinds import names_labels
from cpviz.data.found import Found
from cpviz.data.io.folders import MAX_DEPTH, Folder, split_rank
from cpviz.data.io.label_text import file_start
from cpviz.data.io.limits import MAX_FOLDERS
from cpviz.data.io.video import VIDEO_SUFFIXES

_LABELS = {Task.SEGMENTATION: "masks", Task.DETECTION: "boxes", Task.CLASSIFICATION: "a class"}
_LABEL_SUFFIXES = (
    ".json", ".jsonl", ".ndjson", ".geojson", ".manifest", ".xml", ".csv", ".tsv", ".txt", ".mat",
    ".npy", ".npz", ".tfrecord", ".record", ".xlsx", ".parquet",
)  # fmt: skip
_NO_LABELS = re.compile(r"readme|licen[cs]e|copying|changelog|requirements|credits", re.IGNORECASE)
_TOOL_OF_WORD = {
    b'"shape_attributes"': "the VGG Image Annotator",
    b'"from_name"': "Label Studio",
    b'"classTitle"': "Supervisely",
    b'"coordinates"': "Create ML",
    b"<annotations>": "CVAT",
}
_FOLDERS_SEARCHED = 200
_DEEPEST = 32


def notes_on(dataset: Dataset, found: Found, opened: Path) -> Iterator[str]:
    yield from _split(dataset)
    for task, labels in _LABELS.items():
        if 0 < (count := len(dataset.labelled(task))) < len(dataset):
            yield f"Only {count:,} of the {len(dataset):,} frames have {labels}."
    if not opened.is_dir():
        return
    root = found.root
    if not dataset.labelled(Task.DETECTION):
        is_above = opened in root.path.parents and len(Folder(opened).folders) == 1
        yield from _unread_labels(Folder(opened) if is_above else root, dataset)
    if deep := _too_deep(found):
        yield f"Pictures over {MAX_DEPTH} folders deep are left out: {deep:,}. Open their folder."
    if "video" not in dataset.layout.lower() and found.parts:
        for video in root.files(VIDEO_SUFFIXES)[:1]:
            yield f"Videos beside labelled pictures are left out. Open {video.name} by itself."


def _split(dataset: Dataset) -> Iterator[str]:
    said = " ".join(dataset.notes)
    words = re.split(r"[/_.-]", dataset.name.partition("/")[2])
    split = next((word for word in words[::-1] if split_rank(word) is not None), None)
    if split and " split of " not in said:
        yield (said := f"The {split} split was read.")
    if re.search(r"\btrain\w* split", said, re.IGNORECASE):
        yield "A model looks too good on the frames that trained it."


def _unread_labels(root: Folder, dataset: Dataset) -> Iterator[str]:
    is_explained = any(note.startswith("No label file") for note in dataset.notes)
    if dataset.question or is_explained or dataset.layout.startswith("KITTI"):
        return
    files = [
        file
        for folder in islice(root.walk(3), _FOLDERS_SEARCHED)
        for file in folder.files(_LABEL_SUFFIXES)
        if not _NO_LABELS.search(file.name)
        # Class folders are labels already.
        and (not dataset.image_classes or file.suffix != ".txt" or names_labels(folder.name))
    ]
    if files:
        file = min(files, key=lambda file: _LABEL_SUFFIXES.index(file.suffix.lower()))
        start = file_start(file)
        tool = next((f" from {name}" for word, name in _TOOL_OF_WORD.items() if word in start), "")
        if not tool and dataset.labelled(Task.SEGMENTATION):
            return
        state = f"may hold labels{tool}, but is not read" if start.strip() else "is empty"
        yield (
            f"{file.relative_to(root.path).as_posix()} {state}. Export labels as COCO, YOLO, "
            "Pascal VOC, LabelMe or PNG masks, under their pictures' names."
        )


def _too_deep(found: Found) -> int:
    top = next(filter(None, found.parts), found.root)
    depth, folders = len(top.path.parts) + MAX_DEPTH, islice(top.walk(_DEEPEST), MAX_FOLDERS)
    return sum(len(folder.images) for folder in folders if len(folder.path.parts) > depth)
