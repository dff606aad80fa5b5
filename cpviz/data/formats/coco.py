"""COCO's JSON boxes."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import eq
from os.path import commonpath
from pathlib import Path
from typing import Any

from cpviz.core.classes import VOID
from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.boxes import Box, BoxSource, checked_corners
from cpviz.data.dataset import CocoIds, Dataset
from cpviz.data.file_entries import FrameFiles, file_entries
from cpviz.data.formats.loose import pictures
from cpviz.data.formats.paired import IMAGE_FOLDERS
from cpviz.data.found import Found, Request
from cpviz.data.io.folders import Folder, split_rank
from cpviz.data.io.images import Size, check_size
from cpviz.data.io.label_text import read_text, to_numbers

_LABEL_FOLDERS = ("annotations", "annotation", "labels")
_COCO_KEY = re.compile(rb'"(annotations|categories|images|licenses)"\s*:\s*\[')
_SNIFFED_BYTES = 1 << 16


@dataclass(frozen=True)
class CocoLabels(BoxSource):
    """One picture's share of the file, still unchecked: a bad row fails its frame alone."""

    place: str = field(compare=False)
    image_id: str = field(compare=False)
    size_wh: tuple[object, object]
    rows: tuple[tuple[int | None, tuple[object, ...]], ...]
    """Each annotation's class, None if it has none, and its bbox."""

    def read(self, size_wh: Size) -> Iterator[Box]:
        check_size(self.place, to_numbers(self.size_wh, self.place), size_wh)
        for class_id, bbox in self.rows:
            if class_id is None or len(bbox) != 4:
                raise FrameError(
                    f"{self.place}: each annotation needs a category_id from 'categories' and a "
                    "bbox of 4 numbers. Correct it."
                )
            left, top, width, height = to_numbers(bbox, self.place)
            yield Box(
                checked_corners((left, top, left + width, top + height), self.place), class_id
            )


def find_coco(root: Folder) -> Found | None:
    folders = [
        folder
        for folder in root.folders
        if folder.name.lower() in (*IMAGE_FOLDERS, "data") or split_rank(folder.name) is not None
    ]
    if not folders and not root.images:
        return None
    labels = root.child(*_LABEL_FOLDERS)
    files = [file for folder in (labels, root) if folder for file in folder.files([".json"])]
    files = [file for file in files if _looks_like_coco(file)]
    read = partial(_read, root, files)
    return Found(root, [labels, *folders], read, takes_class_list=False) if files else None


def coco_file(path: Path) -> Found:
    """The dataset of one annotation file."""
    root = Folder(path.parents[1] if path.parent.name.lower() in _LABEL_FOLDERS else path.parent)
    return Found(root, [], partial(_read, root, [path]), takes_class_list=False)


def _looks_like_coco(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(_SNIFFED_BYTES)
    except OSError as error:
        raise CpvizError(f"Cannot read {path}: {error.strerror}.") from error
    keys = _COCO_KEY.findall(start)
    # Label Studio puts a short file of categories alone beside YOLO labels.
    return b"images" in keys if len(start) < _SNIFFED_BYTES else bool(keys)


def _split_of(words: Sequence[str]) -> int | None:
    return next((rank for word in words if (rank := split_rank(word)) is not None), None)


def _split_of_file(file: Path) -> int | None:
    return _split_of(re.split(r"[_.-]", file.stem))


def _choose(files: Sequence[Path], opened_split: int | None) -> Path | None:
    """Boxes rather than captions, and the split that was opened or else the preferred one."""
    files = [file for file in files if file.name.startswith("instances")] or files
    ranks = {_split_of_file(file) for file in files}
    if None not in ranks:
        wanted = min(ranks, key=lambda rank: rank or 0) if opened_split is None else opened_split
        files = [file for file in files if _split_of_file(file) == wanted]
    if len(files) > 1:
        listed = ", ".join(map(str, files))
        raise CpvizError(f"There are several COCO files. Open one of them: {listed}.")
    return files[0] if files else None


def _read(root: Folder, files: Sequence[Path], request: Request) -> Dataset:
    file = _choose(files, _split_of(request.subfolder_of(root)))
    if file is None:
        opened = Folder(request.path)
        unlabelled = replace(request, name=f"{request.name}/{opened.name}")
        return pictures(opened, opened.all_files()).read(unlabelled)
    try:
        document = json.loads(read_text(file))
        classes, labels = _parse(document, file)
    except (ValueError, RecursionError) as error:
        raise CpvizError(f"{file} is not valid JSON: {error}. Correct it.") from error
    except (KeyError, TypeError, AttributeError) as error:
        lack = f"{error} is missing" if isinstance(error, KeyError) else "a list has another form"
        raise CpvizError(f"{file} is not a COCO file: {lack}. Export it again.") from error
    kinds = {class_id for each in labels.values() for class_id, _ in each.rows}
    if kinds == {VOID} and request.wants_labels:
        raise CpvizError(
            f"Every annotation in {file} is a crowd, and crowds are not judged. CVAT exports masks "
            'so. If they are single objects, set "iscrowd" to 0.'
        )
    images = root.all_files()
    namesakes = defaultdict(list)
    for image in images:
        namesakes[_backwards(image.name)[0]].append(image)
    boxes = {
        _locate(name, namesakes[_backwards(name)[0]], root.path, file): source
        for name, source in labels.items()
        if _backwards(name)[0] in namesakes
    }
    if not boxes:
        raise CpvizError(f"None of the pictures that {file} lists is in {root.path}. Add them.")
    folders = {image.parent for image in boxes}
    top = Path(commonpath(list(folders)))
    found = [FrameFiles(img, boxes=boxes.get(img)) for img in images if img.parent in folders]
    name = request.name if _split_of_file(file) is None else f"{request.name}/{file.stem}"
    entries = file_entries(found, top)
    named = ((boxes.get(entry.files.image), entry.name) for entry in entries)
    ids = CocoIds(
        tuple((source.image_id, frame) for source, frame in named if source),
        tuple((str(item["id"]), str(item["name"]).strip()) for item in document["categories"]),
    )
    return Dataset(name, "COCO", entries, object_classes=classes, coco_ids=ids)


def _parse(
    document: Mapping[str, Any], file: Path
) -> tuple[tuple[str, ...], dict[str, CocoLabels]]:
    """The classes, and each file_name's labels. Ids are compared as text: tools mix 1 and "1"."""
    names = {str(item["id"]): str(item["name"]).strip() for item in document["categories"]}
    classes = tuple(dict.fromkeys(names.values()))
    class_of_id = {id_: classes.index(name) for id_, name in names.items()}
    rows = defaultdict(list)
    for item in document["annotations"]:
        class_id = class_of_id.get(str(item.get("category_id")))
        is_crowd = item.get("iscrowd") in (1, "1")
        bbox = tuple(item["bbox"]) if isinstance(item.get("bbox"), list) else ()
        rows[str(item["image_id"])].append((VOID if is_crowd else class_id, bbox))
    images = document["images"]
    labels = {
        str(image["file_name"]): CocoLabels(
            f"{file}, image {image['id']}",
            str(image["id"]),
            (image.get("width") or 0, image.get("height") or 0),
            tuple(rows[str(image["id"])]),
        )
        for image in images
    }
    if not len(images) == len(labels) == len({str(image["id"]) for image in images}):
        raise CpvizError(f"{file} gives two images one id or file_name. Make each unique.")
    return classes, labels


def _backwards(path: object) -> list[str]:
    """The steps of a path from any system, last first."""
    return re.split(r"[\\/]", unicodedata.normalize("NFC", str(path)).lower())[::-1]


def _locate(name: str, namesakes: Sequence[Path], root: Path, file: Path) -> Path:
    """The picture that a file_name means. It is looked up, never joined, so it stays inside."""

    def fit(image: Path) -> tuple[bool, list[bool], bool]:
        steps = image.relative_to(root).parts[:-1]
        return (
            name.endswith(image.name),
            [*map(eq, _backwards(name), _backwards(image))],
            _split_of(steps) == _split_of_file(file),
        )

    best, *others = sorted(namesakes, key=fit, reverse=True) if namesakes[1:] else namesakes
    if others and fit(others[0]) == fit(best):
        raise CpvizError(
            f"'{name}' in {file} may be {best} or {others[0]}. Put its folder in the file_name."
        )
    return best
