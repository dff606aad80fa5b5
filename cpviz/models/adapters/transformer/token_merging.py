"""Letting one token stand for several patches that look alike, such as those of sky or road."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, pad

_GOLDEN_RATIO = 0.6180339887


@dataclass(frozen=True)
class Groups:
    """A picture's tokens in groups. The class token comes first, alone."""

    means: Tensor
    """(batch, groups, width)"""
    sizes: Tensor
    """(batch, groups)"""
    of_token: Tensor
    """(batch, tokens)"""

    @staticmethod
    def single(tokens: Tensor) -> "Groups":
        own = torch.arange(tokens.shape[1], device=tokens.device).expand(tokens.shape[:2])
        return Groups(tokens, tokens.new_ones(own.shape), own)

    @property
    def log_sizes(self) -> Tensor:
        """Added to attention's scores, so that a group weighs as much as its members."""
        return self.sizes.log()[:, None, None]

    def merged(self, count: int, dtype: torch.dtype) -> "Groups":
        joins = pad(_nearest_leader(self.means[:, 1:], count - 1, dtype) + 1, (1, 0))
        rows = _flat(joins, count)

        def total(values: Tensor) -> Tensor:
            sums = values.new_zeros(len(values) * count, *values.shape[2:])
            return sums.index_add_(0, rows, values.flatten(0, 1)).unflatten(0, (-1, count))

        sizes = total(self.sizes)
        means = total(self.means * self.sizes[..., None]).div_(sizes[..., None])
        return Groups(means, sizes, joins.gather(1, self.of_token))

    def spread(self, values: Tensor) -> Tensor:
        """(batch, groups, width) to (batch, tokens, width)."""
        return _take(values, self.of_token)


def _nearest_leader(tokens: Tensor, count: int, dtype: torch.dtype) -> Tensor:
    """(batch, tokens) which of `count` leading tokens each is most like.

    The tokens line up in an order that scatters them over the picture, and those lead that are
    least like any ahead of them. So a rare token always leads, and of many alike just one does.
    """
    places = torch.arange(tokens.shape[1], device=tokens.device).expand(tokens.shape[:2])
    order = (places[:1] * _GOLDEN_RATIO).frac().argsort(stable=True).expand_as(places)
    looks = _take(layer_norm(tokens, tokens.shape[2:]).to(dtype), order)
    rarest_first = (looks @ looks.mT).tril_(-1).amax(2).argsort(stable=True)
    leaders, others = _take(looks, rarest_first).tensor_split([count], 1)
    chosen = torch.cat([places[:, :count], (others @ leaders.mT).max(2).indices], 1)
    return torch.empty_like(chosen).scatter_(1, order.gather(1, rarest_first), chosen)


def _take(values: Tensor, index: Tensor) -> Tensor:
    """As `take_along_dim`, which is several times slower."""
    rows = values.flatten(0, 1).index_select(0, _flat(index, values.shape[1]))
    return rows.unflatten(0, index.shape)


def _flat(index: Tensor, length: int) -> Tensor:
    return (index + length * torch.arange(len(index), device=index.device)[:, None]).flatten()
