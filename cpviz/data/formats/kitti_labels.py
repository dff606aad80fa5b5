"""KITTI's label rows, and its devkit's rules on which objects count."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from cpviz.core.choices import Difficulty
from cpviz.core.classes import VOID, spelling
from cpviz.core.errors import FrameError, quoted
from cpviz.core.objects import UNKNOWN_OCCLUSION
from cpviz.data.boxes import Box, BoxSource, Corners, beyond, checked_corners, least_height
from cpviz.data.found import Request
from cpviz.data.io.images import Size
from cpviz.data.io.label_text import read_text, readable_rows, split_rows, to_numbers

KITTI_CLASSES = ("Car", "Pedestrian", "Cyclist", "Truck", "Tram")
_NEIGHBOURS = {
    "van": "car",
    "person sitting": "pedestrian",
    "person (sitting)": "pedestrian",
}
_UNLABELLED = ("dontcare", "dont care", "misc")
_COLUMNS = 15
# Tracking grades truncation as none, partial or full, where the levels need a share.
_SHARE_OF_GRADE = {1.0: 0.5, 2.0: 1.0}

Row = tuple[str, list[str]]


@dataclass(frozen=True)
class KittiRules:
    difficulty: Difficulty
    classes: tuple[str, ...] = KITTI_CLASSES

    @classmethod
    def asked_for(cls, request: Request) -> Self:
        return cls(request.difficulty, request.legend.classes if request.legend else KITTI_CLASSES)

    def box(
        self,
        kind: str,
        xyxy: Corners,
        occlusion: float,
        truncation: float,
        metres: float,
        place: str,
    ) -> Box:
        names, name = list(map(spelling, self.classes)), spelling(kind)
        counts_as = name if name in names else _NEIGHBOURS.get(name)
        if counts_as in names:
            too_hard = beyond(self.difficulty, xyxy[3] - xyxy[1], occlusion, truncation)
            level = int(occlusion) if occlusion in (0, 1, 2) else UNKNOWN_OCCLUSION
            return Box(xyxy, names.index(counts_as), too_hard or counts_as != name, level, metres)
        if name in (*_UNLABELLED, *_NEIGHBOURS, *map(spelling, KITTI_CLASSES)):
            return Box(xyxy, VOID)
        raise FrameError(
            f"{place}: {quoted(kind)} is none of the classes {', '.join(self.classes)}. "
            "Correct it, or list your classes in a class file."
        )


class KittiSource(BoxSource):
    rules: KittiRules

    @property
    def least_height(self) -> float:
        return least_height(self.rules.difficulty)


def parse_row(row: Row, leading: int = 0) -> tuple[str, Corners, float, float, float]:
    """Type, corners, occlusion, truncation and distance, after `leading` other columns."""
    place, fields = row
    columns = leading + _COLUMNS
    if len(fields) not in (columns, columns + 1):
        raise FrameError(
            f"{place} has {len(fields)} columns. A KITTI row has {columns}, or {columns + 1} "
            "with a score, with spaces between them. Correct it."
        )
    truncation, occlusion, _, *rest = to_numbers(fields[leading + 1 :], place)
    # Rows without a place in space hold 0, −1 or −1000 there.
    right, down, ahead = rest[7:10]
    metres = math.nan if right == down == ahead else math.hypot(right, ahead)
    return fields[leading], checked_corners(rest[:4], place), occlusion, truncation, metres


def has_kitti_rows(paths: Iterable[Path]) -> bool:
    for row in readable_rows(paths):
        with suppress(FrameError):
            parse_row(row)
            return True
    return False


@dataclass(frozen=True)
class ObjectLabels(KittiSource):
    path: Path
    rules: KittiRules

    def read(self, size_wh: Size) -> Iterator[Box]:
        for row in split_rows(read_text(self.path), self.path):
            yield self.rules.box(*parse_row(row), place=row[0])


@dataclass(frozen=True)
class TrackingLabels(KittiSource):
    path: Path
    rules: KittiRules
    frame: int

    def read(self, size_wh: Size) -> Iterator[Box]:
        for row in _rows_by_frame(read_text(self.path), self.path).get(self.frame, ()):
            kind, xyxy, occlusion, grade, metres = parse_row(row, leading=2)
            # Tracking calls a seated person so. In other tools' KITTI rows it is anyone.
            if spelling(kind) == "person" and "person" not in map(spelling, self.rules.classes):
                kind = "Person_sitting"
            truncation = _SHARE_OF_GRADE.get(grade, grade)
            yield self.rules.box(kind, xyxy, occlusion, truncation, metres, row[0])


@lru_cache(maxsize=4)
def _rows_by_frame(text: str, path: Path) -> dict[float, list[Row]]:
    """Cached by the text itself, so an edited file is never stale."""
    rows = defaultdict(list)
    for place, fields in split_rows(text, path):
        rows[to_numbers(fields[:1], place)[0]].append((place, fields))
    return rows
