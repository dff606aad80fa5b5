"""Overlapping tiles for wide or tall pictures, in which a detector would miss small objects."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_MOST_TILES = 6
_UNTILED_ASPECT = 1.9
_TILE_ASPECT = 1.3
_OVERLAP = 0.25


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
    """One row or column of overlapping tiles that covers the picture."""
    height, width = size_hw
    if height > width:
        return [Window(0, w.left, width, w.right) for w in tile_windows((width, height))]
    if width <= _UNTILED_ASPECT * height:
        return [Window(0, 0, width, height)]
    count = min(
        math.ceil((width / height - _OVERLAP) / (_TILE_ASPECT - _OVERLAP) - 0.1), _MOST_TILES
    )
    length = math.ceil((width + (count - 1) * _OVERLAP * height) / count)
    starts = (round(index * (width - length) / (count - 1)) for index in range(count))
    return [Window(start, 0, start + length, height) for start in starts]


def from_tiles(xyxy: Tensor, scores: Tensor, windows: Sequence[Window]) -> tuple[Tensor, Tensor]:
    """One picture's candidates in its own pixels, (n, 4) and (n, classes), ready for merging.

    `xyxy` is (tiles, queries, 4) as shares of each tile and `scores` is (tiles, queries, classes).
    """
    frames = torch.tensor(windows, dtype=xyxy.dtype, device=xyxy.device)[:, None]
    origin, size = frames[..., :2], frames[..., 2:] - frames[..., :2]
    placed = xyxy.clamp(0, 1) * size.repeat(1, 1, 2) + origin.repeat(1, 1, 2)
    return placed.flatten(0, 1), scores.flatten(0, 1)
