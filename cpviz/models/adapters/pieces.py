"""A GPU wants few, large operations. A CPU is faster on pieces that stay in its cache."""

from collections.abc import Callable

import torch
from torch import Tensor


def in_pieces(work: Callable[..., Tensor], *tensors: Tensor, size: int, dim: int) -> Tensor:
    """`work(*tensors)`, for work that treats the entries along `dim` one by one."""
    if tensors[0].device.type != "cpu" or tensors[0].shape[dim] <= size:
        return work(*tensors)
    pieces = zip(*(tensor.split(size, dim) for tensor in tensors), strict=True)
    return torch.cat([work(*piece) for piece in pieces], dim)
