"""Merging the candidates of tiles, views and passes into one short list of boxes.

Only near copies are dropped. Any other box that a better one explains has its scores lowered, so a
strict threshold shows each object once while a lax one can still cover an object that hides behind
another.
"""

import torch
from torch import Tensor

from cpviz.core.geometry import box_iou, share_inside

MOST_BOXES = 150
_CANDIDATES = (600, 2000)
"""The best third of the candidates is compared, but no fewer and no more than these."""
_COPY_IOU = 0.8
_HARMLESS_IOU = 0.15
_IOU_SPREAD = 0.1
_PART_INSIDE = 0.85
_PART_PENALTY = 0.5
_LARGEST_PENALTY = 0.9
_SMALL_HEIGHT = 24
_RANK_DECAY = 0.2
_RUNNER_UP_DECAY = 0.2


def merge_boxes(xyxy: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """At most MOST_BOXES of the (n, 4) boxes and (n, classes) scores, by falling best score.

    Call it once a frame, on the candidates of all tiles, views and passes together.
    """
    if not len(xyxy):
        return xyxy, scores
    fewest, most = _CANDIDATES
    compared = _best_first(scores)[: min(max(len(xyxy) // 3, fewest), most)]
    xyxy, scores = xyxy[compared], scores[compared]
    iou = box_iou(xyxy, xyxy)
    kept, scores = _absorb_copies(iou, scores)
    xyxy, iou = xyxy[kept], iou[kept][:, kept]
    return shortlist(xyxy, scores * (1 - _penalties(xyxy, iou, scores))[:, None])


def shortlist(xyxy: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """The best MOST_BOXES, by falling best score."""
    order = _best_first(scores)[:MOST_BOXES]
    return xyxy[order], scores[order]


def discount_doubtful(xyxy: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Lower the merged scores that are least often right, and sort the boxes again.

    These are tiny boxes, which datasets seldom label, boxes far down their frame's list, and a
    box's runner-up classes. One threshold then reaches the same coverage with fewer boxes.
    """
    size = ((xyxy[:, 3] - xyxy[:, 1]) / _SMALL_HEIGHT).clamp(max=1).square()
    rank = torch.arange(1, len(xyxy) + 1, device=xyxy.device) ** -_RANK_DECAY
    lead = scores / scores.amax(1, keepdim=True).clamp(min=torch.finfo(scores.dtype).tiny)
    return shortlist(xyxy, scores * (size * rank)[:, None] * lead**_RUNNER_UP_DECAY)


def enclose(first: Tensor, second: Tensor) -> Tensor:
    """The smallest boxes that hold both, for (..., 4) xyxy."""
    return torch.cat([first.minimum(second)[..., :2], first.maximum(second)[..., 2:]], -1)


def _best_first(scores: Tensor) -> Tensor:
    return scores.amax(1).argsort(descending=True, stable=True)


def _absorb_copies(iou: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Which of the sorted boxes stay, and their scores: for each class, the best of any copy."""
    copies = (iou >= _COPY_IOU).triu(1)
    kept = ~copies.any(0)
    original, copy = copies.nonzero(as_tuple=True)
    rows = original[:, None].expand(-1, scores.shape[1])
    return kept, scores.scatter_reduce(0, rows, scores[copy], "amax")[kept]


def _penalties(xyxy: Tensor, iou: Tensor, scores: Tensor) -> Tensor:
    """The share of its scores that each of the sorted boxes loses. Rows act on columns."""
    overlapping = 1 - torch.exp(-(iou - _HARMLESS_IOU).clamp(min=0).square() / _IOU_SPREAD)
    part = _PART_PENALTY * (share_inside(xyxy, xyxy).T > _PART_INSIDE)
    # A box explains another only as far as it holds that box's class itself.
    best, best_class = scores.max(1)
    held = (scores[:, best_class] / best.clamp(min=torch.finfo(best.dtype).tiny)).clamp(max=1)
    return _LARGEST_PENALTY * (overlapping.maximum(part) * held.sqrt()).triu(1).amax(0)
