"""Conformity scores of class probabilities. Classes lie along the last axis."""

import math
from collections.abc import Callable
from enum import StrEnum

import numpy as np
import torch
from torch import Tensor

from cpviz.conformal.grid import LOOSEST, probability_level, share_level

RAPS_PENALTY = 0.01
RAPS_FREE_RANKS = 5


class Score(StrEnum):
    LAC = "lac"
    """The class's probability (Sadinle et al., 2019)."""
    APS = "aps"
    """The mass of the likelier classes (Romano et al., 2020), without randomisation."""
    RAPS = "raps"
    """APS plus a penalty on rank (Angelopoulos et al., 2021)."""


def class_levels(probabilities: Tensor, score: Score) -> Tensor:
    """The level at which each class enters the set. The top class is always in."""
    if score is Score.LAC:
        levels = probability_level(probabilities)
    else:
        levels = _ranked_levels(probabilities, score)
    return levels.clamp_(min=1).scatter_(-1, probabilities.argmax(-1, keepdim=True), 0)


def raps_cutoff(level: int, classes: int) -> float:
    """The largest penalised mass that a level admits."""
    return (2 + RAPS_PENALTY * classes) ** (level / LOOSEST) - 1


def _ranked_levels(probabilities: Tensor, score: Score) -> Tensor:
    falling, order = probabilities.sort(dim=-1, descending=True, stable=True)
    # Summing from the small end keeps the digits that 1 − cumsum would lose.
    remaining = falling.flip(-1).cumsum(-1).flip(-1)
    if score is Score.APS:
        levels = probability_level(remaining)
    else:
        classes = probabilities.shape[-1]
        rank = torch.arange(1, classes + 1, device=probabilities.device)
        penalised = 1 - remaining + RAPS_PENALTY * (rank - RAPS_FREE_RANKS).clamp(min=0)
        levels = share_level(penalised.log1p() / math.log(2 + RAPS_PENALTY * classes))
    return torch.empty_like(levels).scatter_(-1, order, levels)


_CPU_BLOCK = 1 << 19
"""So many values stay in a CPU's cache across the passes over them."""


def _blockwise(work: Callable[[Tensor], Tensor], probabilities: Tensor) -> Tensor:
    """Where a frame is cut does not depend on its batch, and so neither does any rounding."""
    if probabilities.numel() <= _CPU_BLOCK:
        return work(probabilities)
    _, classes, pixels = probabilities.shape
    step = max(1, _CPU_BLOCK // classes)
    return torch.cat(
        [
            torch.cat([work(block) for block in some.split(step, dim=2)], 1)
            for some in probabilities.split(max(1, step // max(1, pixels)))
        ]
    )


def pixel_entropy(probabilities: Tensor) -> Tensor:
    """(frames, pixels) nats, from (frames, classes, pixels)."""
    if not probabilities.is_cpu:
        return torch.special.entr(probabilities).sum(1)

    def negative_entropy(block: Tensor) -> Tensor:
        logs = block.clamp(min=1e-30)
        np.log(logs.numpy(), out=logs.numpy())  # Twice as quick as torch's.
        return logs.mul_(block).sum(1)

    return _blockwise(negative_entropy, probabilities).neg_()


def top_class(probabilities: Tensor, dtype: torch.dtype = torch.int64) -> Tensor:
    """argmax(1) of (frames, classes, pixels), which torch does not vectorise on a CPU."""
    classes = probabilities.shape[1]
    if not probabilities.is_cpu:
        return probabilities.argmax(1).to(dtype)
    if probabilities.stride(1) == 1:
        return torch.from_numpy(probabilities.movedim(1, 2).numpy().argmax(2)).to(dtype)
    countdown = torch.arange(classes, 0, -1, dtype=probabilities.dtype)[:, None]

    def first_largest(block: Tensor) -> Tensor:
        is_top = torch.ge(block, block.amax(1, keepdim=True), out=torch.empty(block.shape))
        return is_top.mul_(countdown).amax(1)

    return (classes - _blockwise(first_largest, probabilities)).to(dtype)
