"""A segmentation as the canvas needs it, so that any α is one table lookup a pixel."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate, threshold

from cpviz.conformal.grid import LEVELS, entropy_level
from cpviz.conformal.rules.pixel_sets import Abstain, Entropy, Sets
from cpviz.conformal.summaries.scores import top_and_entropy
from cpviz.core.predictions import PixelPrediction
from cpviz.evaluation.inspection import Inspection
from cpviz.render.layers import ALPHAS
from cpviz.render.overlays import entropy_shade
from cpviz.render.viewer.scene import Reading

_MOST_GRID_VALUES = 2_500_000
_NEGLIGIBLE = 1e-4
"""Smaller probabilities are sent as 0, which a report can compress, unless a cutoff is near."""


def pixel_payload(reading: Reading) -> dict[str, Any]:
    """Pixels with one `code` abstain at the same values of α, which `abstains` lists."""
    prediction, frame = reading.view.prediction, reading.view.frame
    assert isinstance(prediction, PixelPrediction)
    enlarged = prediction.at(frame.image.shape[:2])
    probabilities = enlarged.to("cpu", copy=enlarged is prediction.probabilities).flatten(1)
    classes = len(probabilities)
    top, entropy = (each[0] for each in top_and_entropy(probabilities[None]))
    class_type = np.min_scalar_type(-classes)
    payload = {
        "top": top.numpy().astype(class_type),
        "truth": None if frame.mask is None else frame.mask.astype(class_type),
        "entropy": entropy_shade(entropy, classes),
        "highestEntropy": math.log(max(classes, 2)),
    }
    if not isinstance(reading, Inspection):
        return payload | {"grid": _grid(prediction, _NEGLIGIBLE)}
    rule, levels = reading.stored.calibration.rule, reading.levels(ALPHAS)
    negligible = _NEGLIGIBLE
    if isinstance(rule, Sets):
        cutoffs = rule.cutoffs(levels)
        code, abstains = _set_codes(probabilities, top, cutoffs.numpy())
        payload["cutoffs"] = cutoffs.numpy()
        negligible = min(negligible, float(cutoffs.where(cutoffs > 0, 1).min()) / 20)
    else:
        assert isinstance(rule, Abstain | Entropy)
        code = entropy_level(entropy, classes).numpy()
        abstains = (torch.arange(LEVELS) > rule.entropy_threshold(levels)).numpy()
    code_type = np.min_scalar_type(abstains.shape[1] - 1)
    return payload | {
        "code": code.astype(code_type),
        "abstains": abstains.astype(np.uint8),
        "grid": _grid(prediction, negligible),
    }


def _set_codes(
    probabilities: Tensor, top: Tensor, cutoffs: NDArray[np.float32]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """A code a pixel, and (alphas, codes) whether a class beside the top one reaches its cutoff.

    Cutoffs need not fall steadily with α, so each pixel collects one bit for each α. This
    overwrites `probabilities`, which is quicker than a copy.
    """
    bit = np.left_shift(1, np.arange(len(cutoffs)), dtype=np.int64)
    # A cutoff of 0 admits its class everywhere, so only the pixel's top class matters.
    admitted = cutoffs == 0
    abstains = (bit @ (admitted.sum(1, keepdims=True) > admitted)).take(top.numpy())
    columns, column_of_class = np.unique(cutoffs, axis=1, return_inverse=True)
    rivals = probabilities.scatter_(0, top[None], 0.0).numpy()
    for index, column in enumerate(columns.T):
        first, *others = np.flatnonzero(column_of_class == index)
        strongest = rivals[first]
        for other in others:
            np.maximum(strongest, rivals[other], out=strongest)
        # Most classes are far from their cutoffs on most of the picture.
        near = np.flatnonzero(strongest >= column.min(initial=np.inf, where=column > 0))
        abstains[near] |= _reached(strongest[near], column, bit)
    code, patterns = pd.factorize(abstains)
    return code, (patterns & bit[:, None]) > 0


def _reached(
    values: NDArray[np.float32], cutoffs: NDArray[np.float32], bit: NDArray[np.int64]
) -> NDArray[np.int64]:
    """For each value, the bits of the cutoffs that it reaches."""
    steps = np.unique(cutoffs)
    bits_by_step = np.append(0, (cutoffs <= steps[:, None]) @ bit)
    # A vectorised pass for each step beats a binary search for each value.
    rank = np.zeros(len(values), np.uint8)
    for step in steps:
        rank += (values >= step).view(np.uint8)
    return bits_by_step.take(rank)


def _grid(prediction: PixelPrediction, negligible: float) -> dict[str, Any]:
    """The model's own probabilities, for the tooltip and for the size of sets."""
    probabilities = prediction.probabilities
    if (excess := probabilities.numel() / _MOST_GRID_VALUES) > 1:
        size = [max(1, int(side / excess**0.5)) for side in probabilities.shape[1:]]
        probabilities = interpolate(probabilities[None], size, mode="area")[0]
    _, height, width = probabilities.shape
    halves = threshold(probabilities, negligible, 0).clamp_(max=1).half().numpy()
    return {"width": width, "height": height, "halves": halves}
