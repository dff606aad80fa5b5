"""LabelMe's JSON shapes, as boxes and as masks."""

import base64
import io
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import PIL.Image

from cpviz.core.classes import VOID
from cpviz.core.errors import FrameError
from cpviz.data.boxes import Box
from cpviz.data.file_entries import printable
from cpviz.data.formats.outlines import (
    OutlineSource,
    Pixels,
    Region,
    box_region,
    filled,
    mask_classes,
)
from cpviz.data.io.images import Size, check_size
from cpviz.data.io.label_text import file_start, json_form, read_json, to_numbers
from cpviz.data.io.limits import MAX_PIXELS

_IGNORED, _BACKGROUND = "__ignore__", "_background_"
_WITH_AREA = ("polygon", "rectangle", "oriented_rectangle", "rotation", "circle", "mask")
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_FILES_GLANCED_AT = 5


@dataclass(frozen=True)
class _Shape:
    label: str
    kind: str
    points: list[float]
    """x, y, x, y and so on."""
    group: str | None
    patch: object
    """For the kind "mask", a PNG in base 64."""

    def outline(self) -> list[float]:
        if self.kind != "circle":
            return self.points
        centre, turns = self.points[:2], np.linspace(0, 2 * np.pi, 64, endpoint=False)
        radius = min(math.dist(centre, self.points[2:4]), MAX_PIXELS)
        return (centre + radius * np.stack([np.cos(turns), np.sin(turns)], 1)).ravel().tolist()


def _read(path: Path) -> tuple[list[float], list[_Shape]]:
    """The picture's size, and the shapes."""
    document = read_json(path)
    with json_form(path, "a LabelMe file"):
        size = [document.get("imageWidth") or 0, document.get("imageHeight") or 0]
        shapes = [
            _Shape(
                printable(shape["label"].strip()),
                shape.get("shape_type") or "polygon",
                to_numbers([number for x, y in shape["points"] for number in (x, y)], str(path)),
                None if shape.get("group_id") is None else str(shape["group_id"]),
                shape.get("mask"),
            )
            for shape in document["shapes"]
        ]
    for shape in shapes:
        if shape.kind not in (*_WITH_AREA, *_WITHOUT_AREA):
            raise FrameError(f"{path} has the unknown shape_type {shape.kind!r}. Draw a polygon.")
    return to_numbers(size, str(path)), shapes


def has_labelme_shapes(paths: Iterable[Path]) -> bool:
    starts = map(file_start, islice(paths, _FILES_GLANCED_AT))
    return any(b'"shapes"' in start or b'"imageData"' in start for start in starts)


def survey_labelme(file_of: Mapping[Path, Path]) -> tuple[tuple[str, ...], list[Path], int]:
    """The classes, the pictures that get a mask, and the count of points and lines."""
    names: set[str] = set()
    kinds_of, without_area = {}, 0
    for image, path in file_of.items():
        # A bad file is reported when its frame loads.
        with suppress(FrameError):
            shapes = _read(path)[1]
            areas = [shape for shape in shapes if shape.kind in _WITH_AREA]
            without_area += len(shapes) - len(areas)
            names.update(shape.label for shape in areas)
            kinds_of[image] = {shape.kind for shape in areas}
    has_outlines = any(kinds - {"rectangle"} for kinds in kinds_of.values())
    outlined = [image for image in file_of if has_outlines and kinds_of.get(image) != {"rectangle"}]
    return tuple(sorted(names - {"", _IGNORED, _BACKGROUND})), outlined, without_area


@dataclass(frozen=True)
class LabelMeShapes(OutlineSource):
    path: Path
    classes: tuple[str, ...]

    def read(self, size_wh: Size) -> Iterator[Box]:
        """Shapes of one label and group are the parts of one object."""
        objects: dict[tuple[int, object], list[float]] = defaultdict(list)
        for number, (class_id, shape) in enumerate(self._shapes(size_wh)):
            if shape.label != _BACKGROUND:
                objects[class_id, number if shape.group is None else shape.group] += shape.outline()
        return (Box.around(points, class_id) for (class_id, _), points in objects.items())

    def regions(self, size_wh: Size) -> Iterator[Region]:
        for class_id, shape in self._shapes(size_wh):
            if shape.kind == "rectangle":
                yield box_region(Box.around(shape.points, class_id), size_wh)
            elif shape.kind == "mask":
                yield class_id, self._pasted(shape, size_wh)
            else:
                yield class_id, filled([shape.outline()], size_wh, str(self.path))

    def _shapes(self, size_wh: Size) -> Iterator[tuple[int, _Shape]]:
        labelled_wh, shapes = _read(self.path)
        check_size(self.path, labelled_wh, size_wh)
        class_of = {name: index for index, name in enumerate(self.classes)}
        class_of |= {_IGNORED: VOID, _BACKGROUND: mask_classes(self.classes)[1]}
        for shape in (shape for shape in shapes if shape.kind in _WITH_AREA):
            if shape.label not in class_of or len(shape.points) < 4:
                raise FrameError(
                    f"{self.path} has a shape with a new or empty label, or under two points. "
                    "Correct it, and open the dataset again."
                )
            yield class_of[shape.label], shape

    def _pasted(self, shape: _Shape, size_wh: Size) -> Pixels:
        canvas = PIL.Image.new("L", size_wh)
        try:
            content = io.BytesIO(base64.b64decode(str(shape.patch)))
            with PIL.Image.open(content, formats=["PNG"]) as patch:
                if patch.width > size_wh[0] + 1 or patch.height > size_wh[1] + 1:
                    raise ValueError("it is larger than the picture")
                canvas.paste(patch.convert("L"), (int(shape.points[0]), int(shape.points[1])))
        except (OSError, ValueError, OverflowError, PIL.Image.DecompressionBombError) as error:
            raise FrameError(f"{self.path} has a faulty mask shape. Draw it again.") from error
        return np.asarray(canvas) > 0
