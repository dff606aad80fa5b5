"""The one calibrator: how much loss a guarantee allows, and the tightest level within that."""

import functools
import math

import torch
from torch import Tensor

from cpviz.core.errors import CpvizError

# Absorbs rounding in products such as 0.05 × 20, which must reach 1.
_ROUNDING = 1e-9


def check_share(name: str, value: float) -> float:
    if not 0 < value < 1:
        raise CpvizError(f"{name} must lie between 0 and 1, such as 0.1 or 0.9; got {value}.")
    return value


def allowed_loss(alpha: Tensor, units: Tensor, test_mass: Tensor | float = 1.0) -> Tensor:
    """The largest Σ loss with (Σ loss + 1)/(n + 1) ≤ α (Angelopoulos et al., 2022).

    Under weights, `units` is their sum and `test_mass` the test frame's own.

    >>> round(float(allowed_loss(torch.tensor(0.1).double(), torch.tensor(99.0))), 3)
    9.0
    """
    return alpha * (units + test_mass) - test_mass + _ROUNDING


@functools.lru_cache(maxsize=1 << 16)
def allowed_loss_with_confidence(alpha: float, units: int, failure: float) -> float:
    """The largest Σ loss that rejects "risk > α" at level `failure`; negative if none does.

    Uses the Hoeffding–Bentkus bound (Bates et al., 2021).
    """
    if (1 - alpha) ** units > failure:
        return -1.0
    low, high = 0.0, alpha
    for _ in range(40):
        mean = (low + high) / 2
        divergence = mean * math.log(mean / alpha) + (1 - mean) * math.log((1 - mean) / (1 - alpha))
        low, high = (mean, high) if math.exp(-units * divergence) <= failure else (low, mean)
    binomial = torch.distributions.Binomial(units, torch.tensor(alpha, dtype=torch.float64))
    tail = binomial.log_prob(torch.arange(units + 1, dtype=torch.float64)).exp().cumsum(0)
    return max(low * units, int((math.e * tail <= failure).sum()) - 1) + _ROUNDING


def tightest_level(total_loss: Tensor, allowed: Tensor) -> Tensor:
    """The first level at which a falling loss is within what is allowed.

    `total_loss` is (..., levels) and `allowed` is (..., m). The result is (..., m), and equals
    the number of levels where even the last is not enough.
    """
    rising = total_loss.neg().contiguous()
    return torch.searchsorted(rising, allowed.to(rising).neg().contiguous())


def units_needed(alpha: float, loss_floor: float = 0.0, failure: float | None = None) -> int | None:
    """The fewest frames that can certify α if each loses `loss_floor`; None if no number can.

    >>> units_needed(0.05)
    19
    """
    if loss_floor >= alpha:
        return None
    units = max(1, math.ceil((1 - alpha) / (alpha - loss_floor) - 1e-6))
    while failure and allowed_loss_with_confidence(alpha, units, failure) < loss_floor * units:
        units += 1 + units // 200
        if units > 100_000:
            return None
    return units
