"""The fixed grid of thresholds.

Every score becomes a whole-number *level*, and an output holds whatever is at or below its
threshold's level. Level 0 is the tightest and LOOSEST holds everything. Calibration and prediction
use the same levels, so binning can only loosen a threshold.
"""

import functools
import math

import torch
from torch import Tensor

LEVELS = 512
LOOSEST = LEVELS - 1
NEVER = LEVELS
"""The level of an object that no box matches."""


@functools.cache
def _cutoffs(device: torch.device) -> Tensor:
    # Even steps in log-odds suit both rare classes near 0 and confident detectors near 1.
    inner = torch.linspace(8, -16, LEVELS - 2, dtype=torch.float64).sigmoid().float()
    return torch.cat([torch.ones(1), inner, torch.zeros(1)]).to(device)


def probability_cutoff(level: Tensor) -> Tensor:
    """The smallest probability that a level admits."""
    return _cutoffs(level.device)[level.long()]


def probability_level(probability: Tensor) -> Tensor:
    """The tightest level that admits a probability.

    >>> level = probability_level(torch.tensor(0.3))
    >>> bool(probability_cutoff(level) <= 0.3 < probability_cutoff(level - 1))
    True
    """
    rising = _cutoffs(probability.device).flip(0)
    return LEVELS - torch.bucketize(probability.contiguous(), rising, right=True)


def share_level(share: Tensor) -> Tensor:
    """Even steps over [0, 1]."""
    return (share * LOOSEST).ceil_().clamp_(0, LOOSEST).long()


def entropy_level(entropy: Tensor, classes: int) -> Tensor:
    """Level 0 keeps no pixel. Steps are finer at low entropy, where most pixels lie."""
    return share_level((entropy / math.log(max(classes, 2))).clamp_(min=1e-12).sqrt_())


def entropy_cutoff(level: Tensor, classes: int) -> Tensor:
    """The largest entropy, in nats, that a level keeps."""
    return (level / LOOSEST) ** 2 * math.log(max(classes, 2))
