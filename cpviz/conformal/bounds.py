"""How much loss a guarantee allows: on average, or with a confidence."""

import math

import torch
from torch import Tensor

from cpviz.core.errors import CpvizError, quoted

# Absorbs rounding in products such as 0.05 × 20, which must reach 1.
_ROUNDING = 1e-9
_BOLDEST_BET = 0.9
_BET_ON_ONE_FRAME = 7
"""Over the root of the frames, about the best bet on losses of 0 or 1 near α = 0.1."""


def check_share(name: str, value: float, example: str = "0.1 for 90% coverage") -> float:
    if not (isinstance(value, int | float) and 0 < value < 1):
        raise CpvizError(
            f"{name} must lie between 0 and 1, such as {example}; got {quoted(value)}."
        )
    return value


def allowed_loss(alpha: Tensor, units: Tensor, test_mass: Tensor | float = 1.0) -> Tensor:
    """The largest Σ loss with (Σ loss + 1)/(n + 1) ≤ α (Angelopoulos et al., 2022).

    Under weights, `units` is their sum and `test_mass` the test frame's own.

    >>> round(float(allowed_loss(torch.tensor(0.1).double(), torch.tensor(99.0))), 3)
    9.0
    """
    return alpha * (units + test_mass) - test_mass + _ROUNDING


def tightest_level(falling: Tensor, allowed: Tensor) -> Tensor:
    """The first level at which a falling loss, or its bound, is within what is allowed.

    `falling` is (..., levels) and `allowed` is (..., m). The result is (..., m), and equals
    the number of levels where even the last is not enough.
    """
    rising = falling.neg().contiguous()
    return torch.searchsorted(rising, allowed.to(rising).neg().contiguous())


def bets_for(units: float) -> list[float]:
    """A bold bet suits losses that vary little, and a careful one those that are 0 or 1."""
    careful = _BET_ON_ONE_FRAME / math.sqrt(max(units, 1))
    return sorted({_BOLDEST_BET, min(_BOLDEST_BET, careful)})


def betting_bound(winnings: Tensor, bets: list[float], units: Tensor, failure: Tensor) -> Tensor:
    """An upper bound on the mean of losses in [0, 1], wrong with probability `failure`.

    `winnings` is Σ log(1 − bet × loss) for each of the bets, along the first axis. This is the
    capital process of Waudby-Smith and Ramdas (2024) with bets that are fixed in advance, so
    that it does not depend on the order of the frames.
    """
    stake = (len(bets) / failure).log()
    bounds = [
        -((won - stake) / units).expm1() / bet for won, bet in zip(winnings, bets, strict=True)
    ]
    return torch.stack(bounds).amin(0)


def binomial_bound(errors: Tensor, units: Tensor, failure: Tensor | float) -> Tensor:
    """The exact upper bound of Clopper and Pearson, for losses that are 0 or 1.

    >>> round(float(binomial_bound(torch.tensor(0.0), torch.tensor(22.0), 0.1)), 4)
    0.0994
    """
    from scipy.special import betaincinv

    whole = (errors.cpu().double() - 1e-4).ceil().clamp(min=0)
    arguments = (whole + 1, units.cpu() - whole, 1 - torch.as_tensor(failure).cpu().double())
    bound = torch.as_tensor(betaincinv(*(each.numpy() for each in arguments)))
    return bound.nan_to_num(1).to(errors)


def units_needed(alpha: float, loss_floor: float = 0.0) -> int | None:
    """The fewest frames that can certify α if each loses `loss_floor`; None if no number can.

    >>> units_needed(0.05)
    19
    """
    if loss_floor >= alpha:
        return None
    return max(1, math.ceil((1 - alpha) / (alpha - loss_floor) - 1e-6))


def units_needed_for_confidence(alpha: float, loss_floor: float, failure: float) -> int | None:
    """No bound does with fewer, if a share `loss_floor` of the frames loses everything.

    >>> units_needed_for_confidence(0.1, 0, 0.1)
    22
    """
    if loss_floor >= alpha:
        return None
    pairs = ((loss_floor, alpha), (1 - loss_floor, 1 - alpha))
    divergence = sum(seen * math.log(seen / aim) for seen, aim in pairs if seen)
    return math.ceil(-math.log(failure) / divergence)
