"""Conformity scores of class probabilities. Classes lie along the last axis."""

import math
from enum import StrEnum

import torch
from torch import Tensor

from cpviz.conformal.grid import probability_level, share_level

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


# A block of this many values stays in a CPU's cache across the passes below.
_CPU_BLOCK = 1 << 18


def top_and_entropy(probabilities: Tensor, with_entropy: bool = True) -> tuple[Tensor, Tensor]:
    """The top class and the entropy in nats of (frames, classes, pixels) probabilities."""
    frames, classes, pixels = probabilities.shape
    step = max(1, _CPU_BLOCK // (frames * classes)) if probabilities.is_cpu else pixels
    tops, entropies = [], []
    for block in probabilities.split(step, dim=2):
        tops.append(_first_largest(block))
        if with_entropy:
            entropies.append(block.clamp(min=1e-30).log_().mul_(block).sum(1))
        else:
            entropies.append(block.new_zeros(tops[-1].shape))
    return torch.cat(tops, 1), torch.cat(entropies, 1).neg_()


def _first_largest(block: Tensor) -> Tensor:
    """argmax(1), which torch does not vectorise on a CPU."""
    classes = block.shape[1]
    if not block.is_cpu:
        return block.argmax(1)
    if block.stride(1) == 1:
        return torch.from_numpy(block.numpy().argmax(1))
    countdown = torch.arange(classes, 0, -1, dtype=block.dtype)[:, None]
    is_top = torch.ge(block, block.amax(1, keepdim=True), out=torch.empty(block.shape))
    return (classes - is_top.mul_(countdown).amax(1)).long()
