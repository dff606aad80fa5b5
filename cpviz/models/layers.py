"""Transformer arithmetic, arranged for the device that it runs on.

A GPU wants few, large operations. A CPU is faster on pieces that stay in its cache.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

_CACHED_SCORES = 1 << 19


def attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    """Multi-head attention on (batch, tokens, width) tensors whose queries are already scaled."""
    split = [part.unflatten(2, (heads, -1)).transpose(1, 2) for part in (queries, keys, values)]
    if queries.device.type != "cpu" or queries.dtype == torch.float32:
        attended = scaled_dot_product_attention(*split, scale=1.0)
        return attended.transpose(1, 2).flatten(2)
    # On a CPU the fused kernel gains nothing from half precision, while plain products do.
    step = max(1, _CACHED_SCORES // (queries.shape[1] * keys.shape[1]))
    pieces = zip(*(part.flatten(0, 1).contiguous().split(step) for part in split), strict=True)
    attended = torch.cat([(query @ key.mT).softmax(-1) @ value for query, key, value in pieces])
    return attended.unflatten(0, (-1, heads)).transpose(1, 2).flatten(2)


def in_pieces(work: Callable[..., Tensor], *tensors: Tensor, size: int, dim: int) -> Tensor:
    """`work(*tensors)`, for work that treats the entries along `dim` one by one."""
    if tensors[0].device.type != "cpu" or tensors[0].shape[dim] <= size:
        return work(*tensors)
    pieces = zip(*(tensor.split(size, dim) for tensor in tensors), strict=True)
    return torch.cat([work(*piece) for piece in pieces], dim)
