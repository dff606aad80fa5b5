"""Summaries of detections: the level at which each box appears and each object is covered.

The table "box" has a row per candidate box, and "object" a row per object that is judged.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cpviz.conformal.grid import NEVER, probability_level, share_level
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.classes import VOID
from cpviz.core.geometry import box_iou, share_inside
from cpviz.core.objects import Objects

MATCH_IOU = 0.5
FALSE_ALARM = -1
EXCUSED = -2
"""A box that the labels cannot judge: neither right nor wrong."""


@dataclass(frozen=True)
class Matching:
    """How the boxes of one frame relate to its objects, at every threshold."""

    judged: Tensor
    """Indices of the objects that count; the per-object fields below follow this order."""
    entry: Tensor
    """Per object, the level from which a box on it has its class in its set, or NEVER."""
    top_entry: Tensor
    """The same, if only a box's top class counts."""
    margin: Tensor
    """Per object, the level of the margin that makes its first box contain it."""
    box_match: Tensor
    """Per box, the object (an index into `judged`) it is right about, FALSE_ALARM or EXCUSED."""


def score_levels(scores: Tensor) -> Tensor:
    """The level at which each score passes. A score of 0 is no detection, so it never does."""
    return probability_level(scores).masked_fill_(scores <= 0, NEVER)


def match_boxes(
    xyxy: Tensor,
    scores: Tensor,
    objects: Objects,
    unlabelled: Sequence[int] = (),
    iou: float = MATCH_IOU,
) -> Matching:
    """Match boxes to `objects`, whose classes are columns of `scores` or VOID.

    `unlabelled` are the columns that the labels say nothing about.
    """
    device = xyxy.device
    true_xyxy = torch.tensor(objects.xyxy, device=device).reshape(-1, 4)
    true_class = torch.tensor(objects.class_id, device=device)
    counts = ~torch.tensor(objects.ignored, device=device) & (true_class != VOID)
    judged = counts.nonzero()[:, 0]
    if not len(xyxy):
        never = torch.full_like(judged, NEVER)
        return Matching(judged, never, never, torch.zeros_like(judged), judged[:0])

    overlap = box_iou(xyxy, true_xyxy)
    on_object = overlap[:, judged] >= iou
    best_score, top_class = scores.max(1)
    levels = score_levels(scores[:, true_class[judged]]).masked_fill_(~on_object, NEVER)
    entry, first_box = levels.min(0)
    hits = on_object & (top_class[:, None] == true_class[judged])

    regions = torch.tensor(objects.dont_care_xyxy, device=device).reshape(-1, 4)
    excused = ((overlap >= iou) & ~counts & (top_class[:, None] == true_class)).any(1)
    excused |= xyxy[:, 3] - xyxy[:, 1] < objects.least_height
    excused |= torch.isin(top_class, top_class.new_tensor(unlabelled))
    excused |= (share_inside(xyxy, regions) > MATCH_IOU).any(1)
    box_match = torch.where(excused, EXCUSED, FALSE_ALARM)
    for box, target in _pair_greedily(best_score, overlap[:, judged] * hits):
        box_match[box] = target
    return Matching(
        judged=judged,
        entry=entry,
        top_entry=levels.masked_fill(~hits, NEVER).amin(0),
        margin=share_level(_overhang(xyxy[first_box], true_xyxy[judged])) * (entry != NEVER),
        box_match=box_match,
    )


def _pair_greedily(score: Tensor, overlap: Tensor) -> list[tuple[int, int]]:
    """Each object goes to one box, strongest box first; a second box on it is a false alarm."""
    pairs = overlap.nonzero()
    strength = zip(score[pairs[:, 0]].tolist(), overlap[overlap > 0].tolist(), strict=True)
    taken: dict[int, int] = {}
    for _, (box, target) in sorted(zip(strength, pairs.tolist(), strict=True), reverse=True):
        if box not in taken and target not in taken.values():
            taken[box] = target
    return list(taken.items())


def _overhang(xyxy: Tensor, true_xyxy: Tensor) -> Tensor:
    """How far an object sticks out, as a share of its box's side. At most 1 for a match."""
    size = (xyxy[:, 2:] - xyxy[:, :2]).clamp(min=1e-6).repeat(1, 2)
    outside = torch.cat([xyxy[:, :2] - true_xyxy[:, :2], true_xyxy[:, 2:] - xyxy[:, 2:]], 1)
    return (outside / size).amax(1)


def summarise_boxes(
    xyxy: Tensor, scores: Tensor, objects: Objects | None, unlabelled: Sequence[int] = ()
) -> Summary:
    """Summarise one frame. Without labels, no box is judged."""
    known = Objects.none() if objects is None else objects
    matching = match_boxes(xyxy, scores, known, unlabelled)
    judged = matching.judged.cpu().numpy()
    box_match = matching.box_match.fill_(EXCUSED) if objects is None else matching.box_match
    uncertainty = torch.special.entr(scores).sum(1) + torch.special.entr(1 - scores).sum(1)
    columns = {
        "box.rows": torch.tensor([len(xyxy)]),
        "box.levels": score_levels(scores).short(),
        "box.top": scores.argmax(1).short(),
        "box.match": box_match.short(),
        "object.rows": torch.tensor([len(judged)]),
        "object.entry": matching.entry.short(),
        "object.top_entry": matching.top_entry.short(),
        "object.margin": matching.margin.short(),
        "object.class": torch.tensor(known.class_id[judged]),
        "object.xyxy": torch.tensor(known.xyxy[judged]).reshape(-1, 4),
        "object.occlusion": torch.tensor(known.occlusion[judged]),
        "frame.labelled": torch.tensor([objects is not None]),
        "frame.entropy": uncertainty.sum()[None] / max(len(xyxy), 1),
    }
    return Summary(1, scores.shape[1], columns).to(xyxy.device)
