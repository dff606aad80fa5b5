"""Transformer arithmetic, arranged for the device that it runs on.

A GPU wants few, large operations. A CPU is faster on pieces that stay in its cache.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import linear, relu_, scaled_dot_product_attention, silu

_CACHED_SCORES = 1 << 19
_TYPICAL_ROWS = 512
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda features: features,
    "relu": relu_,
    "swish": partial(silu, inplace=True),
}


class Dense:
    """A linear layer in `dtype`, followed by "relu", "swish" or "none"."""

    def __init__(
        self, weight: Tensor, bias: Tensor, dtype: torch.dtype, activation: str = "none"
    ) -> None:
        self._weight, self._bias, self._activation = weight.to(dtype), bias.to(dtype), activation
        # oneDNN would otherwise rearrange the weights on every call, for a sixth of the time.
        if weight.is_cpu and dtype == torch.bfloat16 and _has_onednn_bfloat16():
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, _TYPICAL_ROWS)

    def __call__(self, features: Tensor) -> Tensor:
        inputs = features.to(self._bias.dtype), self._weight, self._bias
        if self._weight.is_mkldnn:
            return torch.ops.mkldnn._linear_pointwise(*inputs, self._activation, [], "")
        return _ACTIVATIONS[self._activation](linear(*inputs))


def _has_onednn_bfloat16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    """Multi-head attention on (batch, tokens, width) tensors whose queries are already scaled."""
    split = [part.unflatten(2, (heads, -1)).transpose(1, 2) for part in (queries, keys, values)]
    if queries.device.type != "cpu" or queries.dtype == torch.float32:
        attended = scaled_dot_product_attention(split[0], split[1], split[2], scale=1.0)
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
