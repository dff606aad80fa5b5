"""What a model must supply. Modes, tiling and batching are written once, on top of this."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from cpviz.core.choices import Task


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    """The precision of the heavy layers. Outputs are always float32."""
    openvino: bool = False
    """Whether OpenVINO runs the heavy layers, in place of PyTorch."""


@dataclass(frozen=True)
class Encoding:
    """The costly part of a forward pass, which dropout passes share."""

    embedding: Tensor
    """(batch, d) float32, one vector a picture."""
    state: Any
    """Whatever the adapter's `decode` needs."""


class Adapter(ABC):
    task: Task
    classes: tuple[str, ...]
    runtime: Runtime

    @abstractmethod
    def encode(self, images: Tensor) -> Encoding:
        """`images` is (batch, 3, h, w) float32 RGB in [0, 1], on the device and of any size."""


class PromptedAdapter(Adapter):
    """An open-vocabulary model, whose classes are its prompts."""

    def with_prompts(self, prompts: Sequence[str]) -> Self:
        """An adapter for these classes that shares this one's weights."""
        if tuple(prompts) == self.classes:
            return self
        other = copy.copy(self)
        other._read_prompts(prompts)
        return other

    @abstractmethod
    def _read_prompts(self, prompts: Sequence[str]) -> None:
        """Assign `classes` and all else that depends on them. Change nothing in place."""


class PixelAdapter(Adapter):
    """A segmenter or a classifier."""

    @abstractmethod
    def decode(self, encoding: Encoding, dropout: torch.Generator | None = None) -> Tensor:
        """(batch, classes, h, w) float32 logits on a grid that spans the picture.

        With `dropout`, one stochastic pass that draws only from that generator.
        """


class BoxAdapter(Adapter):
    """A detector."""

    task = Task.DETECTION

    @abstractmethod
    def decode(
        self, encoding: Encoding, dropout: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """(batch, queries, 4) xyxy as shares of the picture, and (batch, queries, classes) scores.

        With `dropout`, one stochastic pass that draws only from that generator. Queries keep their
        order in all the passes over one encoding.
        """
