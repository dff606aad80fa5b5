"""Which boxes and objects of a frame are drawn, for the canvas and for overlays alike."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cpviz.conformal.rules.box_sets import BoxSets
from cpviz.core.predictions import BoxPrediction
from cpviz.evaluation.inspection import Inspection
from cpviz.scoring.scorer import Scored

STRONGEST_FEW = 12
"""So many boxes are bold and labelled. More would hide the picture and each other."""
FAINTNESS = 0.5
"""The other retained boxes are thin, and get this share of the layer's opacity."""


def missed_objects(inspection: Inspection, levels: Tensor) -> Tensor:
    """(alphas, objects) which of the frame's judged objects are not covered."""
    return ~box_rule(inspection).covered(inspection.record.summary, levels[:, None])


def box_rule(inspection: Inspection) -> BoxSets:
    rule = inspection.calibration.rule
    assert isinstance(rule, BoxSets)
    return rule


def boxes_of(scored: Scored) -> BoxPrediction:
    assert isinstance(scored.prediction, BoxPrediction)
    return scored.prediction


def box_label(classes: Sequence[str], scores: Tensor, members: Tensor) -> str:
    """A box's class set, likeliest first, cut short after two.

    >>> box_label(["car", "van", "bus"], torch.tensor([0.2, 0.5, 0.1]), torch.ones(3).bool())
    'van/car +1'
    """
    order = torch.argsort(scores, descending=True, stable=True)
    names = [classes[index] for index in order[members[order]].tolist()]
    return "/".join(names[:2]) + (f" +{len(names) - 2}" if len(names) > 2 else "")


def crowd_note(retained: Tensor) -> str:
    """Says that some of the retained boxes are faint; empty if none is."""
    if (count := int(retained.sum())) <= STRONGEST_FEW:
        return ""
    boxes = f"All {count}" if retained.all() else count
    return f"{boxes} boxes retained; the strongest {STRONGEST_FEW} are bold"


def preview_note(boxes: int) -> str:
    """Says that only the strongest few are drawn; empty if that is all of them."""
    if boxes <= STRONGEST_FEW:
        return ""
    return f"Not calibrated yet; showing the strongest {STRONGEST_FEW} of {boxes} boxes"
