"""CLIPSeg, an open-vocabulary segmenter, with its text encoded once and each picture once.

The stock forward pass encodes the picture again for every prompt.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers.models.clip.tokenization_clip import CLIPTokenizer
from transformers.models.clipseg.modeling_clipseg import CLIPSegForImageSegmentation

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, quoted
from cpviz.models.adapter import Encoding, PixelAdapter, PromptedAdapter, Runtime
from cpviz.models.adapters.pictures import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    embed_patches,
    resize_and_normalise,
)
from cpviz.models.adapters.pieces import in_pieces
from cpviz.models.adapters.pretrained import load_pretrained, load_tokenizer
from cpviz.models.adapters.transformer.encoder import Encoder, read_weights
from cpviz.models.adapters.transformer.layers import clip_tower
from cpviz.models.checkpoints import Checkpoint, read_processor
from cpviz.models.inference.dropout import drop
from cpviz.models.inference.tracing import accelerated, trial_input
from cpviz.models.recipe import PLAIN

_SIDE = 352
_DROPOUT = 0.1
"""As in the original decoder. The transformers port has none on these branches."""


class _Decoder(nn.Module):
    """The stock decoder's layers, for a batch whose rows each pair a picture with a prompt."""

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.layers, self._film_layer = stock.layers, stock.conditional_layer

    def forward(self, skips: Tensor, kept: Tensor, film: Tensor) -> tuple[Tensor]:
        """Along axis 1 are each layer's skip, each branch's mask, and a scale and a shift."""
        tokens = skips[:, 0]
        for index, layer in enumerate(self.layers):
            if index:
                tokens = tokens + skips[:, index]
            if index == self._film_layer:
                tokens = tokens * film[:, 0] + film[:, 1]
            tokens = layer.layer_norm1(tokens + layer.self_attn(tokens)[0] * kept[:, 2 * index])
            tokens = layer.layer_norm2(tokens + layer.mlp(tokens) * kept[:, 2 * index + 1])
        return (tokens,)


class ClipSegSegmenter(PixelAdapter, PromptedAdapter):
    task = Task.SEGMENTATION

    def __init__(self, folder: Path, prompts: Sequence[str], runtime: Runtime) -> None:
        self.runtime = runtime
        self._model = model = load_pretrained(CLIPSegForImageSegmentation, folder, runtime.device)
        self._tokenizer = load_tokenizer(CLIPTokenizer, folder)
        vision, decoder = model.clip.vision_model, model.decoder
        del vision.encoder
        self._side = _input_side(folder)
        self._patch_weight = vision.embeddings.patch_embedding.weight.to(runtime.dtype)
        self._positions = _positions(vision.embeddings, self._side)
        config = model.config.vision_config.to_dict()
        tower, _ = clip_tower(read_weights(folder), "clip.vision_model", config, heads=12)
        taps = [index + 1 for index in model.extract_layers]
        self._encoder = Encoder(folder, tower, taps, runtime, PLAIN)
        count, width = self._positions.shape[1], model.config.reduce_dim
        shapes = (len(taps), count, width), (2 * len(taps), count, width), (2, 1, width)
        identity = Checkpoint.of(folder).revision, "decoder"
        trial = [trial_input(*shape) for shape in shapes]
        self._decoder = accelerated(_Decoder(decoder), identity, runtime, [trial])
        enlarger = decoder.transposed_convolution
        self._enlarger = list(enlarger) if isinstance(enlarger, nn.Sequential) else [enlarger]
        self._read_prompts(prompts)

    def _read_prompts(self, prompts: Sequence[str]) -> None:
        self.classes = tuple(prompts)
        text, decoder = _embed_prompts(self._model, self._tokenizer, prompts), self._model.decoder
        self._film = torch.stack([decoder.film_mul(text), decoder.film_add(text)], 1)[:, :, None]

    def encode(self, images: Tensor) -> Encoding:
        # ImageNet's statistics, not CLIP's, and a square: the decoder scrambles other shapes.
        pixels = resize_and_normalise(images, (self._side,) * 2, IMAGENET_MEAN, IMAGENET_STD)
        tokens = self._positions.repeat(len(images), 1, 1)
        tokens[:, 1:] += embed_patches(pixels, self._patch_weight)
        tapped = self._encoder(self._model.clip.vision_model.pre_layrnorm(tokens))
        deepest_first = zip(self._model.decoder.reduces, reversed(tapped), strict=True)
        skips = torch.stack([reduce(tap) for reduce, tap in deepest_first], 1)
        return Encoding(tapped[-1][:, 1:].mean(1), skips)

    def decode(self, encoding: Encoding, dropout: torch.Generator | None = None) -> Tensor:
        skips = encoding.state
        # Prompts share a mask, so that none wins a pixel by luckier noise.
        ones = torch.ones_like(skips[:, 0])
        kept = torch.stack([drop(ones, _DROPOUT, dropout) for _ in range(2 * skips.shape[1])], 1)
        pairs = len(skips), len(self.classes), -1, -1, -1
        inputs = skips[:, None], kept[:, None], self._film[None]
        (tokens,) = self._decoder(*(each.expand(pairs).flatten(0, 1) for each in inputs))
        cells = self._side // self._patch_weight.shape[3]
        logits = in_pieces(self._enlarge, tokens[:, 1:].unflatten(1, (cells, cells)), size=1, dim=0)
        return logits.unflatten(0, pairs[:2])

    def _enlarge(self, grids: Tensor) -> Tensor:
        """(n, cells, cells, width) features to (n, side, side) logits."""
        for step in self._enlarger:
            if isinstance(step, nn.ConvTranspose2d) and step.bias is not None:
                # Its stride equals its kernel, which makes it a much faster matrix product.
                size = step.stride[0]
                weight = step.weight.permute(2, 3, 1, 0).flatten(0, 2)
                blocks = linear(grids, weight, step.bias.repeat(size * size))
                blocks = blocks.unflatten(3, (size, size, -1)).transpose(2, 3)
                grids = blocks.flatten(3, 4).flatten(1, 2)
            else:
                grids = step(grids.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return grids[..., 0]


def _input_side(folder: Path) -> int:
    size = read_processor(folder).get("size", _SIDE)
    return size if isinstance(size, int) else size.get("height", _SIDE)


def _positions(embeddings: Any, side: int) -> Tensor:
    """What is added to the patches, and ahead of them the whole class token."""
    count = (side // embeddings.patch_size) ** 2 + 1
    shaped_like = torch.empty(1, count, embeddings.embed_dim)
    positions = embeddings.interpolate_pos_encoding(shaped_like, side, side).clone()
    positions[:, 0] += embeddings.class_embedding
    return positions


def _embed_prompts(model: Any, tokenizer: Any, prompts: Sequence[str]) -> Tensor:
    tokens = tokenizer(list(prompts), padding=True, return_tensors="pt")
    lengths = tokens.attention_mask.sum(1)
    if lengths.max() > (most := model.config.text_config.max_position_embeddings):
        raise CpvizError(
            f"The prompt {quoted(prompts[lengths.argmax()])} is too long: CLIPSeg reads {most - 2} "
            "word pieces. Shorten it."
        )
    tokens = tokens.to(model.device)
    return model.clip.get_text_features(tokens.input_ids, tokens.attention_mask).pooler_output
