"""A segmentation as the canvas needs it, so that any α is one table lookup a pixel."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import interpolate, threshold

from cpviz.conformal.rules.pixel_rule import PixelRule
from cpviz.conformal.summaries.scores import top_class
from cpviz.core.predictions import PixelPrediction, bands
from cpviz.evaluation.inspection import Inspection
from cpviz.render.layers import ALPHAS
from cpviz.render.overlays import entropy_shade
from cpviz.scoring.scorer import Scored

_MOST_GRID_VALUES = 2_500_000
_NEGLIGIBLE = 1e-4
"""Smaller probabilities are sent as 0, which a report can compress, unless a cutoff is near."""


def pixel_payload(scored: Scored) -> dict[str, Any]:
    """Pixels with one `code` abstain at the same values of α, which `abstains` lists."""
    prediction, frame = scored.prediction, scored.frame
    assert isinstance(prediction, PixelPrediction)
    rule = scored.calibration.rule if isinstance(scored, Inspection) else None
    levels = scored.levels(ALPHAS) if isinstance(scored, Inspection) else None
    classes, tops, shades, bits = len(prediction.probabilities), [], [], []
    for _, band in bands(prediction.probabilities, frame.image.shape[:2]):
        tops.append(top_class((flat := band.flatten(1))[None])[0].numpy())
        shades.append(entropy_shade(flat))
        if isinstance(rule, PixelRule) and levels is not None:
            bits.append(rule.abstention_bits(flat, levels))
    class_type, negligible = np.min_scalar_type(-classes), _NEGLIGIBLE
    payload = {
        "top": np.concatenate(tops).astype(class_type),
        "truth": None if frame.mask is None else frame.mask.astype(class_type),
        "entropy": np.concatenate(shades),
        "highestEntropy": math.log(max(classes, 2)),
    }
    if isinstance(rule, PixelRule) and levels is not None:
        code, patterns = pd.factorize(np.concatenate(bits))
        payload["code"] = code.astype(np.min_scalar_type(len(patterns) - 1))
        payload["abstains"] = (patterns >> np.arange(len(levels))[:, None] & 1).astype(np.uint8)
        if (cutoffs := rule.cutoffs(levels)) is not None:
            payload["cutoffs"] = cutoffs.numpy()
            negligible = min(negligible, float(cutoffs.where(cutoffs > 0, 1).min()) / 20)
    return payload | {"grid": _grid(prediction, negligible)}


def striped_shares(payload: dict[str, Any]) -> Tensor | None:
    """Of all pixels, at each α."""
    if (code := payload.get("code")) is None:
        return None
    return torch.from_numpy(payload["abstains"] @ np.bincount(code) / len(code))


def _grid(prediction: PixelPrediction, negligible: float) -> dict[str, Any]:
    """The model's own probabilities, for the tooltip and for the size of sets."""
    probabilities = prediction.probabilities
    if (excess := probabilities.numel() / _MOST_GRID_VALUES) > 1:
        size = [max(1, int(side / excess**0.5)) for side in probabilities.shape[1:]]
        probabilities = interpolate(probabilities[None], size, mode="area")[0]
    _, height, width = probabilities.shape
    halves = threshold(probabilities, negligible, 0).clamp_(max=1).half().numpy()
    return {"width": width, "height": height, "halves": halves}
