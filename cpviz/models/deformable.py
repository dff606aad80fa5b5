"""Multi-scale deformable attention as weighted look-ups in one table.

The stock code samples each level into a tensor of queries × heads × points × channels, and then
reduces it. `embedding_bag` sums while it reads, and never builds that tensor.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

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
        origins = [top * self._columns + _BEFORE for top in self._tops]
        self._origins = torch.tensor(origins, device=device)

    def lay_out(self, values: Tensor) -> Tensor:
        """(batch, cells of all maps, width) to a (batch, rows, columns, width) table."""
        table = values.new_zeros(len(values), self._rows, self._columns, values.shape[2])
        maps = values.split([height * width for height, width in self._shapes], 1)
        for cells, top, (height, width) in zip(maps, self._tops, self._shapes, strict=True):
            table[:, top : top + height, _BEFORE : _BEFORE + width] = cells.unflatten(
                1, (height, width)
            )
        return table

    def gather(self, table: Tensor, x: Tensor, y: Tensor, weights: Tensor, heads: int) -> Tensor:
        """(batch, queries, width) weighted sums of bilinear samples; zero outside the maps.

        `x`, `y` and `weights` are (batch, queries, heads × maps × points), with cells' centres at
        whole numbers. The first two are overwritten.
        """
        batch, queries, samples = weights.shape
        per_head = samples // heads
        widths, heights = self.for_samples(self.sizes_wh.T, heads, per_head)
        left = torch.minimum(x.clamp_(min=-1), widths, out=x).floor()
        top = torch.minimum(y.clamp_(min=-1), heights, out=y).floor()
        rightward, downward = x.sub_(left), y.sub_(top)
        lower = weights * downward
        upper = weights - lower
        upper_right, lower_right = upper * rightward, lower.mul(rightward)
        corners = {
            0: upper.sub_(upper_right),
            1: upper_right,
            self._columns: lower.sub_(lower_right),
            self._columns + 1: lower_right,
        }
        first_cells = torch.arange(batch, device=x.device) * (self._rows * self._columns)
        cells = first_cells[:, None, None] + self.for_samples(self._origins, heads, per_head)
        starts = cells * heads + torch.arange(samples, device=x.device) // per_head
        rows = left.add_(top, alpha=self._columns).mul_(heads).int().add_(starts.int())
        rows, entries = rows.view(-1, per_head), table.view(-1, table.shape[3] // heads)
        first, *others = (
            embedding_bag(
                rows,
                entries[step * heads :],
                per_sample_weights=share.to(table.dtype).view_as(rows),
                mode="sum",
            )
            for step, share in corners.items()
        )
        for other in others:
            first += other
        return first.view(batch, queries, -1)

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
        return atlas.lay_out(self._values(features))

    def __call__(self, queries: Tensor, anchors: Tensor, table: Tensor, atlas: Atlas) -> Tensor:
        """`anchors` is (batch, queries, 2 or 4): a point, or a box's centre and size, as shares."""
        across, down, weights = torch.nn.functional.linear(queries, *self._plan).chunk(3, -1)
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
        return self._output(atlas.gather(table, x, y, weights.flatten(2), self._heads))
