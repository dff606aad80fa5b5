"""Figures that are read off a summary's lattice of probe pixels."""

import functools

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from cpviz.conformal.grid import LEVELS, NEVER
from cpviz.conformal.metrics import Ratio
from cpviz.conformal.summaries.scores import Score
from cpviz.conformal.summaries.summary import Summary, at_levels, histogram
from cpviz.core.classes import VOID

_VALUES_AT_ONCE = 1 << 20


def probe_weights(summary: Summary) -> Tensor:
    """Per probe pixel, its share of its frame's labelled pixels, or of all if none is labelled."""
    frame, labelled = summary.frame_of("probe"), summary["probe.truth"] != VOID
    has_labels = histogram((summary.frames,), (frame,), labelled) > 0
    counted = labelled | ~has_labels[frame]
    return counted / histogram((summary.frames,), (frame,), counted)[frame]


class SetProbe:
    """The size of sets and the share of single-class ones, on the lattice of probe pixels."""

    def __init__(self, summary: Summary, score: Score, column_of_class: Tensor, width: int) -> None:
        entry, truth = summary[f"probe.{score}"], summary["probe.truth"].long()
        frame, weight = summary.frame_of("probe"), probe_weights(summary)
        wrong = (truth != VOID) & (entry.gather(1, truth.clamp(min=0)[:, None])[:, 0] > 0)
        self.has_labels = histogram((summary.frames,), (frame,), truth != VOID).clamp_(max=1)
        self.sizes = torch.zeros(summary.frames, width, LEVELS, device=summary.device)
        runners_up = []
        for column in range(width):
            members = entry[:, column_of_class == column]
            runners_up.append(members.masked_fill(members == 0, NEVER).amin(1))
            # A block at a time, so that wide indices never exist for the whole pool.
            step = max(1, (1 << 21) // members.shape[1])
            for rows in (slice(start, start + step) for start in range(0, len(entry), step)):
                index = ((frame[rows, None] * width + column) * LEVELS + members[rows]).flatten()
                added = weight[rows, None].expand_as(members[rows]).flatten()
                self.sizes.view(-1).index_add_(0, index, added)
        self.sizes = self.sizes.cumsum(-1)
        counted = weight > 0
        self.counted = histogram((summary.frames,), (frame,), counted)
        rows_by_frame = summary["probe.rows"].tolist()
        # A pixel that does not count, padding included, has a runner-up at level 0: never single.
        runner_up, self.wrong = (
            pad_sequence(list(values.split(rows_by_frame)), batch_first=True)
            for values in (torch.stack(runners_up, 1) * counted[:, None], wrong.short())
        )
        self.runner_up = runner_up.permute(2, 0, 1).contiguous()

    def measure(self, levels: Tensor) -> tuple[Ratio, Ratio, Ratio]:
        """The set size, the share kept and the silent errors, at (n, frames, columns) levels."""
        step = max(1, _VALUES_AT_ONCE // max(1, self.wrong.numel()))
        counts = [self._single(some) for some in levels.short().split(step)]
        kept, silent = (torch.cat(each) / self.counted for each in zip(*counts, strict=True))
        return (
            Ratio.of_frames(at_levels(self.sizes, levels).sum(-1)),
            Ratio.of_frames(kept),
            Ratio(silent, self.has_labels.expand_as(kept)),
        )

    def _single(self, levels: Tensor) -> tuple[Tensor, Tensor]:
        # In int16, which torch vectorises better than booleans. Many splits spend their time here.
        columns = zip(self.runner_up, levels.unbind(-1), strict=True)
        slacks = (column - level[..., None] for column, level in columns)
        single = functools.reduce(lambda a, b: a.clamp_(max=b), slacks).clamp_(0, 1)
        kept = single.sum(-1, dtype=torch.int16)
        return kept, single.mul_(self.wrong).sum(-1, dtype=torch.int16)
