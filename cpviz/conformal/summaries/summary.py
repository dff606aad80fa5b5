"""What is kept of a frame once its prediction is dropped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Summary:
    """Counts over the grid of thresholds, for one frame or many. It does not depend on α.

    A column named "table.column" has a row per item of its table, and "table.rows" gives the
    number of those items in each frame. The module that fills a table also reads it.
    """

    frames: int
    classes: int
    columns: Mapping[str, Tensor]

    def __getitem__(self, column: str) -> Tensor:
        return self.columns[column]

    @property
    def device(self) -> torch.device:
        return next(iter(self.columns.values())).device

    def frame_of(self, table: str) -> Tensor:
        """The frame of each row of a table."""
        return torch.repeat_interleave(self[f"{table}.rows"].long())

    def to(self, device: torch.device | str) -> "Summary":
        moved = {name: column.to(device) for name, column in self.columns.items()}
        return Summary(self.frames, self.classes, moved)

    def split(self) -> list["Summary"]:
        """A summary for each frame."""

        def parts(name: str) -> Sequence[Tensor]:
            table, _, column = name.partition(".")
            per_frame = table == "frame" or column == "rows"
            return self[name].split(1 if per_frame else self[f"{table}.rows"].tolist())

        rows = zip(*map(parts, self.columns), strict=True)
        return [Summary(1, self.classes, dict(zip(self.columns, row, strict=True))) for row in rows]

    @staticmethod
    def join(summaries: Sequence["Summary"]) -> "Summary":
        first = summaries[0]
        columns = {name: torch.cat([each[name] for each in summaries]) for name in first.columns}
        return Summary(sum(each.frames for each in summaries), first.classes, columns)


def histogram(shape: tuple[int, ...], index: Sequence[Tensor], weight: Tensor | None) -> Tensor:
    """Add `weight`, or one, at each index of a float32 array of zeros."""
    flat = index[0].long()
    for size, position in zip(shape[1:], index[1:], strict=True):
        flat = position.add(flat, alpha=size)
    added = torch.ones_like(flat) if weight is None else weight
    counts = torch.zeros(shape, device=flat.device)
    counts.view(-1).index_add_(0, flat, added.float())
    return counts


def beyond(counts: Tensor) -> Tensor:
    """At each level of the last axis, the count that lies at looser levels."""
    running = counts.cumsum(-1)
    return running[..., -1:] - running


def at_levels(table: Tensor, levels: Tensor) -> Tensor:
    """Look up a (..., levels) table at (n, ...) levels."""
    return table.gather(-1, levels.movedim(0, -1)).movedim(-1, 0)
