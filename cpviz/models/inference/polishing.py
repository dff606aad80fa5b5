"""Correcting OWL-ViT's boxes and their ranking, so that a threshold keeps fewer of them.

The constants were chosen on KITTI's semantics and tracking sets and on generated scenes.
"""

import torch
from torch import Tensor

from cpviz.models.inference.merging import merge_boxes, shortlist

_FOOT = 0.1
_LONGEST_FOOT = 1 / 150
"""Of the picture's short side."""
_WIDEST_SLIMMED = 1 / 12
"""Of the short side too: two of the model's patches."""
_UPRIGHT = 0.9
"""Height over width."""
_SLIM_TRIM = 0.2
_SLIM_WEIGHT = 0.9
"""Just behind its original, so merging lowers the twin."""
_SMALL_HEIGHT = 26
_SMALL_POWER = 5
_SMALLEST_WEIGHT = 0.2
"""A floor, for the sake of data that does label tiny objects."""
_TALLEST = 2.7
_RANK_DECAY = 0.45


def merge_polished(xyxy: Tensor, scores: Tensor, size_hw: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """As `merge_boxes`, with the candidates corrected before and the scores weighed after."""
    xyxy, scores = merge_boxes(*_add_slim_twins(_lower_feet(xyxy, size_hw), scores, min(size_hw)))
    width, height = (xyxy[:, 2:] - xyxy[:, :2]).unbind(1)
    # Datasets seldom label tiny objects, and the model scores upright ones, such as people, low.
    size = (height / _SMALL_HEIGHT).pow(_SMALL_POWER).clamp(_SMALLEST_WEIGHT, 1)
    xyxy, scores = shortlist(xyxy, _scale_odds(scores, size * (height / width).clamp(1, _TALLEST)))
    rank = torch.arange(1, len(xyxy) + 1, device=xyxy.device)
    return xyxy, scores * rank[:, None] ** -_RANK_DECAY


def _lower_feet(xyxy: Tensor, size_hw: tuple[int, int]) -> Tensor:
    """The model's boxes end a little above the ground."""
    left, top, right, bottom = xyxy.unbind(1)
    foot = (_FOOT * (bottom - top)).clamp(max=_LONGEST_FOOT * min(size_hw))
    return torch.stack([left, top, right, (bottom + foot).clamp(max=size_hw[0])], 1)


def _add_slim_twins(xyxy: Tensor, scores: Tensor, short_side: int) -> tuple[Tensor, Tensor]:
    """The model draws a distant person too wide for any box to match, so offer a narrower one."""
    width, height = (xyxy[:, 2:] - xyxy[:, :2]).unbind(1)
    doubted = (width < _WIDEST_SLIMMED * short_side) & (height > _UPRIGHT * width)
    slim = xyxy + width[:, None] * xyxy.new_tensor([_SLIM_TRIM, 0, -_SLIM_TRIM, 0])
    return torch.cat([xyxy, slim[doubted]]), torch.cat([scores, _SLIM_WEIGHT * scores[doubted]])


def _scale_odds(scores: Tensor, factor: Tensor) -> Tensor:
    """Like multiplying a low score, but the result stays within 1."""
    return (scores.logit() + factor.log()[:, None]).sigmoid()
