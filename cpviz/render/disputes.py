"""Pictures of what two models disagree on, or a model and a label."""

import cv2
import numpy as np
from numpy.typing import NDArray

from cpviz.analysis.sides import Side
from cpviz.analysis.suspects import Doubt, Kind
from cpviz.conformal.rules.pixel_rule import PixelRule
from cpviz.core.classes import VOID
from cpviz.core.predictions import PixelPrediction
from cpviz.data.dataset import Image
from cpviz.evaluation.inspection import Inspection
from cpviz.render import palette
from cpviz.render.crops import crop_object
from cpviz.render.overlays import resized, truth_at
from cpviz.scoring.scorer import Scorer, Shot

_LINES_ACROSS_A_CROP = 80


def mark_change(has: Side, lacks: Side, shot: Shot, name: str, alpha: float, width: int) -> Image:
    """Colour the pixels of a class of the data that one side covers and the other does not."""
    picture, label = resized(shot.load().image, width), has.data_classes.index(name)
    covered, other = (
        _covered(side, shot, label, alpha, picture.shape[:2]) for side in (has, lacks)
    )
    return _tinted(picture, covered & ~other)


def crop_doubt(scorer: Scorer, shot: Shot, doubt: Doubt) -> Image:
    """What is in doubt is red, and a model's box that disputes a label is blue."""
    picture = shot.load().image.copy()
    if doubt.kind is Kind.REGION:
        scored, size = scorer.scored(shot), picture.shape[:2]
        assert isinstance(scored.prediction, PixelPrediction) and scored.frame.mask is not None
        coarse = scored.prediction.probabilities.argmax(0).numpy().astype(np.int16)
        said = cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        picture = _tinted(picture, (scored.frame.mask == doubt.label) & (said == doubt.said))
    if doubt.said_xyxy:
        corners = np.reshape(doubt.said_xyxy, (2, 2)).round().astype(int)
        weight = 1 + int(np.ptp(corners, axis=0).max()) // _LINES_ACROSS_A_CROP
        first, last = corners.tolist()
        cv2.rectangle(picture, first, last, palette.rgb(palette.DARK.accent), weight)
    return crop_object(picture, doubt.xyxy)


def _covered(
    side: Side, shot: Shot, label: int, alpha: float, size_hw: tuple[int, ...]
) -> NDArray[np.bool_]:
    if (own := side.labelling.class_map[label]) == VOID:
        return np.zeros(size_hw, bool)
    evaluation = side.evaluation
    seen = Inspection.of(evaluation.sample.scorers[-1].scored(shot), evaluation.calibration)
    rule, prediction = seen.calibration.rule, seen.prediction
    assert isinstance(rule, PixelRule) and isinstance(prediction, PixelPrediction)
    decision = rule.decide_at(prediction.probabilities, size_hw, seen.levels([alpha])[0])
    return decision.sets[own].numpy() & (truth_at(seen.frame, *size_hw) == own)


def _tinted(picture: Image, marked: NDArray[np.bool_]) -> Image:
    tinted = (picture + np.array(palette.rgb(palette.ERROR))) // 2
    return np.where(marked[..., None], tinted, picture).astype(np.uint8)
