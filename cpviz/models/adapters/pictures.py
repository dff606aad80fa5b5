"""Turning pictures into what a network expects, on the device."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import interpolate, linear

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def resize_and_normalise(
    images: Tensor,
    size_hw: tuple[int, int],
    mean: Sequence[float],
    std: Sequence[float],
    mode: str = "bilinear",
) -> Tensor:
    """Stretch (batch, 3, h, w) pictures in [0, 1] as Pillow would, "bilinear" or "bicubic"."""
    if images.shape[2:] != size_hw:
        images = interpolate(images, size_hw, mode=mode, antialias=True).clamp_(0, 1)
    shift, scale = _shift_and_scale(tuple(mean), tuple(std), images.device)
    return torch.addcmul(shift, images, scale)


def embed_patches(pixels: Tensor, kernel: Tensor) -> Tensor:
    """(batch, patches, width): a convolution whose stride is its size, as a faster product."""
    size = kernel.shape[3]
    patches = pixels.to(kernel.dtype).unflatten(3, (-1, size)).unflatten(2, (-1, size))
    return linear(patches.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2), kernel.flatten(1))


@cache
def _shift_and_scale(
    mean: tuple[float, ...], std: tuple[float, ...], device: torch.device
) -> tuple[Tensor, Tensor]:
    """Kept, because a copy to a GPU waits for all the work that is queued there."""
    scale = 1 / torch.tensor(std, device=device)[:, None, None]
    return -torch.tensor(mean, device=device)[:, None, None] * scale, scale
