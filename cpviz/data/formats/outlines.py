"""Masks that are painted from polygons and run lengths."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cpviz.core.classes import VOID, spelling
from cpviz.core.errors import FrameError
from cpviz.data.boxes import Box, BoxSource
from cpviz.data.io.images import Size

Pixels = NDArray[np.bool_]
Region = tuple[int, Pixels]
"""A class or VOID, and the (h, w) pixels that have it."""

_LONGEST_OUTLINE = 2_000_000
"""In pixels. Drawing one takes 80 bytes for each."""


class OutlineSource(BoxSource):
    @abstractmethod
    def regions(self, size_wh: Size) -> Iterable[Region]:
        """Later ones cover earlier ones."""


@dataclass(frozen=True)
class NoObjects(OutlineSource):
    def read(self, size_wh: Size) -> Iterator[Box]:
        return iter(())

    def regions(self, size_wh: Size) -> Iterator[Region]:
        return iter(())


@dataclass(frozen=True)
class OutlineMask:
    source: OutlineSource
    background: int

    def read(self, size_wh: Size) -> NDArray[np.int16]:
        mask = np.full(size_wh[::-1], self.background, np.int16)
        for class_id, pixels in self.source.regions(size_wh):
            mask[pixels] = class_id
        return mask


def mask_classes(classes: tuple[str, ...]) -> tuple[tuple[str, ...], int]:
    """The objects' classes with one for all that lies outside them, and its index."""
    names = list(map(spelling, classes))
    if "background" in names:
        return classes, names.index("background")
    return (*classes, "background"), len(classes)


def box_region(box: Box, size_wh: Size) -> Region:
    """An object that has only a box may be anywhere in it, so none of those pixels is judged."""
    left, top, right, bottom = box.xyxy
    return VOID, filled([[left, top, right, top, right, bottom, left, bottom]], size_wh, "A box")


def filled(polygons: Iterable[Sequence[float]], size_wh: Size, place: str) -> Pixels:
    """The pixels inside any of these lists of x, y, x, y and so on, as COCO draws them."""
    from pycocotools import mask

    outlines = []
    for polygon in polygons:
        if len(polygon) % 2:
            raise FrameError(f"{place}: a polygon has an odd count of numbers. Correct it.")
        if len(polygon) >= 6:
            points = np.reshape(polygon, (-1, 2)).clip(-max(size_wh), 2 * max(size_wh))
            if np.abs(np.diff(points, axis=0)).sum() > _LONGEST_OUTLINE:
                raise FrameError(f"{place}: a polygon is too long to draw. Simplify it.")
            outlines.append(points.ravel().tolist())
    if not outlines:
        return np.zeros(size_wh[::-1], np.bool_)
    encoded = mask.merge(mask.frPyObjects(outlines, *size_wh[::-1]))
    return run_lengths(encoded["counts"].decode(), size_wh, place)


def run_lengths(counts: str | list[int], size_wh: Size, place: str) -> Pixels:
    """Unlike pycocotools, supervision checks that the runs fill the picture."""
    from supervision import rle_to_mask

    try:
        return rle_to_mask(counts, size_wh)
    except (ValueError, TypeError, OverflowError, IndexError) as error:
        raise FrameError(f"{place}: an RLE mask is faulty: {error}. Export it again.") from error
