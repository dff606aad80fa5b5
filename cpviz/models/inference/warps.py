"""The views of test-time augmentation, each with its exact way back."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

_SMALLEST_SCALE = 0.25


class Warp:
    """The plain view, and the base of the others."""

    def apply(self, images: Tensor) -> Tensor:
        """This view of (batch, channels, h, w) pictures, at the same size."""
        return images

    def restore_maps(self, maps: Tensor, size_hw: tuple[int, int]) -> tuple[Tensor, Tensor | float]:
        """Bring back (classes, h, w) maps that span this view of a picture of `size_hw`.

        Also gives the weight of each cell: 1 where the view saw it, else 0, as are the maps.
        """
        return maps, 1.0

    def restore_boxes(self, xyxy: Tensor, size_hw: tuple[int, int]) -> Tensor:
        """Bring back (n, 4) boxes, in pixels. They may then reach outside the picture."""
        return xyxy


class Flip(Warp):
    def apply(self, images: Tensor) -> Tensor:
        return images.flip(-1)

    def restore_maps(self, maps: Tensor, size_hw: tuple[int, int]) -> tuple[Tensor, Tensor | float]:
        return maps.flip(-1), 1.0

    def restore_boxes(self, xyxy: Tensor, size_hw: tuple[int, int]) -> Tensor:
        left, top, right, bottom = xyxy.unbind(1)
        return torch.stack((size_hw[1] - right, top, size_hw[1] - left, bottom), 1)


@dataclass(frozen=True)
class Rotation(Warp):
    """A turn about the centre, anticlockwise. Empty corners repeat the picture's edge."""

    degrees: float

    def apply(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        grid = _source_grid(self.degrees, width / height, (height, width), images.device)
        return _sample(images, grid)

    def restore_maps(self, maps: Tensor, size_hw: tuple[int, int]) -> tuple[Tensor, Tensor | float]:
        grid = _source_grid(-self.degrees, size_hw[1] / size_hw[0], maps.shape[1:], maps.device)
        seen = (grid[0].abs().amax(-1) <= 1).float()
        return _sample(maps[None], grid)[0] * seen, seen

    def restore_boxes(self, xyxy: Tensor, size_hw: tuple[int, int]) -> Tensor:
        """Exact for the ellipse in a box. Objects rarely fill the corners, so it fits them best."""
        cos, sin = _cos_and_sin(self.degrees)
        left, top, right, bottom = xyxy.unbind(1)
        across, down = (left + right - size_hw[1]) / 2, (top + bottom - size_hw[0]) / 2
        centres = torch.stack(
            (
                cos * across - sin * down + size_hw[1] / 2,
                sin * across + cos * down + size_hw[0] / 2,
            ),
            1,
        )
        turned = (xyxy[:, 2:] - xyxy[:, :2]).square()
        upright = (cos**2 * turned - sin**2 * turned.flip(1)) / (cos**2 - sin**2)
        # A detector can draw a box so thin that no turned ellipse has it.
        sizes = upright.maximum(turned * _SMALLEST_SCALE**2).sqrt()
        return torch.cat((centres - sizes / 2, centres + sizes / 2), 1)


def _cos_and_sin(degrees: float) -> tuple[float, float]:
    return math.cos(math.radians(degrees)), math.sin(math.radians(degrees))


@lru_cache(maxsize=12)
def _source_grid(
    degrees: float, aspect: float, grid_hw: tuple[int, int], device: torch.device
) -> Tensor:
    """Where each cell of the turned picture comes from, with both axes running from -1 to 1."""
    cos, sin = _cos_and_sin(degrees)
    matrix = torch.tensor([[[cos, -sin / aspect, 0], [sin * aspect, cos, 0]]], device=device)
    return affine_grid(matrix, [1, 1, *grid_hw], align_corners=False)


def _sample(images: Tensor, grid: Tensor) -> Tensor:
    # Clamping the grid is border padding that also runs on MPS.
    height, width = images.shape[2:]
    across = grid[..., 0].clamp(1 / width - 1, 1 - 1 / width)
    down = grid[..., 1].clamp(1 / height - 1, 1 - 1 / height)
    inside = torch.stack((across, down), -1).expand(len(images), -1, -1, -1)
    return grid_sample(images, inside, align_corners=False)
