"""Overlap between boxes given as xyxy."""

import torch
from torch import Tensor

_TINY = 1e-9


def box_area(xyxy: Tensor) -> Tensor:
    return (xyxy[..., 2:] - xyxy[..., :2]).clamp(min=0).prod(-1)


def box_intersection(first: Tensor, second: Tensor) -> Tensor:
    """(n, m) shared area of every pair."""
    top_left = torch.maximum(first[:, None, :2], second[None, :, :2])
    bottom_right = torch.minimum(first[:, None, 2:], second[None, :, 2:])
    return (bottom_right - top_left).clamp(min=0).prod(-1)


def box_iou(first: Tensor, second: Tensor) -> Tensor:
    """(n, m) intersection over union of every pair."""
    shared = box_intersection(first, second)
    return shared / (box_area(first)[:, None] + box_area(second) - shared).clamp(min=_TINY)


def share_inside(first: Tensor, second: Tensor) -> Tensor:
    """(n, m) share of each box of `first` that lies inside each box of `second`."""
    return box_intersection(first, second) / box_area(first)[:, None].clamp(min=_TINY)
