"""Measuring many records a batch at a time, so that memory never holds a second copy of them."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from cpviz.conformal.rules.rule import Losses, Meter, Ratio, Rule
from cpviz.conformal.shift.methods import Signals
from cpviz.core.choices import Shift
from cpviz.scoring.records import Record

BATCH = 256


class Batches:
    """The records of single pictures. Every result has a row for each, on the device."""

    def __init__(self, records: Sequence[Record], device: torch.device) -> None:
        self._records, self._device = records, device

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[Record]:
        for start in range(0, len(self), BATCH):
            yield Record.join(self._records[start : start + BATCH]).to(self._device)

    @cached_property
    def embedding(self) -> Tensor:
        return torch.cat([each.embedding for each in self._records]).to(self._device)

    def losses(self, rule: Rule) -> Losses:
        parts = (rule.losses(batch.summary) for batch in self)
        return Losses(*map(torch.cat, zip(*parts, strict=True)))

    def signals(self, rule: Rule, shift: Shift, vae: str) -> Signals:
        return Signals.join([batch.signals(rule, shift, vae) for batch in self])

    def class_coverage(self, rule: Rule, levels: Tensor) -> Ratio:
        batches = zip(self, levels.split(BATCH), strict=True)
        parts = (rule.class_coverage(batch.summary, own) for batch, own in batches)
        return Ratio(*map(torch.cat, zip(*parts, strict=True)))

    def meter(self, rule: Rule) -> Meter:
        """It must be given frames in rising order."""
        meters = [rule.meter(batch.summary) for batch in self]

        def measure(frames: Tensor, levels: Tensor) -> dict[str, Ratio]:
            sizes = torch.bincount(frames // BATCH, minlength=len(meters)).tolist()
            asked = zip(meters, (frames % BATCH).split(sizes), levels.split(sizes, 1), strict=True)
            parts = [meter(rows, own) for meter, rows, own in asked if len(rows)]
            return {
                name: Ratio(
                    *(torch.cat([part[name][side] for part in parts], 1) for side in (0, 1))
                )
                for name in parts[0]
            }

        return measure
