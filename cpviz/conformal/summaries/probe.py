"""Figures that are read off a summary's lattice of probe pixels."""

import functools
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from cpviz.conformal.grid import LEVELS
from cpviz.conformal.metrics import Ratio
from cpviz.conformal.summaries.scores import Score
from cpviz.conformal.summaries.summary import Summary, at_levels, histogram
from cpviz.core.classes import VOID

_VALUES_AT_ONCE = 1 << 19
_VALUES_AT_ONCE_ON_A_GPU = 1 << 24


def probe_weights(summary: Summary) -> Tensor:
    """Per probe pixel, its share of its whole frame. Abstention is always a share of that."""
    return 1 / summary["probe.rows"].index_select(0, summary.frame_of("probe"))


def labelled_weights(summary: Summary) -> Tensor:
    """Per probe pixel, its share of its frame's labelled pixels, or of all if none is labelled."""
    counted, count, _ = _counted_pixels(summary, frame := summary.frame_of("probe"))
    return counted / count.index_select(0, frame)


def _counted_pixels(summary: Summary, frame: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Whether each counts; and for each frame how many do, and 1 if it has labels."""
    labelled = summary["probe.truth"] != VOID
    count = histogram((summary.frames,), (frame,), labelled)
    counted = labelled | (count == 0).index_select(0, frame)
    return counted, count.where(count > 0, summary["probe.rows"]), count.clamp(max=1)


class SetProbe:
    """The size of sets and the share of single-class ones, on the lattice of probe pixels.

    Each pixel is a bit, so that thousands of splits and α cost a few words a frame.
    """

    def __init__(self, summary: Summary, score: Score, column_of_class: Tensor, width: int) -> None:
        entry, truth = summary[f"probe.{score}"], summary["probe.truth"].long()
        rows = summary["probe.rows"]
        self._frame = summary.frame_of("probe")
        counted, self._counted, self._has_labels = _counted_pixels(summary, self._frame)
        self._starts = [0, *rows.cumsum(0).tolist()]

        place = torch.arange(len(truth), device=truth.device) - (
            rows.cumsum(0) - rows
        ).index_select(0, self._frame)
        self._word, self._bit = place >> 6, 1 << (place & 63)
        self._words = max(1, -(-int(rows.max()) // 64))
        wrong = (truth != VOID) & (entry.gather(1, truth.clamp(min=0)[:, None])[:, 0] > 0)
        self._rows, self._judged, self._wrong = rows, self._as_bits(counted), self._as_bits(wrong)

        members = [(column_of_class == column).nonzero()[:, 0] for column in range(width)]
        sizes, runners_up = [], []
        for some, own in self._blocks(int(rows.max()) * summary.classes):
            by_class = entry[own].T.contiguous()
            # Pixels that do not count go to a spare frame at the end.
            count = some.stop - some.start
            frame = (self._frame[own] - some.start).where(counted[own], count)
            bins = by_class + (frame * (width * LEVELS)).int()
            bins += (column_of_class * LEVELS).int()[:, None]
            found = torch.bincount(bins.flatten(), minlength=(count + 1) * width * LEVELS)
            sizes.append(found.view(-1, width, LEVELS)[:-1].cumsum(-1).float())
            # The top class, at level 0, goes round to NEVER.
            rivals = (by_class - 1).bitwise_and_(LEVELS - 1).add_(1)
            runners_up.append(torch.stack([rivals[each].amin(0) for each in members]))
        self._sizes = torch.cat(sizes) / self._counted[:, None, None]
        self._runner_up = torch.cat(runners_up, 1)

    def measure(self, levels: Tensor) -> tuple[Ratio, Ratio, Ratio, Ratio]:
        """At (n, frames, columns) levels: the set size, the shares kept of all pixels and of the
        labelled ones, and the silent errors."""
        several, several_and_judged, several_and_wrong = [], [], []
        for some, own in self._blocks(max(len(levels), LEVELS // 8) * self._words):
            bits = self._with_several_classes(levels[:, some], some.start, own)
            several.append(_count_bits(bits))
            several_and_judged.append(_count_bits(bits.bitwise_and_(self._judged[some, None])))
            several_and_wrong.append(_count_bits(bits.bitwise_and_(self._wrong[some, None])))
        kept = (self._rows - torch.cat(several).T) / self._rows
        kept_labelled = (self._counted - torch.cat(several_and_judged).T) / self._counted
        silent = (_count_bits(self._wrong) - torch.cat(several_and_wrong).T) / self._counted
        return (
            Ratio.of_frames(at_levels(self._sizes, levels).sum(-1)),
            Ratio.of_frames(kept),
            Ratio.of_frames(kept_labelled),
            Ratio(silent, self._has_labels.expand_as(kept)),
        )

    def _as_bits(self, flags: Tensor) -> Tensor:
        """(frames, words)"""
        words = self._bit.new_zeros(len(self._counted) * self._words)
        words.index_add_(0, self._frame * self._words + self._word, self._bit * flags)
        return words.view(-1, self._words)

    def _blocks(self, values_a_frame: int) -> Iterator[tuple[slice, slice]]:
        """A few frames at a time, with their probe pixels."""
        most = _VALUES_AT_ONCE if self._frame.is_cpu else _VALUES_AT_ONCE_ON_A_GPU
        frames, step = len(self._counted), max(1, most // max(1, values_a_frame))
        for start in range(0, frames, step):
            stop = min(start + step, frames)
            yield slice(start, stop), slice(self._starts[start], self._starts[stop])

    def _with_several_classes(self, levels: Tensor, first_frame: int, pixels: slice) -> Tensor:
        """(frames, n, words) the pixels whose runner-up is in the set."""
        frame, frames = self._frame[pixels] - first_frame, levels.shape[1]
        every_frame = torch.arange(frames, device=levels.device)[:, None]

        def of_column(runner_up: Tensor, level: Tensor) -> Tensor:
            lowest, highest = map(int, level.aminmax())
            steps = highest - lowest + 2
            step = runner_up.clamp(lowest, highest + 1) - lowest
            table = self._bit.new_zeros(frames, steps, self._words)
            at = (frame * steps + step) * self._words + self._word[pixels]
            table.view(-1).index_add_(0, at, self._bit[pixels])
            # No two pixels share a bit, so adding them joins them.
            rows = (level - lowest + every_frame * steps).flatten()
            return table.cumsum(1).flatten(0, 1).index_select(0, rows)

        columns = map(of_column, self._runner_up[:, pixels], levels.permute(2, 1, 0))
        return functools.reduce(Tensor.bitwise_or_, columns).view(frames, -1, self._words)


def _count_bits(words: Tensor) -> Tensor:
    """Along the last axis of int64."""
    if words.is_cpu:
        counts = torch.from_numpy(np.bitwise_count(words.numpy().view(np.uint64)))
    else:
        in_byte = torch.tensor([byte.bit_count() for byte in range(256)], dtype=torch.uint8)
        counts = in_byte.to(words.device)[words.view(torch.uint8).int()]
    return counts.sum(-1, dtype=torch.int16)
