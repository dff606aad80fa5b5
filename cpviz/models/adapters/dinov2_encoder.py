"""DINOv2's forward pass, straight from its checkpoint.

Importing transformers would add seconds to the dashboard's start, and this is its first model.
"""

import math
from functools import lru_cache
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from cpviz.core.errors import CpvizError
from cpviz.models.adapter import Runtime
from cpviz.models.adapters.pictures import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    embed_patches,
    resize_and_normalise,
)
from cpviz.models.adapters.transformer.encoder import Encoder, read_weights
from cpviz.models.adapters.transformer.layers import DINOV2, Design, Tower
from cpviz.models.checkpoints import explaining_failure, read_config
from cpviz.models.recipe import PLAIN, Recipe

PATCH = 14
TAPS = 4
"""How many evenly spaced layers describe a patch. Early ones know edges, late ones know objects."""

_PATCH_BUDGET = 18 * 60
_LARGEST_ENLARGEMENT = 2.0
_KEPT_TOKENS = (None, None, 640, 384)
"""Part of what `Recipe.merge_tokens` means, so it must never change. Early layers need all."""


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


class Dinov2Encoder:
    def __init__(self, folder: Path, runtime: Runtime, recipe: Recipe = PLAIN) -> None:
        config = read_config(folder)
        kind = config.get("model_type"), config.get("patch_size")
        if kind != ("dinov2", PATCH) or config.get("use_swiglu_ffn"):
            raise CpvizError(f"{folder} is not DINOv2 small, base or large. Use one of these.")
        self.runtime = runtime

        def embedding(name: str) -> Tensor:
            return weights[f"embeddings.{name}"].to(runtime.device, torch.float32, copy=True)

        with explaining_failure(folder):
            weights, self._eps = read_weights(folder), config["layer_norm_eps"]
            self.width: int = TAPS * config["hidden_size"]
            """The length of a patch's description."""
            self._patch_weight = embedding("patch_embeddings.projection.weight").to(runtime.dtype)
            bias = embedding("patch_embeddings.projection.bias")
            positions = embedding("position_embeddings")
            self._class_token = embedding("cls_token") + positions[:, :1]
            side = math.isqrt(positions.shape[1] - 1)
            square = (positions[:, 1:] + bias).unflatten(1, (side, side)).permute(0, 3, 1, 2)
            design = Design(config["num_attention_heads"], self._eps, "gelu")
            tower = Tower(weights, "encoder.layer", DINOV2, design)
            taps = [config["num_hidden_layers"] * (tap + 1) // TAPS for tap in range(TAPS)]
            self.layers = Encoder(
                folder, tower, taps, runtime, recipe, _KEPT_TOKENS, any_count=True
            )
        self._positions = lru_cache(maxsize=8)(
            lambda grid: F.interpolate(square, grid, mode="bicubic").flatten(2).mT.contiguous()
        )

    def __call__(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The (batch, d) class token and (batch, rows, columns, width) patches, in float32."""
        grid = pixels.shape[2] // PATCH, pixels.shape[3] // PATCH
        patches = embed_patches(pixels, self._patch_weight) + self._positions(grid)
        tokens = torch.cat([self._class_token.expand(len(pixels), -1, -1), patches], dim=1)
        tapped = [F.layer_norm(tap, tap.shape[2:], eps=self._eps) for tap in self.layers(tokens)]
        return tapped[-1][:, 0], torch.cat([tap[:, 1:] for tap in tapped], -1).unflatten(1, grid)
