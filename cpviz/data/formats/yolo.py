"""YOLO's text boxes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cpviz.core.errors import FrameError
from cpviz.data.boxes import Box, BoxSource, checked_corners
from cpviz.data.io.images import Size
from cpviz.data.io.label_text import read_text, readable_rows, split_rows, to_numbers
from cpviz.data.masks import Legend

_OVERHANG = 0.5
"""How far beyond 0 to 1 a coordinate may lie before it is taken for pixels."""


def yolo_ids(paths: Iterable[Path]) -> Iterator[int]:
    """The class id of each sound row. Other rows are reported when their frame loads."""
    for place, fields in readable_rows(paths):
        with suppress(FrameError):
            label_id, *numbers = to_numbers(fields, place)
            if len(numbers) >= 4 and label_id.is_integer() and label_id >= 0:
                yield int(label_id)


@dataclass(frozen=True)
class YoloLabels(BoxSource):
    path: Path
    legend: Legend

    def read(self, size_wh: Size) -> Iterator[Box]:
        class_of_id: dict[float, int] = dict(self.legend.class_of_value)
        for place, fields in split_rows(read_text(self.path), self.path):
            label_id, *numbers = to_numbers(fields, place)
            shares = _corner_shares(numbers, place)
            if label_id not in class_of_id:
                raise FrameError(f"{place}: the class list has no id {label_id:g}. Add it.")
            pixels = (share * side for share, side in zip(shares, size_wh * 2, strict=True))
            yield Box(checked_corners(pixels, place), class_of_id[label_id])


def _corner_shares(numbers: list[float], place: str) -> tuple[float, ...]:
    """From a centre and a size, with or without a score, or from a polygon."""
    is_box = len(numbers) in (4, 5)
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
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return min(shares[::2]), min(shares[1::2]), max(shares[::2]), max(shares[1::2])
