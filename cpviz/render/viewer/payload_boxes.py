"""A detection as the canvas needs it: scores, and the class sets at each α."""

from typing import Any

import numpy as np

from cpviz.conformal.summaries.boxes import EXCUSED, FALSE_ALARM
from cpviz.evaluation.inspection import Inspection
from cpviz.render.box_marks import (
    box_rule,
    boxes_of,
    crowd_note,
    missed_objects,
    preview_note,
)
from cpviz.render.layers import ALPHAS
from cpviz.scoring.scorer import Scored

_UNMATCHED = {FALSE_ALARM: "False alarm", EXCUSED: "Not judged: the labels say nothing about it"}


def box_payload(scored: Scored) -> dict[str, Any]:
    boxes, summary = boxes_of(scored), scored.record.summary
    classes, labelled = scored.scorer.labelling.classes, scored.frame.objects is not None
    true_classes = summary["object.class"].tolist()
    matches = [
        _UNMATCHED.get(match) or f"Matches a true {classes[true_classes[match]]}"
        for match in summary["box.match"].tolist()
    ]
    payload = {
        "xyxy": boxes.xyxy.numpy(),
        "scores": boxes.scores.numpy(),
        "matches": matches if labelled else None,
        "objects": {"xyxy": summary["object.xyxy"].tolist(), "classes": true_classes},
    }
    if not isinstance(scored, Inspection):
        return payload | {"notes": [preview_note(len(boxes.xyxy))] * len(ALPHAS)}
    rule, levels = box_rule(scored), scored.levels(ALPHAS)
    decision = rule.decide(boxes.xyxy, boxes.scores, levels)
    return payload | {
        "cutoffs": rule.cutoffs(levels).numpy(),
        "sets": np.packbits(decision.sets.numpy(), bitorder="little"),
        "notes": list(map(crowd_note, decision.retained)),
        "missed": missed_objects(scored, levels).numpy().astype(np.uint8),
        "outer": None if decision.outer_xyxy is None else decision.outer_xyxy.numpy(),
    }
