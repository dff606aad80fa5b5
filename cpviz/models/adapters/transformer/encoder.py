"""A picture's way through a tower: on which runtime, in which numbers, and with how many tokens."""

import math
import platform
import threading
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, zip_longest
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import pad

from cpviz.models.adapter import Runtime
from cpviz.models.adapters.transformer.graph import build_graph
from cpviz.models.adapters.transformer.int8 import Ranges, load_ranges, ranges_file
from cpviz.models.adapters.transformer.layers import TorchLayers, Tower
from cpviz.models.adapters.transformer.token_merging import Groups
from cpviz.models.checkpoints import Checkpoint, weight_files
from cpviz.models.inference.compiled import (
    ROUNDING,
    Network,
    compiled,
    cpu_capabilities,
    worth_compiling,
)
from cpviz.models.recipe import Recipe

_TOKEN_STEP = 64
_FEWEST_TOKENS = 384
_ABSENT = -1e4
"""The log size of a token that stands for nothing."""
_INT8_ROUNDING = 0.4
"""A blank picture lies outside the ranges, and moves by 0.2. A wrong graph moves by far more."""
_FAST_INT8_MACHINES = ("x86_64", "AMD64")


def read_weights(folder: Path) -> Mapping[str, Tensor]:
    """Mapped from the files, so only what is used is read. Copy whatever is kept."""
    return ChainMap(*map(load_file, weight_files(folder)))


class Encoder:
    """Gives the (batch, tokens, width) tokens after each of `taps` layers.

    `kept` is how many tokens go on towards each tap, if the recipe merges them. Only weights that
    have shipped ranges take a recipe's shortcuts, as no others are known to bear them.
    """

    def __init__(
        self,
        folder: Path,
        tower: Tower,
        taps: Sequence[int],
        runtime: Runtime,
        recipe: Recipe,
        kept: Sequence[int | None] = (),
        any_count: bool = False,
    ) -> None:
        checkpoint, spans = Checkpoint.of(folder), [range(*ends) for ends in pairwise([0, *taps])]
        is_known = ranges_file(checkpoint.revision).is_file()
        self._kept = kept if is_known and recipe.merge_tokens else ()
        self._dtype = runtime.dtype
        self.stages: Sequence[Callable[..., Tensor]]
        if worth_compiling(runtime, tower.size):
            int8 = is_known and recipe.int8 and platform.machine() in _FAST_INT8_MACHINES
            ranges = load_ranges(checkpoint.revision) if int8 else {}
            stage = partial(_CompiledLayers, checkpoint, tower, runtime, ranges, any_count)
            self.stages = list(map(stage, spans))
        else:
            self.stages = [TorchLayers(tower, span, runtime) for span in spans]

    def __call__(self, tokens: Tensor) -> list[Tensor]:
        tapped, groups = [], Groups.single(tokens)
        for stage, count in zip_longest(self.stages, self._kept):
            if count and count < groups.means.shape[1]:
                groups = groups.merged(count, self._dtype)
            if groups.means.shape == tokens.shape:
                changed = tokens = stage(tokens)
            else:
                changed = stage(groups.means, groups.log_sizes)
                # Each token keeps what set it apart, and changes by as much as its group.
                tokens = groups.spread(changed - groups.means).add_(tokens)
            groups = replace(groups, means=changed)
            tapped.append(tokens)
        return tapped


class _CompiledLayers:
    """A graph of fixed shape is a tenth faster. Padding lets pictures of most shapes share one."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        tower: Tower,
        runtime: Runtime,
        ranges: Ranges,
        any_count: bool,
        span: range,
    ) -> None:
        self._checkpoint, self._tower, self._span = checkpoint, tower, span
        self._runtime, self._ranges, self._any_count = runtime, ranges, any_count
        self._by_count: dict[int, Network] = {}
        self._lock = threading.Lock()

    def __call__(self, tokens: Tensor, log_sizes: Tensor | None = None) -> Tensor:
        count = room = tokens.shape[1]
        if log_sizes is None:
            log_sizes = tokens.new_zeros(len(tokens), 1, 1, count)
        if self._any_count:
            room = max(math.ceil(count / _TOKEN_STEP) * _TOKEN_STEP, _FEWEST_TOKENS)
        if room > count:
            # In NumPy, since torch's threads would go on spinning beside OpenVINO's.
            tokens = torch.from_numpy(np.pad(tokens.numpy(), ((0, 0), (0, room - count), (0, 0))))
            log_sizes = pad(log_sizes, (0, room - count), value=_ABSENT)
        with self._lock:
            if room not in self._by_count:
                self._by_count[room] = self._compile(tokens[:1], log_sizes[:1])
        return self._by_count[room](tokens, log_sizes)[0][:, :count]

    def _compile(self, *trial: Tensor) -> Network:
        self._checkpoint.require_unchanged()
        tower, span, ranges, dtype = self._tower, self._span, self._ranges, self._runtime.dtype
        half = dtype == torch.bfloat16 and "BF16" in cpu_capabilities()
        shape = span, trial[0].shape[1]
        version = sum(float(each.step.sum()) for each in ranges.values())
        graph = compiled(
            (self._checkpoint.revision, *shape, half, version),
            partial(build_graph, tower, *shape, ranges, half),
            # Beside int8 only attention gains from half precision, so all else stays exact.
            torch.float32 if ranges else dtype,
            lambda *inputs: self._in_pytorch()(*inputs),
            [trial],
            _INT8_ROUNDING if ranges else ROUNDING,
        )
        return graph or self._in_pytorch()

    def _in_pytorch(self) -> Network:
        layers = TorchLayers(self._tower, self._span, self._runtime)
        return lambda *inputs: [layers(*inputs)]
