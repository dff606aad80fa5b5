"""Boxes that may be missing, swapped or misplaced.

Detectors' scores mean different things, so the data itself tells how far a box can be believed:
most labels are right. A label is then suspect by the odds that the box against it is right.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit, logit

from cpviz.analysis.suspects import Doubt, Kind
from cpviz.conformal.summaries.boxes import EXCUSED, FALSE_ALARM, MATCH_IOU, match_boxes
from cpviz.core.classes import VOID
from cpviz.core.geometry import box_iou
from cpviz.core.objects import Objects
from cpviz.core.predictions import BoxPrediction

_SPARE_BOXES = 40
_NEAR_IOU, _SNUG_IOU = 0.05, 0.7
# Weights of each kind of evidence against a missing label's, chosen on kitti_semantics' boxes.
_BESIDE, _SWAPPED, _LOOSE, _ALONE = 4.0, 0.1, 0.05, 0.4
_CROWDING = 8.0
"""A stray box that overlaps another label is mostly a poor box for that one."""


@dataclass(frozen=True)
class Sighting:
    """The little that is kept of a frame: its labels, and its strongest boxes in falling order."""

    objects: Objects
    xyxy: np.ndarray
    score: np.ndarray
    top: np.ndarray
    match: np.ndarray
    """As `Matching.box_match`."""
    agreement: np.ndarray
    """(objects,) the best score for its class on each, as a share of the best for any class."""

    @staticmethod
    def of(objects: Objects, boxes: BoxPrediction, unlabelled: Sequence[int] = ()) -> "Sighting":
        judged = ~torch.isin(boxes.scores.argmax(1), torch.tensor(unlabelled).long())
        most = _SPARE_BOXES + 2 * len(objects)
        xyxy, scores = boxes.xyxy[judged][:most], boxes.scores[judged][:most]
        best, top = (each.numpy() for each in scores.max(1))
        on_object = (box_iou(xyxy, torch.tensor(objects.xyxy)) >= MATCH_IOU).numpy()
        own = (scores.numpy()[:, objects.class_id] * on_object).max(0, initial=0)
        agreement = own / (best[:, None] * on_object).max(0, initial=1e-9)
        match = match_boxes(xyxy, scores, objects).box_match.numpy()
        return Sighting(objects, xyxy.numpy().copy(), best, top, match, agreement)

    def overlap(self) -> np.ndarray:
        """(boxes, objects)"""
        return box_iou(torch.tensor(self.xyxy), torch.tensor(self.objects.xyxy)).numpy()

    @property
    def judged(self) -> np.ndarray:
        return ~self.objects.ignored & (self.objects.class_id != VOID)


def doubt_boxes(sightings: Sequence[Sighting], classes: int) -> list[list[Doubt]]:
    """For each frame."""
    confusion = np.zeros((classes, classes))
    for each in sightings:
        for label, box in _first_boxes(each, each.overlap()):
            confusion[each.top[box], each.objects.class_id[label]] += 1
    pairs = zip(sightings, _odds(sightings, classes), strict=True)
    return [list(_doubts(each, odds, confusion)) for each, odds in pairs]


def _odds(sightings: Sequence[Sighting], classes: int) -> list[np.ndarray]:
    """That each box is right: a logistic regression on its score, with an offset for its class."""
    # Here, as it takes a fifth of a second that the Failures page would wait for.
    from scipy.optimize import minimize

    score, top, match = (
        np.concatenate([getattr(each, name) for each in sightings])
        for name in ("score", "top", "match")
    )
    x, counts, right = logit(score.astype(float).clip(1e-4, 1 - 1e-4)), match != EXCUSED, match >= 0
    # With few labels, the detector's own score is all there is to go by.
    prior, ridge = np.r_[1.0, 0, np.zeros(classes)], np.r_[1, 0.01, np.ones(classes)]

    def log_odds(weights: np.ndarray) -> np.ndarray:
        return weights[0] * x + weights[1] + weights[2:][top]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        z, pull = log_odds(weights), ridge * (weights - prior)
        error = (expit(z) - right) * counts
        slope = np.r_[error @ x, error.sum(), np.bincount(top, error, classes)]
        value = (np.logaddexp(0, z) - right * z) @ counts + pull @ (weights - prior) / 2
        return value, slope + pull

    odds = np.exp(log_odds(minimize(loss, prior, jac=True, method="L-BFGS-B").x).clip(max=30))
    return np.split(odds, np.cumsum([len(each.top) for each in sightings])[:-1])


def _first_boxes(each: Sighting, overlap: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each judged label that has a box on it, with the strongest of those."""
    on_object = overlap >= MATCH_IOU
    for label in np.flatnonzero(each.judged & on_object.any(0)).tolist():
        yield label, int(on_object[:, label].argmax())


def _doubts(each: Sighting, odds: np.ndarray, confusion: np.ndarray) -> Iterator[Doubt]:
    """One for each label, and one for each place that may lack a label."""
    overlap, objects, chance = each.overlap(), each.objects, odds / (1 + odds)
    support = (chance[:, None] * (overlap >= MATCH_IOU)).max(0, initial=0)
    against: dict[int, list[tuple[float, Kind, int | None]]] = {
        label: [(_ALONE / (1 + 100 * support[label]), Kind.MISPLACED, None)]
        for label in np.flatnonzero(each.judged).tolist()
    }
    for label, box in _first_boxes(each, overlap):
        said, given = each.top[box], objects.class_id[label]
        if not ((overlap[box] >= MATCH_IOU) & (objects.class_id == said)).any():
            # A confusion that the model makes all over the data is its own.
            rarity = (confusion[said, said] + 1) / (confusion[said, given] - 0.7)
            # Even a faint box is real if it lies on a label, so its own odds count for little.
            strength = _SWAPPED * rarity * chance[box] ** 0.3 * (1 - each.agreement[label]) ** 2
            against[label].append((strength, Kind.SWAPPED, box))
        else:
            slack = max(0, _SNUG_IOU - overlap[box].max()) / (_SNUG_IOU - MATCH_IOU)
            against[label].append((_LOOSE * odds[box] * slack**2, Kind.MISPLACED, box))
    xyxy = torch.tensor(each.xyxy)
    repeats = (box_iou(xyxy, xyxy).tril(-1) >= MATCH_IOU).any(1).numpy()
    for box in np.flatnonzero((each.match == FALSE_ALARM) & (overlap < MATCH_IOU).all(1)).tolist():
        alike = each.judged & (objects.class_id == each.top[box]) & (overlap[box] > _NEAR_IOU)
        if (alike := alike & (support < chance[box])).any():
            label = int(np.where(alike, support, 1).argmin())
            strength = _BESIDE * odds[box] * _apart(np.delete(overlap[box], label))
            against[label].append((strength / (1 + 10 * support[label]), Kind.MISPLACED, box))
        elif not repeats[box]:
            score = _score(odds[box] * _apart(overlap[box]))
            yield Doubt(Kind.MISSING, score, None, int(each.top[box]), (*each.xyxy[box].tolist(),))
    for label, found in against.items():
        strength, kind, rival = max(found, key=lambda reason: reason[0])
        yield Doubt(
            kind,
            _score(strength),
            int(objects.class_id[label]),
            None if rival is None else int(each.top[rival]),
            (*objects.xyxy[label].tolist(),),
            () if rival is None else (*each.xyxy[rival].tolist(),),
        )


def _apart(overlaps: np.ndarray) -> float:
    return float(np.exp(-_CROWDING * overlaps.max(initial=0)))


def _score(odds: float) -> float:
    return float(odds / (1 + odds))
