"""DINOv2's forward pass, straight from its checkpoint.

Importing transformers would add seconds to the dashboard's start, and this is its first model.
"""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from cpviz.core.errors import CpvizError
from cpviz.models.adapter import Runtime
from cpviz.models.adapters.layers import Dense, attend
from cpviz.models.adapters.pictures import IMAGENET_MEAN, IMAGENET_STD, resize_and_normalise
from cpviz.models.checkpoints import explaining_failure, read_config, weight_files

PATCH = 14
TAPS = 4
"""How many evenly spaced layers describe a patch. Early ones know edges, late ones know objects."""

_PATCH_BUDGET = 18 * 60
_LARGEST_ENLARGEMENT = 2.0


def patch_grid(height: int, width: int) -> tuple[int, int]:
    """The rows and columns of patches that a picture is scaled to.

    >>> patch_grid(375, 1242), patch_grid(1920, 1080), patch_grid(3, 20)
    ((18, 60), (44, 25), (1, 3))
    """
    per_pixel = min(math.sqrt(_PATCH_BUDGET / (height * width)), _LARGEST_ENLARGEMENT / PATCH)
    rows, columns = (min(max(round(n * per_pixel), 1), _PATCH_BUDGET) for n in (height, width))
    return rows, columns


def to_pixels(images: Tensor, grid: tuple[int, int]) -> Tensor:
    """Scale RGB in [0, 1] to a grid of patches, and normalise it as DINOv2 expects."""
    size_hw = (grid[0] * PATCH, grid[1] * PATCH)
    return resize_and_normalise(images, size_hw, IMAGENET_MEAN, IMAGENET_STD)


class _Block:
    """One transformer layer, with its constant factors folded into the weights."""

    def __init__(
        self, weights: Mapping[str, Tensor], index: int, config: Mapping[str, Any], runtime: Runtime
    ) -> None:
        def read(name: str) -> Tensor:
            return weights[f"encoder.layer.{index}.{name}"].to(runtime.device, torch.float32)

        def norm(name: str) -> Callable[[Tensor], Tensor]:
            weight, bias = read(f"{name}.weight").clone(), read(f"{name}.bias").clone()
            eps = config["layer_norm_eps"]
            return lambda x: F.layer_norm(x, bias.shape, weight, bias, eps).to(runtime.dtype)

        def linear(name: str, factor: Tensor | float = 1.0) -> Callable[[Tensor], Tensor]:
            weight = (read(f"{name}.weight").T * factor).T.contiguous()
            return Dense(weight, read(f"{name}.bias") * factor, runtime.dtype)

        self.heads = config["num_attention_heads"]
        self.norm1, self.norm2 = norm("norm1"), norm("norm2")
        self.query = linear(
            "attention.attention.query", (self.heads / config["hidden_size"]) ** 0.5
        )
        self.key = linear("attention.attention.key")
        self.value = linear("attention.attention.value")
        self.merge = linear("attention.output.dense", read("layer_scale1.lambda1"))
        self.widen = linear("mlp.fc1")
        self.narrow = linear("mlp.fc2", read("layer_scale2.lambda1"))

    def __call__(self, tokens: Tensor) -> Tensor:
        # The running sum stays float32, so that rounding does not pile up over the layers.
        normed = self.norm1(tokens)
        # Softmax ignores a shift of all keys, and smaller scores lose less to half precision.
        keys = self.key(normed)
        keys -= keys.mean(1, keepdim=True)
        attended = attend(self.query(normed), keys, self.value(normed), self.heads)
        tokens = tokens + self.merge(attended)
        return tokens.add_(self.narrow(F.gelu(self.widen(self.norm2(tokens)))))


class Dinov2Encoder:
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        config = read_config(folder)
        kind = config.get("model_type"), config.get("patch_size")
        if kind != ("dinov2", PATCH) or config.get("use_swiglu_ffn"):
            raise CpvizError(f"{folder} is not DINOv2 small, base or large. Use one of these.")
        self.runtime = runtime
        with explaining_failure(folder):
            self._build(ChainMap(*map(load_file, weight_files(folder))), config, runtime)

    def _build(
        self, weights: Mapping[str, Tensor], config: Mapping[str, Any], runtime: Runtime
    ) -> None:
        def embedding(name: str) -> Tensor:
            return weights[f"embeddings.{name}"].to(runtime.device, torch.float32, copy=True)

        depth = config["num_hidden_layers"]
        self._blocks = [_Block(weights, index, config, runtime) for index in range(depth)]
        self.width: int = TAPS * config["hidden_size"]
        """The length of a patch's description."""
        self._eps = config["layer_norm_eps"]
        self._taps = [depth * (tap + 1) // TAPS for tap in range(TAPS)]
        self._patch_weight = embedding("patch_embeddings.projection.weight").to(runtime.dtype)
        self._patch_bias = embedding("patch_embeddings.projection.bias")
        positions = embedding("position_embeddings")
        self._class_token = embedding("cls_token") + positions[:, :1]
        side = math.isqrt(positions.shape[1] - 1)
        square = positions[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2)
        self._positions = lru_cache(maxsize=8)(
            lambda grid: F.interpolate(square, grid, mode="bicubic").flatten(2).mT.contiguous()
        )

    def __call__(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The (batch, d) class token and (batch, rows, columns, width) patches, in float32."""
        patches = F.conv2d(pixels.to(self.runtime.dtype), self._patch_weight, stride=PATCH)
        grid = tuple(patches.shape[2:])
        patches = patches.flatten(2).mT + self._patch_bias + self._positions(grid)
        tokens = torch.cat([self._class_token.expand(len(pixels), -1, -1), patches], dim=1)
        tapped = []
        for depth, block in enumerate(self._blocks, start=1):
            tokens = block(tokens)
            if depth in self._taps:
                tapped.append(F.layer_norm(tokens, tokens.shape[-1:], eps=self._eps))
        return tapped[-1][:, 0], torch.cat([tap[:, 1:] for tap in tapped], -1).unflatten(1, grid)
