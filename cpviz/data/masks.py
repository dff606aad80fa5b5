"""Masks: label images whose ids or colours stand for classes."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from cpviz.core.classes import CITYSCAPES, VOID
from cpviz.core.errors import FrameError
from cpviz.data.io.images import Size, check_size, open_upright

MAX_ID = 65535
_UNLISTED = -2


@dataclass(frozen=True)
class Legend:
    """What each value of a label file stands for."""

    classes: tuple[str, ...]
    class_of_value: tuple[tuple[int, int], ...]
    """Pairs of an id, or a colour as 0xRRGGBB, and an index into `classes` or VOID."""
    colours: bool = False

    def lists(self, values: Iterable[int], *, colours: bool) -> bool:
        return colours == self.colours and set(values) <= dict(self.class_of_value).keys()


def _cityscapes(values: Iterable[int], void: Iterable[int], *, colours: bool = False) -> Legend:
    listed = dict.fromkeys(void, VOID) | {value: index for index, value in enumerate(values)}
    return Legend(CITYSCAPES, tuple(listed.items()), colours)


CITYSCAPES_IDS = _cityscapes(
    (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33), void=range(34)
)
CITYSCAPES_TRAIN_IDS = _cityscapes(range(19), void=[255])
CITYSCAPES_COLOURS = _cityscapes(
    (
        0x804080, 0xF423E8, 0x464646, 0x66669C, 0xBE9999, 0x999999, 0xFAAA1E, 0xDCDC00, 0x6B8E23,
        0x98FB98, 0x4682B4, 0xDC143C, 0xFF0000, 0x00008E, 0x000046, 0x003C64, 0x005064, 0x0000E6,
        0x770B20,
    ),
    void=(
        0x000000, 0x6F4A00, 0x510051, 0xFAAAA0, 0xE6968C, 0xB4A5B4, 0x966464, 0x96785A, 0x00005A,
        0x00006E,
    ),
    colours=True,
)  # fmt: skip
ENCODINGS = {
    "cityscapes-ids": CITYSCAPES_IDS,
    "cityscapes-train-ids": CITYSCAPES_TRAIN_IDS,
    "cityscapes-colours": CITYSCAPES_COLOURS,
}


def spell_value(value: int, *, colours: bool) -> int | str:
    """As a class file spells it."""
    return f"#{value:06x}" if colours else value


def read_values(path: Path, *, colours: bool) -> tuple[NDArray[np.int32], bool]:
    """Each pixel's value, and whether the values are colours.

    `colours` is the wish. Grey and palette files can give either; a file in colour has no ids.
    """
    with open_upright(path) as picture:
        if picture.format == "JPEG":
            raise FrameError(f"{path} is a JPEG, which alters labels. Export the masks as PNG.")
        indexed = picture.mode in ("1", "L", "P") and not _has_grey_palette(picture)
        if picture.mode.startswith("I") or (indexed and not colours):
            return np.asarray(picture).astype(np.int32), False
        rgba = np.asarray(picture.convert("RGBA"))
    red, green, blue = (rgba[..., channel].astype(np.int32) for channel in range(3))
    if not colours and np.array_equal(red, green) and np.array_equal(red, blue):
        return red, False
    return red << 16 | green << 8 | blue, True


def _has_grey_palette(picture: PIL.Image.Image) -> bool:
    """PNG optimisers store a grey mask so. Its ids are then the greys, not the indices."""
    palette = picture.getpalette() or []
    return any(palette) and palette[::3] == palette[1::3] == palette[2::3]


def _classify(values: NDArray[np.int32], legend: Legend, path: Path) -> NDArray[np.int16]:
    listed, classes = np.array(sorted(legend.class_of_value)).T
    if legend.colours:
        nearest = np.searchsorted(listed, values).clip(max=len(listed) - 1)
        mask = np.where(listed[nearest] == values, classes[nearest], _UNLISTED).astype(np.int16)
    else:
        # One spare slot at each end, where `clip` sends the ids that are out of range.
        table = np.full(listed[-1] + 3, _UNLISTED, np.int16)
        table[listed + 1] = classes
        mask = table.take(values + 1, mode="clip")
    if mask.min() == _UNLISTED:
        strays = np.unique(values[mask == _UNLISTED])[:8].tolist()
        spelled = ", ".join(str(spell_value(value, colours=legend.colours)) for value in strays)
        raise FrameError(
            f"{path} holds {spelled}, which the class list lacks. "
            "Give each value a class, or mark it as void, in a class file."
        )
    return mask


@dataclass(frozen=True)
class MaskFile:
    path: Path
    legend: Legend

    def read(self, size_wh: Size) -> NDArray[np.int16]:
        values, colours = read_values(self.path, colours=self.legend.colours)
        check_size(self.path, values.shape[::-1], size_wh)
        if colours != self.legend.colours:
            found, listed = ("colours", "ids") if colours else ("ids", "colours")
            raise FrameError(
                f"{self.path} holds {found}, but the classes are listed by {listed}. "
                f"List them by {found} in a class file."
            )
        return _classify(values, self.legend, self.path)
