"""Multi-scale deformable attention as weighted look-ups in one table.

The stock code samples each level into a tensor of queries × heads × points × channels, and then
reduces it. `embedding_bag` sums while it reads, and never builds that tensor.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, linear

# A sample lies from one cell before a map to one after it, and also reads the next cell.
_BEFORE, _AFTER = 1, 2


class Atlas:
    """Feature maps of several sizes laid one below another, each in a frame of zeros."""

    def __init__(self, shapes_hw: Sequence[tuple[int, int]], device: torch.device) -> None:
        self._shapes = shapes_hw
        self._columns = _BEFORE + max(width for _, width in shapes_hw) + _AFTER
        *self._tops, self._rows = accumulate(
            (height + _AFTER for height, _ in shapes_hw), initial=_BEFORE
        )
        self.sizes_wh = torch.tensor([(w, h) for h, w in shapes_hw], device=device).float()
        origins = [
            [(top + down) * self._columns + _BEFORE + across for top in self._tops]
            for down, across in ((0, 0), (0, 1), (1, 0), (1, 1))
        ]
        self._corner_origins = torch.tensor(origins, dtype=torch.int32, device=device)

    def lay_out(self, values: Tensor) -> Tensor:
        """(batch, cells of all maps, heads, width) to (batch, heads, rows, columns, width)."""
        batch, _, heads, channels = values.shape
        table = values.new_zeros(batch, heads, self._rows, self._columns, channels)
        maps = values.transpose(1, 2).split([height * width for height, width in self._shapes], 2)
        for cells, top, (height, width) in zip(maps, self._tops, self._shapes, strict=True):
            place = table[:, :, top : top + height, _BEFORE : _BEFORE + width]
            place.copy_(cells.unflatten(2, (height, width)))
        return table

    def gather(self, table: Tensor, x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        """(batch, queries, heads × width) weighted sums of bilinear samples; zero outside the maps.

        `x`, `y` and `weights` are (batch, queries, heads × maps × points), with cells' centres at
        whole numbers. The first two are overwritten.
        """
        batch, heads, *_, channels = table.shape
        queries, per_head = weights.shape[1], weights.shape[2] // heads
        widths, heights = self.for_samples(self.sizes_wh.T, heads, per_head)
        left = torch.minimum(x.clamp_(min=-1), widths, out=x).floor()
        top = torch.minimum(y.clamp_(min=-1), heights, out=y).floor()
        rightward, downward = x.sub_(left), y.sub_(top)
        lower = weights * downward
        upper = weights - lower
        upper_right, lower_right = upper * rightward, lower * rightward
        corners = upper.sub_(upper_right), upper_right, lower.sub_(lower_right), lower_right

        # One head's queries follow one another, since neighbours read the same cells.
        def by_head(samples: Tensor) -> Tensor:
            return samples.unflatten(2, (heads, per_head)).transpose(1, 2)

        shares = table.new_empty(batch, heads, queries, len(corners), per_head)
        for index, share in enumerate(corners):
            shares[:, :, :, index] = by_head(share)
        planes = torch.arange(batch * heads, dtype=torch.int32, device=x.device)
        starts = planes.view(batch, heads, 1, 1, 1) * (self._rows * self._columns)
        starts = starts + self.for_samples(self._corner_origins, 1, per_head)
        cells = by_head(left.add_(top, alpha=self._columns).int())[:, :, :, None]
        rows = torch.add(cells, starts, out=torch.empty_like(shares, dtype=torch.int32))
        sums = embedding_bag(
            rows.view(batch * heads * queries, -1),
            table.view(-1, channels),
            per_sample_weights=shares.view(batch * heads * queries, -1),
            mode="sum",
        )
        return sums.view(batch, heads, queries, channels).transpose(1, 2).flatten(2)

    def for_samples(self, per_map: Tensor, heads: int, per_head: int) -> Tensor:
        """(..., maps) spread to (..., heads × maps × points)."""
        return per_map.repeat_interleave(per_head // len(self._shapes), -1).tile(heads)


class DeformableAttention:
    def __init__(self, stock: Any, dtype: torch.dtype) -> None:
        stock.to(dtype)
        self._heads, self._points = stock.n_heads, stock.n_points
        self._values, self._output = stock.value_proj, stock.output_proj
        # All x offsets, all y offsets, then all weights: each comes out as one run of memory.
        offsets, weights = stock.sampling_offsets, stock.attention_weights
        self._plan = (
            torch.cat((offsets.weight[0::2], offsets.weight[1::2], weights.weight)),
            torch.cat((offsets.bias[0::2], offsets.bias[1::2], weights.bias)),
        )

    def table(self, features: Tensor, atlas: Atlas) -> Tensor:
        return atlas.lay_out(self._values(features).unflatten(2, (self._heads, -1)))

    def __call__(self, queries: Tensor, anchors: Tensor, table: Tensor, atlas: Atlas) -> Tensor:
        """`anchors` is (batch, queries, 2 or 4): a point, or a box's centre and size, as shares."""
        across, down, weights = linear(queries, *self._plan).chunk(3, -1)
        weights = weights.float().unflatten(2, (self._heads, -1)).softmax(-1)
        sizes = atlas.for_samples(atlas.sizes_wh.T, self._heads, weights.shape[3])
        places = []
        for axis, offsets in enumerate((across, down)):
            centres = anchors[..., axis, None]
            if anchors.shape[2] == 4:
                reach = anchors[..., axis + 2, None] / (2 * self._points)
                place = torch.addcmul(centres, offsets, reach).mul_(sizes[axis])
            else:
                place = offsets.float().addcmul(centres, sizes[axis])
            places.append(place.sub_(0.5))
        x, y = places
        return self._output(atlas.gather(table, x, y, weights.flatten(2)))
