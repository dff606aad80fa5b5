"""Figures averaged over splits, with intervals that treat frames as the unit."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cpviz.conformal.rules.rule import Ratio

_Z_95 = 1.959964
_NOT_SHARES = ("set_size", "boxes_per_frame")


@dataclass(frozen=True)
class Figure:
    value: float
    """The mean over splits."""
    interval: tuple[float, float] | None
    """95%, for the luck of the test frames. None with fewer than two."""
    by_split: tuple[float, ...]


class FigureTotals:
    """Collects each split's per-frame figures."""

    def __init__(self, block: Tensor) -> None:
        """Frames that share a `block` are not independent, and count as one."""
        self._block = block
        self._by_block: dict[str, Tensor] = {}
        self._by_split: dict[str, list[Tensor]] = {}

    def add(self, frames: Tensor, figures: dict[str, Ratio]) -> None:
        for name, ratio in figures.items():
            parts = torch.stack(ratio)
            if name not in self._by_block:
                self._by_block[name] = parts.new_zeros(*parts.shape[:2], int(self._block.max()) + 1)
            self._by_block[name].index_add_(2, self._block[frames], parts)
            self._by_split.setdefault(name, []).append(parts[0].sum(1) / parts[1].sum(1))

    def figures(self, alpha_index: int) -> dict[str, Figure]:
        """Every figure that is defined for at least one split."""
        found = {}
        for name, values in self._by_split.items():
            by_split = torch.stack(values)[:, alpha_index].cpu()
            if (by_split := by_split[by_split.isfinite()]).numel():
                value = float(by_split.mean())
                interval = _interval(name, value, *self._by_block[name][:, alpha_index].cpu())
                found[name] = Figure(value, interval, tuple(by_split.tolist()))
        return found


def _interval(name: str, value: float, top: Tensor, bottom: Tensor) -> tuple[float, float] | None:
    blocks = int((bottom > 0).sum())
    if blocks < 2:
        return None
    if name.startswith(("coverage", "precision")) and value in (0, 1):
        # Frames that all agree show no spread, so fall back on the exact bound for such a run.
        unseen = 1 - 0.025 ** (1 / blocks)
        return (1 - unseen, 1.0) if value else (0.0, unseen)
    residuals = top - bottom * top.sum() / bottom.sum()
    error = float(residuals.norm() / bottom.sum()) * (blocks / (blocks - 1)) ** 0.5
    half_width = _student_95(blocks - 1) * error
    highest = float("inf") if name in _NOT_SHARES else 1.0
    return max(0.0, value - half_width), min(highest, value + half_width)


def _student_95(freedom: int) -> float:
    """Student's 97.5% quantile: exact for one and two degrees, then Fisher's expansion."""
    if freedom <= 2:
        return (12.706, 4.303)[freedom - 1]
    return _Z_95 + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3
