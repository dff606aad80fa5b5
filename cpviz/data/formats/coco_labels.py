"""What a COCO file says about each picture."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cpviz.core.classes import VOID
from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.boxes import Box, checked_corners
from cpviz.data.file_entries import printable
from cpviz.data.formats.outlines import (
    OutlineSource,
    Pixels,
    Region,
    box_region,
    filled,
    run_lengths,
)
from cpviz.data.io.images import Size, check_size
from cpviz.data.io.label_text import json_form, read_json, to_numbers


@dataclass(frozen=True)
class CocoLabels(OutlineSource):
    """One picture's share of the file, still unchecked: a bad row fails its frame alone."""

    place: str = field(compare=False)
    image_id: str = field(compare=False)
    size_wh: tuple[object, object]
    rows: tuple[tuple[int | None, tuple[object, ...]], ...]
    """Each annotation's class, None if it has none, and its bbox."""
    outlines: str = ""
    """Each annotation's class and segmentation, if any has one. As JSON, which is compact."""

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

    def regions(self, size_wh: Size) -> Iterator[Region]:
        rows = zip(self.read(size_wh), json.loads(self.outlines or "[]"), strict=True)
        for box, (class_id, outline) in sorted(rows, key=lambda row: -row[0].area):
            yield (
                (class_id, self._pixels(outline, size_wh)) if outline else box_region(box, size_wh)
            )

    def _pixels(self, outline: Any, size_wh: Size) -> Pixels:
        with json_form(self.place, "a COCO segmentation"):
            if isinstance(outline, dict):
                height, width = to_numbers(outline["size"], self.place)
                check_size(self.place, (width, height), size_wh)
                return run_lengths(outline["counts"], size_wh, self.place)
            polygons = outline if isinstance(outline[0], list) else [outline]
            return filled((to_numbers(each, self.place) for each in polygons), size_wh, self.place)


@dataclass(frozen=True)
class CocoFile:
    categories: Mapping[str, str]
    """Each id's name. Ids are compared as text: tools mix 1 and "1"."""
    classes: tuple[str, ...]
    labels: Mapping[str, CocoLabels]
    """By file_name."""


def read_coco(file: Path) -> CocoFile:
    document = read_json(file)
    with json_form(file, "a COCO file"):
        names = {str(item["id"]): _name(item, file) for item in document["categories"]}
        classes = tuple(dict.fromkeys(names.values()))
        index = {name: number for number, name in enumerate(classes)}
        class_of_id = {id_: index[name] for id_, name in names.items()}
        items_of = defaultdict(list)
        for item in document["annotations"]:
            items_of[str(item["image_id"])].append(item)
        images = document["images"]
        labels = {
            str(image["file_name"]): _labels(image, items_of[str(image["id"])], class_of_id, file)
            for image in images
        }
    if not len(images) == len(labels) == len({each.image_id for each in labels.values()}):
        raise CpvizError(f"{file} gives two images one id or file_name. Make each unique.")
    return CocoFile(names, classes, labels)


def _name(category: Mapping[str, Any], file: Path) -> str:
    name = category["name"]
    if not isinstance(name, str | int) or not str(name).strip():
        raise CpvizError(f"In {file}, the category {category['id']} has no name. Give it one.")
    return printable(str(name).strip())


def _labels(
    image: Mapping[str, Any], items: list[Any], class_of_id: Mapping[str, int], file: Path
) -> CocoLabels:
    rows, outlines = [], []
    for item in items:
        class_id = class_of_id.get(str(item.get("category_id")))
        bbox = tuple(item["bbox"]) if isinstance(item.get("bbox"), list) else ()
        rows.append((VOID if item.get("iscrowd") in (1, "1") else class_id, bbox))
        outline = item.get("segmentation")
        is_drawn = isinstance(outline, list | dict) and any(outline)
        outlines.append((VOID if class_id is None else class_id, outline if is_drawn else None))
    return CocoLabels(
        f"{file}, image {image['id']}",
        str(image["id"]),
        (image.get("width") or 0, image.get("height") or 0),
        tuple(rows),
        json.dumps(outlines, separators=(",", ":")) if any(each for _, each in outlines) else "",
    )
