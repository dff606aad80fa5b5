"""The small network that turns DINOv2's patches into classes with sharp edges."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cpviz.models.adapters.dinov2_encoder import PATCH
from cpviz.models.inference.dropout import drop

CELLS = PATCH // 2
"""Output cells along one side of a patch."""

_HIDDEN = 128
_GUIDE = 16
_NEIGHBOURS = 9
_DROPOUT = 0.1


class HeadInput(NamedTuple):
    """What dropout passes share."""

    patches: Tensor
    """(batch, rows, columns, hidden)"""
    looks: Tensor
    """(batch, rows, columns, cells, guide): the colour and texture of each cell of a patch."""


def _neighbours(grid: Tensor) -> Tensor:
    """(batch, rows, columns, d) to (batch, rows, columns, 9, d): each patch's 3×3 surroundings."""
    rows, columns = grid.shape[1:3]
    grid = torch.cat([grid[:, :1], grid, grid[:, -1:]], dim=1)
    grid = torch.cat([grid[:, :, :1], grid, grid[:, :, -1:]], dim=2)
    shifted = [grid[:, y : y + rows, x : x + columns] for y in range(3) for x in range(3)]
    return torch.stack(shifted, dim=3)


def _closeness() -> Tensor:
    """(9 × cells): minus the squared distance from each neighbouring patch to each cell."""
    offsets = (torch.arange(CELLS) + 0.5) / CELLS - 0.5
    steps = torch.arange(-1.0, 2.0)
    cells, patches = torch.cartesian_prod(offsets, offsets), torch.cartesian_prod(steps, steps)
    return -torch.cdist(patches, cells).square().flatten()


class HeadNetwork(nn.Module):
    """Classifies patches, then lets each cell mix the nine patches around it by their looks."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int, n_classes: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.project = nn.Linear(width, _HIDDEN)
        self.context = nn.Conv2d(_HIDDEN, _HIDDEN, 3, padding=1, groups=_HIDDEN)
        self.blend = nn.Linear(_HIDDEN, _HIDDEN)
        self.classify = nn.Linear(_HIDDEN, n_classes)
        self.guide = nn.Sequential(
            nn.Conv2d(3, _GUIDE, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(_GUIDE, _GUIDE, 3, padding=1),
        )
        self.expected_look = nn.Linear(_HIDDEN, _GUIDE)
        self.layout = nn.Linear(_HIDDEN, _NEIGHBOURS * CELLS**2)
        with torch.no_grad():
            # Training starts from plain smooth upsampling.
            self.layout.weight.zero_()
            self.layout.bias.copy_(3 * _closeness())

    def prepare(self, patches: Tensor, pixels: Tensor) -> HeadInput:
        """`patches` is the encoder's output for `pixels`."""
        standard = (patches - self.mean).div_(self.spread)
        looks = self.guide(pixels.contiguous(memory_format=torch.channels_last))
        looks = looks.unflatten(3, (-1, CELLS)).unflatten(2, (-1, CELLS))
        looks = looks.permute(0, 2, 4, 3, 5, 1).flatten(3, 4)
        return HeadInput(self.project(standard).float(), looks.float())

    def forward(self, given: HeadInput, dropout: torch.Generator | None = None) -> Tensor:
        """(batch, classes, rows × CELLS, columns × CELLS) probabilities."""
        hidden = drop(given.patches, _DROPOUT, dropout)
        around = self.context(F.gelu(hidden).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        hidden = hidden + self.blend(F.gelu(around))
        probabilities = _neighbours(self.classify(hidden).softmax(-1))

        # Minus half the squared distance between looks, less a term that softmax ignores.
        keys = _neighbours(given.looks.mean(3) + 0.1 * self.expected_look(hidden))
        likeness = keys @ given.looks.mT - keys.square().sum(-1, keepdim=True) / 2
        shares = (likeness + self.layout(hidden).unflatten(-1, (_NEIGHBOURS, -1))).softmax(-2)

        cells = (probabilities.mT @ shares).unflatten(-1, (CELLS, CELLS))
        return cells.permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
