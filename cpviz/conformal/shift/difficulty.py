"""How many levels looser a frame's threshold should be, judged without its labels.

Weather harms a model in two ways. Clutter, such as rain and snow, makes it hesitate, and its own
output shows that. Fog and darkness take detail away and leave it sure of itself, which only the
picture's contrast shows. Any formula keeps the guarantee, as long as it is fixed before
calibration; these constants only set the cost.
"""

import math

import torch
from torch import Tensor

from cpviz.conformal.grid import LOOSEST, probability_level
from cpviz.conformal.summaries.summary import Summary

_LEVELS_AT_FULL_ENTROPY = 135
_PIXELS_FADE = 0.018, 52
_BOXES_FADE = 0.037, 60
"""The contrast below which detail is lost, and the levels for each e-fold below it."""
_USUAL_BEST_SCORE = 0.5
_FLAT = 1e-3


def contrast(thumbnails: Tensor) -> Tensor:
    """(frames,) the mean step in brightness between neighbours of (frames, 3, h, w) uint8."""
    greys = (some.sum(1, dtype=torch.float32) / (3 * 255) for some in thumbnails.split(256))
    steps = [grey.diff(dim=1).abs().mean((1, 2)) + grey.diff().abs().mean((1, 2)) for grey in greys]
    return torch.cat(steps) / 2


def _faded(contrast: Tensor, enough: float, levels: float) -> Tensor:
    return levels * (enough / contrast.clamp(min=_FLAT)).log().clamp(min=0)


def pixel_fading(contrast: Tensor) -> Tensor:
    return _faded(contrast, *_PIXELS_FADE)


def pixel_hesitation(summary: Summary) -> Tensor:
    share = summary["frame.entropy"] / math.log(max(summary.classes, 2))
    return _LEVELS_AT_FULL_ENTROPY * share.clamp(min=0).sqrt()


def box_difficulty(summary: Summary, contrast: Tensor) -> Tensor:
    """Weather lowers all of a frame's scores together, so the threshold follows its best one."""
    levels = summary["box.levels"].amin(1).float().clamp(max=LOOSEST)
    best = levels.new_full((summary.frames,), LOOSEST)
    best.scatter_reduce_(0, summary.frame_of("box"), levels, "amin")
    usual = int(probability_level(torch.tensor(_USUAL_BEST_SCORE)))
    return best - usual + _faded(contrast, *_BOXES_FADE)
