"""The box convention of the DETR family."""

import torch
from torch import Tensor


def corners(centre_and_size: Tensor) -> Tensor:
    """(..., 4) xyxy."""
    centre, size = centre_and_size.chunk(2, -1)
    return torch.cat((centre - size / 2, centre + size / 2), -1)
