"""YOLO's text boxes and polygons."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cpviz.core.errors import FrameError
from cpviz.data.boxes import Box, checked_corners
from cpviz.data.formats.outlines import OutlineSource, Region, box_region, filled
from cpviz.data.io.images import Size
from cpviz.data.io.label_text import read_text, split_rows, to_numbers
from cpviz.data.masks import Legend

_OVERHANG = 0.5
"""How far beyond 0 to 1 a coordinate may lie before it is taken for pixels."""
_BOX_COLUMNS = (4, 5)


@dataclass(frozen=True)
class YoloSurvey:
    ids: set[int]
    has_polygons: bool
    boxed: set[Path]
    """The pictures that have boxes and no polygon."""


def _sound_rows(path: Path) -> Iterator[tuple[int, bool]]:
    """The id, and whether it is a polygon's. Other rows are reported when their frame loads."""
    with suppress(FrameError):
        for line in read_text(path).splitlines():
            try:
                label_id, *numbers = map(float, line.split())
            except ValueError:
                continue
            if len(numbers) >= 4 and label_id.is_integer() and label_id >= 0:
                yield int(label_id), len(numbers) not in _BOX_COLUMNS


def has_yolo_rows(paths: Iterable[Path]) -> bool:
    return any(True for path in paths for _ in _sound_rows(path))


def survey_yolo(file_of: Mapping[Path, Path]) -> YoloSurvey:
    seen, boxed = set(), set()
    for image, path in file_of.items():
        seen |= (rows := set(_sound_rows(path)))
        if rows and not any(is_polygon for _, is_polygon in rows):
            boxed.add(image)
    return YoloSurvey({id_ for id_, _ in seen}, any(is_polygon for _, is_polygon in seen), boxed)


@dataclass(frozen=True)
class YoloLabels(OutlineSource):
    path: Path
    legend: Legend

    def read(self, size_wh: Size) -> Iterator[Box]:
        return (box for box, _ in self._rows(size_wh))

    def regions(self, size_wh: Size) -> Iterator[Region]:
        for box, polygon in sorted(self._rows(size_wh), key=lambda row: -row[0].area):
            if polygon:
                yield box.class_id, filled([polygon], size_wh, str(self.path))
            else:
                yield box_region(box, size_wh)

    def _rows(self, size_wh: Size) -> Iterator[tuple[Box, list[float]]]:
        """Each row's box, and its polygon if it has one."""
        class_of_id: dict[float, int] = dict(self.legend.class_of_value)
        for place, fields in split_rows(read_text(self.path), self.path):
            label_id, *numbers = to_numbers(fields, place)
            shares = point_shares(numbers, place)
            if label_id not in class_of_id:
                raise FrameError(f"{place}: the class list has no id {label_id:g}. Add it.")
            pixels = [share * size_wh[at % 2] for at, share in enumerate(shares)]
            if len(numbers) in _BOX_COLUMNS:
                yield Box(checked_corners(pixels, place), class_of_id[label_id]), []
            else:
                yield Box.around(pixels, class_of_id[label_id]), pixels


def point_shares(numbers: list[float], place: str) -> list[float]:
    """Two corners from a centre and a size, with or without a score, or a polygon's points."""
    is_box = len(numbers) in _BOX_COLUMNS
    if not is_box and (len(numbers) < 6 or len(numbers) % 2):
        raise FrameError(
            f"{place} has {len(numbers) + 1} columns. A YOLO row has an id and then a box, "
            "a box and a score, or a polygon. Correct it."
        )
    shares = numbers[:4] if is_box else numbers
    if min(shares) < -_OVERHANG or max(shares) > 1 + _OVERHANG:
        raise FrameError(
            f"{place}: YOLO coordinates run from 0 to 1. Divide by the picture's size."
        )
    if is_box:
        x, y, width, height = shares
        return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return shares
