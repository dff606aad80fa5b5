"""Overlapping tiles for wide or tall pictures, in which a detector would miss small objects."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cpviz.core.geometry import box_iou
from cpviz.models.inference.merging import enclose

MOST_TILES = 6
_LONGEST_TILE = 1.9
_OVERLAP = 0.37
"""Both in units of the picture's short side."""
_EDGE = 0.015
"""A box that ends within this share of a tile's inner edge counts as cut."""
_CUT_WEIGHT = 0.3
"""A cut box ranks below a whole view of its object, but stays in case there is none."""
_SAME_OBJECT_IOU = 0.7
_MOST_JOINS = 20

_Boxes = tuple[Tensor, Tensor]
"""(n, 4) xyxy and (n, classes) scores."""


class Window(NamedTuple):
    """A tile, in the picture's pixels. All the tiles of a picture have one size."""

    left: int
    top: int
    right: int
    bottom: int

    def crop(self, images: Tensor) -> Tensor:
        """This tile of (..., h, w) pictures."""
        return images[..., self.top : self.bottom, self.left : self.right]


def tile_windows(size_hw: Sequence[int]) -> list[Window]:
    """One row or column of overlapping tiles that covers the picture.

    >>> [(window.left, window.right) for window in tile_windows((375, 1242))]
    [(0, 691), (551, 1242)]
    """
    height, width = size_hw
    if height > width:
        return [Window(0, w.left, width, w.right) for w in tile_windows((width, height))]
    if width <= _LONGEST_TILE * height:
        return [Window(0, 0, width, height)]
    count = min(math.ceil((width / height - _OVERLAP) / (_LONGEST_TILE - _OVERLAP)), MOST_TILES)
    length = math.ceil((width + (count - 1) * math.ceil(_OVERLAP * height)) / count)
    starts = (index * (width - length) // (count - 1) for index in range(count))
    return [Window(start, 0, start + length, height) for start in starts]


def from_tiles(xyxy: Tensor, scores: Tensor, windows: Sequence[Window]) -> _Boxes:
    """One picture's candidates in its own pixels, (n, 4) and (n, classes), ready for merging.

    `xyxy` is (tiles, queries, 4) as shares of each tile and `scores` is (tiles, queries, classes).
    The pieces of an object that no tile holds whole are joined into a further candidate.
    """
    bounds = xyxy.new_tensor(windows)[:, None]
    origin, size = bounds[..., :2], bounds[..., 2:] - bounds[..., :2]
    placed = xyxy.clamp(0, 1) * size.repeat(1, 1, 2) + origin.repeat(1, 1, 2)
    axis = int(windows[-1].top > 0)
    cut_before, cut_after = xyxy[..., axis] < _EDGE, xyxy[..., axis + 2] > 1 - _EDGE
    cut_before[0] = cut_after[-1] = False
    weighed = scores * torch.where(cut_before | cut_after, _CUT_WEIGHT, 1)[..., None]
    found = [(placed.flatten(0, 1), weighed.flatten(0, 1))]

    # Pieces that began in an earlier tile and run on into the next.
    unfinished = placed[0, cut_after[0]], scores[0, cut_after[0]]
    for tile in range(1, len(windows)):
        overlap = torch.cat([bounds[tile, 0, :2], bounds[tile - 1, 0, 2:]])
        boxes, rows, before, after = placed[tile], scores[tile], cut_before[tile], cut_after[tile]
        ending, crossing, starting = before & ~after, before & after, ~before & after
        found.append(_join(unfinished, (boxes[ending], rows[ending]), overlap))
        longer = _join(unfinished, (boxes[crossing], rows[crossing]), overlap)
        unfinished = torch.cat([longer[0], boxes[starting]]), torch.cat([longer[1], rows[starting]])
    all_xyxy, all_scores = zip(*found, strict=True)
    return torch.cat(all_xyxy), torch.cat(all_scores)


def _join(earlier: _Boxes, later: _Boxes, overlap: Tensor) -> _Boxes:
    """The best unions of two pieces that agree where both tiles see them."""
    low, high = overlap[:2].repeat(2), overlap[2:].repeat(2)
    agreement = box_iou(earlier[0].clamp(low, high), later[0].clamp(low, high))
    first, second = (agreement > _SAME_OBJECT_IOU).nonzero(as_tuple=True)
    scores = (earlier[1][first] * later[1][second]).sqrt()
    best = scores.amax(1).argsort(descending=True, stable=True)[:_MOST_JOINS]
    return enclose(earlier[0][first[best]], later[0][second[best]]), scores[best]
