"""Linear layers in 8-bit integers, from ranges that were measured once and are shipped."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from cpviz.core.storage import ASSETS
from cpviz.core.tensor_files import load_tensor_file, save_tensor_file
from cpviz.models.adapters.transformer.layers import Linear

RANGES_FOLDER = ASSETS / "int8"
TOP_LEVEL = 255
LARGEST_WEIGHT = 127

_KIND, _VERSION = "table of ranges", 1


class Range(NamedTuple):
    """For each input channel of a linear layer."""

    zero: Tensor
    """The level of 0: a whole one, or the many inputs near 0 would all be rounded one way."""
    step: Tensor
    mean: Tensor


Ranges = dict[str, Range]
"""By a layer's number and its part, such as "3.widen". A part without one stays float32."""


def ranges_file(revision: str) -> Path:
    return RANGES_FOLDER / f"{revision}.safetensors"


def save_ranges(ranges: Ranges, revision: str, header: dict[str, str]) -> None:
    tensors = {name: torch.stack(each).half() for name, each in ranges.items()}
    save_tensor_file(ranges_file(revision), _KIND, _VERSION, header, tensors)


def load_ranges(revision: str) -> Ranges:
    _, tensors = load_tensor_file(ranges_file(revision), _KIND, _VERSION)
    return {name: Range(*rows.float()) for name, rows in tensors.items()}


def quantise(linear: Linear, inputs: Range) -> tuple[Tensor, Tensor, Tensor]:
    """The int8 weights, the scale of each row and the bias, for inputs as levels from 0 to 255."""
    weight = linear.weight * inputs.step
    scale = weight.abs().amax(1).clamp_(min=1e-20) / LARGEST_WEIGHT
    rounded = weight.div_(scale[:, None]).round_()
    # The bias makes the mean input come out right, whatever rounding did to the weights.
    mean_level = inputs.mean / inputs.step + inputs.zero
    return rounded.to(torch.int8), scale, linear(inputs.mean) - scale * (rounded @ mean_level)
