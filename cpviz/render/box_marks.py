"""Which boxes and objects of a frame are drawn, for the canvas and for overlays alike."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cpviz.conformal.box_rules import BoxSets
from cpviz.conformal.grid import LOOSEST
from cpviz.core.predictions import BoxPrediction
from cpviz.engine.inspection import Inspection
from cpviz.render.scene import Reading

STRONGEST_FEW = 8
"""How many boxes are drawn when no threshold separates them."""


def keeps_every_box(levels: Tensor) -> Tensor:
    """(alphas,) from (alphas, constraints) levels."""
    return levels[:, 0] == LOOSEST


def missed_objects(inspection: Inspection, levels: Tensor) -> Tensor:
    """(alphas, objects) which of the frame's judged objects are not covered."""
    return ~box_rule(inspection).covered(inspection.view.record.summary, levels[:, None])


def box_rule(inspection: Inspection) -> BoxSets:
    rule = inspection.stored.calibration.rule
    assert isinstance(rule, BoxSets)
    return rule


def boxes_of(reading: Reading) -> BoxPrediction:
    assert isinstance(reading.view.prediction, BoxPrediction)
    return reading.view.prediction


def box_label(classes: Sequence[str], scores: Tensor, members: Tensor) -> str:
    """A box's class set, likeliest first, cut short after two.

    >>> box_label(["car", "van", "bus"], torch.tensor([0.2, 0.5, 0.1]), torch.ones(3).bool())
    'van/car +1'
    """
    order = torch.argsort(scores, descending=True, stable=True)
    names = [classes[index] for index in order[members[order]].tolist()]
    return "/".join(names[:2]) + (f" +{len(names) - 2}" if len(names) > 2 else "")


def few_boxes_note(boxes: int, calibrated: bool) -> str:
    """Why only the strongest few are drawn; empty if that is all of them."""
    if boxes <= STRONGEST_FEW:
        return ""
    why = "Every box is retained" if calibrated else "Not calibrated yet"
    return f"{why}. Showing the strongest {STRONGEST_FEW}; {boxes - STRONGEST_FEW} more not drawn."
