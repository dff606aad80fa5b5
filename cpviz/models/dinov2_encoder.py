"""DINOv2's forward pass, straight from its checkpoint.

Importing transformers would add seconds to the dashboard's start, and this is its first model.
"""

import json
import math
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from cpviz.core.errors import CpvizError
from cpviz.models.adapter import Runtime
from cpviz.models.pictures import IMAGENET_MEAN, IMAGENET_STD, resize_and_normalise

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
    """One transformer layer, with fused projections and its layer scales folded in."""

    def __init__(self, weights: Mapping[str, Tensor], index: int, runtime: Runtime) -> None:
        def read(name: str) -> Tensor:
            return weights[f"encoder.layer.{index}.{name}"].to(runtime.device, torch.float32)

        def linear(*names: str, scale: str | None = None) -> tuple[Tensor, Tensor]:
            weight = torch.cat([read(f"{name}.weight") for name in names])
            bias = torch.cat([read(f"{name}.bias") for name in names])
            if scale:
                weight, bias = weight * read(scale)[:, None], bias * read(scale)
            return weight.to(runtime.dtype), bias.to(runtime.dtype)

        self.dtype = runtime.dtype
        self.norm1 = read("norm1.weight"), read("norm1.bias")
        self.qkv = linear(*(f"attention.attention.{part}" for part in ("query", "key", "value")))
        self.merge = linear("attention.output.dense", scale="layer_scale1.lambda1")
        self.norm2 = read("norm2.weight"), read("norm2.bias")
        self.widen = linear("mlp.fc1")
        self.narrow = linear("mlp.fc2", scale="layer_scale2.lambda1")

    def __call__(self, tokens: Tensor, heads: int, eps: float) -> Tensor:
        # The running sum stays float32: rounding it in every layer would change labels.
        normed = F.layer_norm(tokens, tokens.shape[-1:], *self.norm1, eps).to(self.dtype)
        qkv = F.linear(normed, *self.qkv).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(qkv[0], qkv[1], qkv[2])
        tokens = tokens + F.linear(attended.transpose(1, 2).flatten(2), *self.merge)
        normed = F.layer_norm(tokens, tokens.shape[-1:], *self.norm2, eps).to(self.dtype)
        return tokens + F.linear(F.gelu(F.linear(normed, *self.widen)), *self.narrow)


class Dinov2Encoder:
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        try:
            config = json.loads((folder / "config.json").read_text(encoding="utf-8-sig"))
            weights = load_file(folder / "model.safetensors")
            self._blocks = [_Block(weights, n, runtime) for n in range(config["num_hidden_layers"])]
            kind = config["model_type"], config["patch_size"]
        except (OSError, SafetensorError, ValueError, KeyError) as error:
            raise CpvizError(
                f"Cannot read DINOv2 from {folder}: {error}. "
                "It needs the config.json and model.safetensors of DINOv2 small, base or large."
            ) from error
        if kind != ("dinov2", PATCH):
            raise CpvizError(f"{folder} is not DINOv2 small, base or large. Use one of those.")

        def embedding(name: str) -> Tensor:
            return weights[f"embeddings.{name}"].to(runtime.device, torch.float32, copy=True)

        self.runtime = runtime
        self.width: int = TAPS * config["hidden_size"]
        """The length of a patch's description."""
        self._heads, self._eps = config["num_attention_heads"], config["layer_norm_eps"]
        self._taps = [len(self._blocks) * (tap + 1) // TAPS for tap in range(TAPS)]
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
            tokens = block(tokens, self._heads, self._eps)
            if depth in self._taps:
                tapped.append(F.layer_norm(tokens, tokens.shape[-1:], eps=self._eps))
        return tapped[-1][:, 0], torch.cat([tap[:, 1:] for tap in tapped], -1).unflatten(1, grid)
