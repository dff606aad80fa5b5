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
# Even steps in log-odds suit both rare classes near 0 and confident detectors near 1.
_HIGHEST_ODDS, _LOWEST_ODDS = 8, -16
_LEVELS_A_NAT = (LEVELS - 3) / (_HIGHEST_ODDS - _LOWEST_ODDS)


@functools.cache
def _cutoffs(device: torch.device) -> Tensor:
    odds = torch.linspace(_HIGHEST_ODDS, _LOWEST_ODDS, LEVELS - 2, dtype=torch.float64)
    return torch.cat([torch.ones(1), odds.sigmoid().float(), torch.zeros(1)]).to(device)


def probability_cutoff(level: Tensor) -> Tensor:
    """The smallest probability that a level admits."""
    return _cutoffs(level.device)[level.long()]


def probability_level(probability: Tensor, dtype: torch.dtype = torch.int64) -> Tensor:
    """The tightest level that admits a probability.

    >>> level = probability_level(torch.tensor(0.3))
    >>> bool(probability_cutoff(level) <= 0.3 < probability_cutoff(level - 1))
    True
    """
    # Several times as quick as a search. The comparison with the nearest cutoff keeps it exact.
    inside = probability.float().clamp(1e-9, 1)
    odds = inside.div_(1 - inside).log_()
    nearest = odds.sub_(_HIGHEST_ODDS).mul_(-_LEVELS_A_NAT).add_(1.5).nan_to_num_()
    level = nearest.clamp_(0, LOOSEST).int()
    cutoff = _cutoffs(level.device).index_select(0, level.flatten()).view(level.shape)
    return level.to(dtype).add_(probability < cutoff)


def share_level(share: Tensor, dtype: torch.dtype = torch.int64) -> Tensor:
    """Even steps over [0, 1]."""
    return (share * LOOSEST).ceil_().clamp_(0, LOOSEST).to(dtype)


def entropy_level(entropy: Tensor, classes: int, dtype: torch.dtype = torch.int64) -> Tensor:
    """Level 0 keeps no pixel. Steps are finer at low entropy, where most pixels lie."""
    return share_level((entropy / math.log(max(classes, 2))).clamp_(min=1e-12).sqrt_(), dtype)


def entropy_cutoff(level: Tensor, classes: int) -> Tensor:
    """The largest entropy, in nats, that a level keeps."""
    return (level / LOOSEST) ** 2 * math.log(max(classes, 2))
