"""Dropout that draws from a given generator, so that no module has to change its state."""

from collections.abc import Sequence

import torch
from torch import Tensor


class PictureStreams(torch.Generator):
    """A generator with one stream for each picture of a batch.

    A picture's noise then depends on its own seed, and not on what it is batched with.
    """

    streams: list[torch.Generator]

    @classmethod
    def seeded(cls, seeds: Sequence[int], device: torch.device) -> "PictureStreams":
        generator = cls(device)
        generator.streams = [torch.Generator(device).manual_seed(seed) for seed in seeds]
        return generator


def drop(features: Tensor, rate: float, generator: torch.Generator | None) -> Tensor:
    """Zero a share `rate` of `features`, whose first axis is the batch, and rescale the rest.

    Without a generator the features pass unchanged.
    """
    if generator is None:
        return features
    streams = generator.streams if isinstance(generator, PictureStreams) else [generator]
    draws = torch.empty(features.shape, device=generator.device)
    for rows, stream in zip(draws.view(len(streams), -1), streams, strict=True):
        rows.uniform_(generator=stream)
    return features * (draws >= rate).to(features.device) / (1 - rate)
