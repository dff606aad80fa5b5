"""How many of 15 planted label errors reach the audit's first 20 frames, and Cleanlab's.

Run `python -m benchmarks.audit DATA`. Cleanlab is no dependency, and is left out unless installed.
"""

import argparse
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from cpviz.analysis.box_suspects import Sighting, doubt_boxes
from cpviz.conformal.summaries.boxes import EXCUSED, FALSE_ALARM
from cpviz.core.choices import Task
from cpviz.core.classes import VOID
from cpviz.core.geometry import box_iou
from cpviz.core.objects import Objects
from cpviz.data.layouts import open_dataset
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.scoring.sources import open_model

KINDS = ("missing", "swapped", "misplaced")
PLANTED, LOOKED_AT = 15, 20
Ranking = Callable[[Sequence[Sighting], int], Sequence[float]]
"""From frames and the number of classes to how suspect each frame is."""


def spoil(objects: Objects, kind: str, classes: list[int], random: np.random.Generator) -> Objects:
    """Any judged object may be hit, be it ever so small. A moved box keeps an IoU of 0.1 to 0.5."""
    at = random.choice(_judged(objects))
    xyxy, class_id, kept = objects.xyxy.copy(), objects.class_id.copy(), np.ones(len(objects), bool)
    kept[at] = kind != "missing"
    if kind == "swapped":
        class_id[at] = random.choice([each for each in classes if each != class_id[at]])
    true, size = torch.tensor(xyxy[at][None]), np.tile(xyxy[at, 2:] - xyxy[at, :2], 2)
    while kind == "misplaced" and not 0.1 < box_iou(torch.tensor(xyxy[at][None]), true) < 0.5:
        move = np.tile(random.uniform(-0.8, 0.8, 2), 2) + random.normal(0, 0.1, 4)
        xyxy[at] = objects.xyxy[at] + size * move
    rest = {"ignored": objects.ignored[kept], "occlusion": objects.occlusion[kept]}
    return replace(objects, xyxy=xyxy[kept], class_id=class_id[kept], distance_m=None, **rest)


def _judged(objects: Objects) -> np.ndarray:
    return np.flatnonzero(~objects.ignored & (objects.class_id != VOID))


def by_audit(frames: Sequence[Sighting], classes: int) -> list[float]:
    return [max((each.score for each in own), default=0) for own in doubt_boxes(frames, classes)]


def by_unexplained_box(frames: Sequence[Sighting], classes: int) -> list[float]:
    return [each.score[each.match == FALSE_ALARM].max(initial=0) for each in frames]


def by_cleanlab(frames: Sequence[Sighting], classes: int, sure: float = 0.95) -> np.ndarray:
    """It knows no ignored objects, so it is spared those and the boxes that they excuse.

    Its thresholds are fixed at 0.5 and 0.95, so scores are stretched until `sure` is the latter.
    """
    from cleanlab.object_detection.rank import get_label_quality_scores

    labels, predictions = [], []
    for each in frames:
        objects, judged = each.objects, each.judged
        labels.append({"bboxes": objects.xyxy[judged], "labels": objects.class_id[judged]})
        score = np.interp(each.score, [0, sure * 0.5 / 0.95, sure, 1], [0, 0.5, 0.95, 1])
        on_other = (each.overlap()[:, ~judged] >= 0.5).any(1) & (each.match < 0)
        kept = (each.match != EXCUSED) & ~on_other & (score >= 0.5)
        rows, by_class = np.column_stack([each.xyxy, score]), np.empty(classes, object)
        by_class[:] = [rows[kept & (each.top == at)] for at in range(classes)]
        predictions.append(by_class)
    return -get_label_quality_scores(labels, predictions, verbose=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model")
    parser.add_argument("--seeds", type=int, default=20)
    asked = parser.parse_args()
    dataset = open_dataset(asked.data)
    scorer = Scorer.of(open_model(Task.DETECTION, asked.model, dataset), dataset)
    labelling, scored = scorer.labelling, map(scorer.scored, map(Shot, dataset.entries))
    frames = [(each.frame.objects, each.prediction) for each in scored]
    clean = [Sighting.of(*each, labelling.unlabelled) for each in frames]
    rankings: dict[str, Ranking] = {"cpviz": by_audit, "Best unexplained box": by_unexplained_box}
    if importlib.util.find_spec("cleanlab"):
        right = np.concatenate([each.score[each.match >= 0] for each in clean])
        for sure in (0.95, *np.quantile(right, (0.05, 0.15, 0.3, 0.5)).tolist()):
            rankings[f"Cleanlab, sure from {sure:.3f}"] = partial(by_cleanlab, sure=sure)
    found = np.zeros((len(rankings), asked.seeds, PLANTED))
    classes = sorted(set(labelling.class_map) - {VOID})
    for seed in range(asked.seeds):
        random, spoilt = np.random.default_rng(seed), list(clean)
        usable = [at for at, each in enumerate(clean) if each.judged.any()]
        for number, at in enumerate(planted := random.choice(usable, PLANTED, replace=False)):
            objects = spoil(frames[at][0], KINDS[number % 3], classes, random)
            spoilt[at] = Sighting.of(objects, frames[at][1], labelling.unlabelled)
        for row, rank in zip(found, rankings.values(), strict=True):
            order = np.argsort(rank(spoilt, len(labelling.classes)), kind="stable")
            row[seed] = np.isin(planted, order[-LOOKED_AT:])
    print(f"| Ranking | Found | Worst seed | {' | '.join(KINDS)} |\n" + "|---" * 6 + "|")
    for name, row in zip(rankings, found, strict=True):
        shares = (row.mean(), row.mean(1).min(), *(row[:, at::3].mean() for at in range(3)))
        print("|", " | ".join((name, *map("{:.1%}".format, shares))), "|")


if __name__ == "__main__":
    main()
