"""The default segmenter: a frozen DINOv2 and a fitted head."""

import copy
from pathlib import Path

import torch
from torch import Tensor

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.models.adapter import Encoding, PixelAdapter, Runtime
from cpviz.models.adapters.dinov2_encoder import Dinov2Encoder, patch_grid, to_pixels
from cpviz.models.recipe import PLAIN, Recipe
from cpviz.models.training.head import Head


class Dinov2Segmenter(PixelAdapter):
    task = Task.SEGMENTATION

    def __init__(self, folder: Path, head: Head, runtime: Runtime, recipe: Recipe = PLAIN) -> None:
        self.classes = head.classes
        self.runtime = runtime
        self.encoder = Dinov2Encoder(folder, runtime, recipe)
        if self.encoder.width != len(head.network.mean):
            raise CpvizError(
                f"This head was fitted on {head.backbone}, and {folder} holds a model of another "
                "size. Use that backbone, or fit a new head with `cpviz fit`."
            )
        self._network = copy.deepcopy(head.network).to(runtime.device).requires_grad_(False)

    def encode(self, images: Tensor) -> Encoding:
        pixels = to_pixels(images, patch_grid(*images.shape[2:]))
        class_token, patches = self.encoder(pixels)
        # The class token tells scenes apart; the early layers' mean reacts to light and weather.
        embedding = torch.cat([class_token, patches.mean((1, 2))], dim=1)
        return Encoding(embedding, self._network.prepare(patches, pixels))

    def decode(self, encoding: Encoding, dropout: torch.Generator | None = None) -> Tensor:
        probabilities: Tensor = self._network(encoding.state, dropout)
        return probabilities.clamp_min(torch.finfo(torch.float32).tiny).log_()
