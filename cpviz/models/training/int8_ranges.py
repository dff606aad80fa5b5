"""Measuring the ranges that let an encoder's linear layers run in int8."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from cpviz.models.adapters.transformer.int8 import LARGEST_WEIGHT, TOP_LEVEL, Range, Ranges
from cpviz.models.adapters.transformer.layers import Layer, Linear, TorchLayers

_SMALLEST_STEP = 1e-4
_PEERS = 0.9
_MARGIN = 1.1
"""Room for pictures that reach further than those measured."""


class _Watched:
    """A linear layer that keeps the extremes and the moments of each input channel."""

    def __init__(self, linear: Linear) -> None:
        self.linear = linear
        self.seen: list[Tensor] = []

    def __call__(self, features: Tensor) -> Tensor:
        rows = features.flatten(0, 1).float()
        self.seen.append(torch.stack([*rows.aminmax(dim=0), rows.mean(0), rows.square().mean(0)]))
        return self.linear(features)


def measure_ranges(stages: Sequence[TorchLayers], run: Callable[[], object]) -> Ranges:
    """`run` sends pictures through these stages, which are of no use afterwards."""
    watched: list[Any] = []
    for stage in stages:
        stage.layers = [Layer(*map(_Watched, layer)) for layer in stage.layers]  # type: ignore[arg-type]
        watched += stage.layers
    run()
    return {
        f"{index}.{name}": _best_range(
            part.linear.weight.float(), torch.stack(part.seen), name == "narrow"
        )
        for index, layer in enumerate(watched)
        for name, part in layer._asdict().items()
    }


def _best_range(weight: Tensor, seen: Tensor, activated: bool) -> Range:
    """The steps with the least rounding error, of the inputs and the weights together.

    A channel's step is folded into its weights. So a coarser step than its extremes need costs
    the input precision, but gives small weights more of their row's levels.
    """
    mean = seen[:, 2].mean(0)
    variance = (seen[:, 3].mean(0) - mean.square()).clamp(min=1e-8)
    low, high = seen[:, 0].amin(0), seen[:, 1].amax(0)
    if activated:
        # A unit that streets leave quiet may fire on other pictures, as strongly as its peers.
        low, high = low.amin().expand_as(low), high.clamp(min=high.quantile(_PEERS))
    finest = (_MARGIN * (high - low) / TOP_LEVEL).clamp(min=_SMALLEST_STEP)
    columns = weight.square().sum(0).clamp(min=1e-12)
    balanced = (variance / columns) ** 0.25
    balanced *= (finest / balanced).median()

    def error(step: Tensor) -> float:
        weight_steps = (weight * step).abs().amax(1) / LARGEST_WEIGHT
        of_weights = weight_steps.square().sum() * (variance / step.square()).sum()
        return float(of_weights + columns @ step.square())

    step = min((finest.maximum(balanced * 2 ** (n / 2)) for n in range(-2, 11)), key=error)
    spare = step * TOP_LEVEL - (high - low)
    lowest = low - spare * (mean - low) / (high - low).clamp(min=1e-8)
    return Range((-lowest / step).round(), step, mean)
