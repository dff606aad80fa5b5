"""Measuring every split's test frames at several α, in one pass over their summaries."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cpviz.conformal.metrics import Ratio, Totals
from cpviz.conformal.rules.rule import Losses, Rule
from cpviz.conformal.shift.methods import Signals
from cpviz.conformal.shift.online import OnlineThreshold
from cpviz.conformal.summaries.summary import Summary
from cpviz.conformal.thresholds import Thresholds
from cpviz.core.choices import Shift

_LEVELS_AT_ONCE = 1 << 23
Amend = Callable[[dict[str, Ratio], slice], dict[str, Ratio]]
"""Changes the metrics of these rows of the frames before they are added up."""


@dataclass(frozen=True)
class Measurement:
    rule: Rule
    totals: Totals
    apart: Mapping[str, Totals]
    """Of the coverage and its cost, in each part of the frames."""
    class_shares: Tensor
    """(alphas, classes) coverage, summed over the test frames of all splits."""
    class_frames: Tensor
    """(classes,) how many terms those sums have."""
    splits: int
    by_frame: Tensor
    """(alphas, frames) coverage in the first split; NaN for frames that it does not judge."""
    levels: Tensor
    """(alphas, frames, constraints) of the first split's test frames."""

    def by_class(self, alpha_index: int) -> dict[str, tuple[float, int]]:
        shares, counts = self.class_shares[alpha_index].tolist(), self.class_frames.tolist()
        return {
            name: (share / count, max(1, round(count / self.splits)))
            for name, share, count in zip(self.rule.classes, shares, counts, strict=True)
            if count
        }

    def thresholds(self, alpha_index: int) -> dict[str, float]:
        return self.rule.named_thresholds(self.levels[alpha_index].median(0).values)


def measure(
    thresholds: Thresholds,
    alphas: Sequence[float],
    summaries: Iterable[Summary],
    signals: Signals,
    tests: Tensor,
    blocks: Tensor,
    parts: Mapping[str, Tensor],
    amend: Amend | None = None,
) -> Measurement:
    """`tests` is (splits, frames), and frames that share a number in `blocks` count as one."""
    rule, totals, start = thresholds.rule, Totals(len(tests), int(blocks.max()) + 1), 0
    apart = {name: Totals(len(tests), int(blocks.max()) + 1) for name in parts}
    class_shares = torch.zeros(len(alphas), len(rule.classes), device=tests.device)
    class_frames, by_frame, first_levels = class_shares[0].clone(), [], []
    online = [
        OnlineThreshold(thresholds.of_splits(slice(number, number + 1)), alphas)
        for number in range(len(tests) * (thresholds.shift is Shift.ONLINE))
    ]
    for summary in summaries:
        rows, meter = slice(start, start := start + summary.frames), rule.meter(summary)
        step = max(1, _LEVELS_AT_ONCE // (len(alphas) * summary.frames * len(rule.constraints)))
        for first in range(0, len(tests), step):
            splits = slice(first, first + step)
            tested = tests[splits, rows]
            levels = thresholds.of_splits(splits).levels(alphas, signals[rows])
            losses = rule.losses(summary) if online else None
            for follower, own, mask in zip(online[splits], levels, tested, strict=False):
                if losses is not None and mask.any():
                    tested_losses = Losses(*(part[mask] for part in losses))
                    own[:, mask] = follower.follow(tested_losses, signals[rows][mask])
            distinct, row = _distinct(levels)
            metrics, regions, covered = meter(distinct)
            metrics = amend(metrics, rows) if amend else metrics
            totals.add(metrics, row, tested, blocks[rows], splits)
            for name, inside in parts.items():
                main = {each: metrics[each] for each in ("coverage", rule.cost)}
                apart[name].add(main, row, tested & inside[rows], blocks[rows], splits)
            counted = tested[:, regions.frame].float()
            class_shares.index_add_(1, regions.of_class, (covered[row] * counted[:, None]).sum(0))
            class_frames.index_add_(0, regions.of_class, counted.sum(0))
            if not first:
                by_frame.append(metrics["coverage"].values()[row[0]].where(tested[0], torch.nan))
                first_levels.append(levels[0][:, tested[0]].short())
    kept = (torch.cat(each, 1).cpu() for each in (by_frame, first_levels))
    return Measurement(
        rule, totals, apart, class_shares.cpu(), class_frames.cpu(), len(tests), *kept
    )


def _distinct(levels: Tensor) -> tuple[Tensor, Tensor]:
    """Splits and α often share their thresholds, which are then measured once."""
    flat = levels.flatten(0, 1)
    random = torch.Generator().manual_seed(0)
    mixer = torch.randint(1 << 62, flat.shape[1:], generator=random).to(flat.device)
    hashes, row = (flat * mixer).sum((1, 2)).unique(return_inverse=True)
    example = row.new_zeros(len(hashes)).scatter_(0, row, torch.arange(len(row), device=row.device))
    return flat[example], row.view(levels.shape[:2])
