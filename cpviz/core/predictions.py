"""What a model says about one frame."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from cpviz.core.spilling import let_go

_VALUES_A_BAND = 1 << 19
"""Of each frame. So many stay in a CPU's cache across the passes over them."""
_VALUES_A_BAND_ON_A_GPU = 1 << 28
_FEWEST_ROWS = 8


def bands(maps: Tensor, size_hw: tuple[int, ...]) -> Iterator[tuple[slice, Tensor]]:
    """(..., classes, h, w) maps, resized bilinearly a few rows at a time, to save memory."""
    *leading, own_height, own_width = maps.shape
    height, width = size_hw
    # A CPU's bands do not depend on the batch, and so neither does any rounding.
    most = _VALUES_A_BAND if maps.is_cpu else _VALUES_A_BAND_ON_A_GPU // math.prod(leading[:-1])
    step = max(_FEWEST_ROWS, most // (leading[-1] * width))
    place = ((torch.arange(height) + 0.5) * (own_height / height) - 0.5).clamp_(min=0)
    above = place.long()
    below = (above + 1).clamp_(max=own_height - 1) if own_height != height else above
    for rows in (slice(start, start + step) for start in range(0, height, step)):
        first, stop = int(above[rows][0]), int(below[rows][-1]) + 1
        lines = maps[..., first:stop, :].float().reshape(-1, own_width)
        # Sideways is the slower step, so it comes while there are few rows.
        if own_width != width:
            lines = interpolate(lines[None], width, mode="linear")[0]
        if own_height != height:
            planes = torch.arange(math.prod(leading))[:, None]
            starts = planes * (stop - first) - first
            upper, lower = (
                lines.index_select(0, (starts + each[rows]).flatten().to(maps.device))
                for each in (above, below)
            )
            weight = place[rows].frac().repeat(len(planes))[:, None]
            lines = upper.lerp_(lower, weight.to(maps.device))
        yield rows, lines.view(*leading, -1, width)
        let_go(maps)


@dataclass(frozen=True)
class PixelPrediction:
    """Class probabilities on a grid that spans the frame. A classifier's grid is one pixel."""

    probabilities: Tensor
    """(classes, h, w) float32, at the model's own resolution."""
    embedding: Tensor
    """(d,) the encoder's view of the whole frame, for telling when the scene is unfamiliar.

    It is empty if the model offers none.
    """

    def at(self, size_hw: tuple[int, ...]) -> Tensor:
        """The probabilities at another resolution. For a large frame, use `bands`."""
        return torch.cat([band for _, band in bands(self.probabilities, size_hw)], 1)


@dataclass(frozen=True)
class BoxPrediction:
    """Candidate boxes, sorted by falling best score."""

    xyxy: Tensor
    """(boxes, 4) float32, in the frame's pixels."""
    scores: Tensor
    """(boxes, classes) float32 in [0, 1]; a row need not sum to one."""
    embedding: Tensor
    """(d,) as in PixelPrediction."""


Prediction = PixelPrediction | BoxPrediction
