"""Why an object was missed, and why a box is false."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cpviz.conformal.grid import NEVER
from cpviz.conformal.rules.box_sets import BoxSets
from cpviz.conformal.summaries.boxes import FALSE_ALARM, MATCH_IOU
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.classes import VOID
from cpviz.core.geometry import box_iou
from cpviz.core.objects import Objects
from cpviz.core.predictions import BoxPrediction

OUTCOMES = (
    "Found",
    "Found as second choice",
    "Outside its box",
    "Score too low",
    "Wrong class",
    "Badly placed",
    "No box",
    "Duplicate",
    "Nothing there",
)
"""What can become of an object or a box. The first FOUND_OUTCOMES count as covered."""
FOUND_OUTCOMES = 2
_FOUND, _SECOND, _OUTSIDE, _FAINT, _CLASS, _PLACE, _NO_BOX, _DUPLICATE, _NOTHING = range(9)
_NEAR_IOU = 0.1
"""A box that overlaps an object less has nothing to do with it."""


def with_places(summary: Summary, prediction: BoxPrediction, objects: Objects | None) -> Summary:
    """One frame's summary, with what no guarantee needs: where boxes are, and how far objects."""
    objects = objects or Objects.none()
    metres = np.full(len(objects), np.nan) if objects.distance_m is None else objects.distance_m
    judged = ~objects.ignored & (objects.class_id != VOID)
    places = {
        "box.xyxy": prediction.xyxy,
        "box.score": prediction.scores.amax(1),
        "object.distance": torch.tensor(metres[judged]).float(),
    }
    return replace(summary, columns={**summary.columns, **places})


@dataclass(frozen=True)
class Retained:
    """The boxes that stay. Boxes and objects are rows of the summary."""

    rows: Tensor
    sets: Tensor
    """(retained, classes)"""
    fault: Tensor
    """An index into OUTCOMES, or VOID for a box that is not false."""
    on: Tensor
    """The object that each overlaps most, or VOID."""
    near: tuple[Tensor, Tensor, Tensor]
    """For each box and object that overlap: an index into `rows`, the object, and their IoU."""


def retained_boxes(rule: BoxSets, summary: Summary, levels: Tensor) -> Retained:
    frame, top = summary.frame_of("box"), summary["box.top"]
    sets = (
        rule.class_entry(summary["box.levels"], top) <= levels[:, rule.constraint_of_class][frame]
    )
    rows = sets.any(1).nonzero()[:, 0]
    box, target, iou = _overlaps(summary, rows)
    same, close = top[rows][box] == summary["object.class"][target], iou >= MATCH_IOU
    fault = torch.full_like(rows, _NOTHING)
    for cause, pairs in ((_PLACE, same), (_CLASS, close & ~same), (_DUPLICATE, close & same)):
        fault[box[pairs]] = cause
    fault[summary["box.match"][rows] != FALSE_ALARM] = VOID
    most = torch.zeros(len(rows)).scatter_reduce_(0, box, iou, "amax")
    on, best = torch.full_like(rows, VOID), iou == most[box]
    on[box[best]] = target[best]
    return Retained(rows, sets[rows], fault, on, (box, target, iou))


def object_outcomes(rule: BoxSets, summary: Summary, levels: Tensor, kept: Retained) -> Tensor:
    """An index into OUTCOMES for each object. A retained box explains a miss before a faint one."""
    level, entry = rule.object_thresholds(summary, levels), summary[rule.entry_column]
    outcome = torch.where(entry == NEVER, _NO_BOX, _FAINT)
    box, target, iou = kept.near
    # A box that is right about a neighbour was not meant for this object.
    free = summary["box.match"][kept.rows][box] < 0
    outcome[target[free & kept.sets[box, summary["object.class"][target]]]] = _PLACE
    outcome[target[free & (iou >= MATCH_IOU)]] = _CLASS
    outcome[entry <= level] = _OUTSIDE
    found = torch.where(summary["object.top_entry"] > level, _SECOND, _FOUND)
    return torch.where(rule.covered(summary, levels), found, outcome)


def _overlaps(summary: Summary, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    xyxy, true_xyxy = summary["box.xyxy"][rows], summary["object.xyxy"]
    counts = torch.bincount(summary.frame_of("box")[rows], minlength=summary.frames)
    boxes = torch.arange(len(rows)).split(counts.tolist())
    objects = torch.arange(len(true_xyxy)).split(summary["object.rows"].tolist())
    pairs = []
    for own, true in zip(boxes, objects, strict=True):
        iou = box_iou(xyxy[own], true_xyxy[true]).float()
        box, target = (iou >= _NEAR_IOU).nonzero(as_tuple=True)
        pairs.append((own[box], true[target], iou[box, target]))
    box, target, iou = map(torch.cat, zip(*pairs, strict=True))
    return box, target, iou
