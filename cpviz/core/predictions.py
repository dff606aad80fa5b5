"""What a model says about one frame."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate

_VALUES_A_BAND = 1 << 21
_VALUES_A_BAND_ON_A_GPU = 1 << 28


def bands(maps: Tensor, size_hw: tuple[int, ...]) -> Iterator[tuple[slice, Tensor]]:
    """(..., h, w) maps, enlarged bilinearly a few rows at a time, so that memory stays small."""
    *leading, own_height, own_width = maps.shape
    height, width = size_hw
    most = _VALUES_A_BAND if maps.is_cpu else _VALUES_A_BAND_ON_A_GPU
    step = max(1, most // (maps.numel() // (own_height * own_width) * width))
    centres = (torch.arange(height, device=maps.device) + 0.5) * (own_height / height) - 0.5
    for rows in (slice(start, start + step) for start in range(0, height, step)):
        if own_height == height:
            band = maps[..., rows, :]
        else:
            place = centres[rows].clamp(min=0)
            above, below = place.long(), (place.long() + 1).clamp_(max=own_height - 1)
            band = maps.index_select(-2, above)
            band.lerp_(maps.index_select(-2, below), place.frac()[:, None])
        if own_width != width:
            lines = interpolate(band.reshape(1, -1, own_width), width, mode="linear")
            band = lines.view(*leading, -1, width)
        yield rows, band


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
