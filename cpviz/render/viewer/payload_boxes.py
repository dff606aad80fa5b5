"""A detection as the canvas needs it: scores, and the threshold at each α."""

from typing import Any

import numpy as np
import torch

from cpviz.conformal.grid import probability_cutoff
from cpviz.conformal.rules.box_sets import BestMatch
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
from cpviz.render.viewer.scene import Reading

_UNMATCHED = {FALSE_ALARM: "False alarm", EXCUSED: "Not judged: on an ignored object or region"}


def box_payload(reading: Reading) -> dict[str, Any]:
    boxes, summary = boxes_of(reading), reading.view.record.summary
    classes, labelled = reading.scorer.labelling.classes, reading.view.frame.objects is not None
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
    if not isinstance(reading, Inspection):
        return payload | {"notes": [preview_note(len(boxes.xyxy))] * len(ALPHAS)}
    rule, levels = box_rule(reading), reading.levels(ALPHAS)
    decisions = [rule.decide(boxes.xyxy, boxes.scores, each) for each in levels]
    widened = [each.outer_xyxy for each in decisions if each.outer_xyxy is not None]
    return payload | {
        "cutoffs": probability_cutoff(levels[:, 0]).numpy(),
        "topClassOnly": isinstance(rule, BestMatch),
        "notes": [crowd_note(each.retained) for each in decisions],
        "missed": missed_objects(reading, levels).numpy().astype(np.uint8),
        "outer": torch.stack(widened).numpy() if widened else None,
    }
