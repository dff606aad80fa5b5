"""A detection as the canvas needs it: scores, and the threshold at each α."""

from typing import Any

import numpy as np
import torch

from cpviz.conformal.box_rules import BestMatch
from cpviz.conformal.box_summary import EXCUSED, FALSE_ALARM
from cpviz.conformal.grid import probability_cutoff
from cpviz.engine.inspection import Inspection
from cpviz.render.box_marks import (
    STRONGEST_FEW,
    box_rule,
    boxes_of,
    few_boxes_note,
    keeps_every_box,
    missed_objects,
)
from cpviz.render.layers import ALPHAS
from cpviz.render.scene import Reading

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
        "few": STRONGEST_FEW,
        "fewNote": few_boxes_note(len(boxes.xyxy), isinstance(reading, Inspection)),
    }
    if not isinstance(reading, Inspection):
        return payload
    rule, levels = box_rule(reading), reading.levels(ALPHAS)
    outer = [rule.outer_boxes(boxes.xyxy, each) for each in levels]
    widened = [each for each in outer if each is not None]
    return payload | {
        "cutoffs": probability_cutoff(levels[:, 0]).numpy(),
        "topClassOnly": isinstance(rule, BestMatch),
        "keepsEveryBox": keeps_every_box(levels).tolist(),
        "missed": missed_objects(reading, levels).numpy().astype(np.uint8),
        "outer": torch.stack(widened).numpy() if widened else None,
    }
