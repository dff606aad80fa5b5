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
from cpviz.models.adapters.clip_layer import CLIP_ACTIVATIONS, ClipLayer
from cpviz.models.adapters.layers import in_pieces
from cpviz.models.adapters.pictures import IMAGENET_MEAN, IMAGENET_STD, resize_and_normalise
from cpviz.models.adapters.pretrained import load_pretrained, load_tokenizer
from cpviz.models.checkpoints import read_processor
from cpviz.models.inference.dropout import drop

_SIDE = 352
_DROPOUT = 0.1
"""As in the original decoder. The transformers port has none on these branches."""


class ClipSegSegmenter(PixelAdapter, PromptedAdapter):
    task = Task.SEGMENTATION

    def __init__(self, folder: Path, prompts: Sequence[str], runtime: Runtime) -> None:
        self.runtime = runtime
        # Text, norms and running sums stay float32; each layer casts its own heavy weights.
        self._model = model = load_pretrained(CLIPSegForImageSegmentation, folder, runtime.device)
        self._tokenizer = load_tokenizer(CLIPTokenizer, folder)
        if model.config.vision_config.hidden_act not in CLIP_ACTIVATIONS:
            raise CpvizError(
                f"{folder} is no standard CLIPSeg. Use one of CIDAS's, or a tuned copy."
            )
        vision, decoder = model.clip.vision_model, model.decoder
        self._film_layer = decoder.conditional_layer
        self._side = _input_side(folder)
        self._taps = list(model.extract_layers)
        self._patches = vision.embeddings.patch_embedding.to(runtime.dtype)
        self._positions = _positions(vision.embeddings, self._side)
        self._first_norm = vision.pre_layrnorm
        used = vision.encoder.layers[: max(self._taps) + 1]
        self._encoder = [ClipLayer(layer, runtime.dtype) for layer in used]
        self._reducers = decoder.reduces
        self._decoder = [ClipLayer(layer, runtime.dtype) for layer in decoder.layers]
        enlarger = decoder.transposed_convolution
        self._enlarger = list(enlarger) if isinstance(enlarger, nn.Sequential) else [enlarger]
        del vision.encoder
        self._read_prompts(prompts)

    def _read_prompts(self, prompts: Sequence[str]) -> None:
        self.classes = tuple(prompts)
        text, decoder = _embed_prompts(self._model, self._tokenizer, prompts), self._model.decoder
        self._film = decoder.film_mul(text)[:, None], decoder.film_add(text)[:, None]

    def encode(self, images: Tensor) -> Encoding:
        # ImageNet's statistics, not CLIP's, and a square: the decoder scrambles other shapes.
        pixels = resize_and_normalise(images, (self._side,) * 2, IMAGENET_MEAN, IMAGENET_STD)
        tokens = self._positions.repeat(len(images), 1, 1)
        tokens[:, 1:] += self._patches(pixels.to(self.runtime.dtype)).flatten(2).mT
        tokens = self._first_norm(tokens)
        tapped = {}
        for index, layer in enumerate(self._encoder):
            tokens = tokens + layer.attention(layer.first_norm(tokens))
            tokens = tokens + layer.mlp(layer.second_norm(tokens))
            if index in self._taps:
                tapped[index] = tokens
        deepest_first = zip(self._reducers, reversed(self._taps), strict=True)
        skips = [reduce(tapped[index])[:, None] for reduce, index in deepest_first]
        return Encoding(tokens[:, 1:].mean(1), skips)

    def decode(self, encoding: Encoding, dropout: torch.Generator | None = None) -> Tensor:
        tokens = torch.zeros_like(encoding.state[0])  # (batch, 1 or prompts, tokens, width)
        for index, (layer, skip) in enumerate(zip(self._decoder, encoding.state, strict=True)):
            tokens = tokens + skip
            if index == self._film_layer:
                tokens = torch.addcmul(self._film[1], self._film[0], tokens)
            for branch, norm in (layer.attention, layer.first_norm), (layer.mlp, layer.second_norm):
                # Prompts share a mask, so that none wins a pixel by luckier noise.
                kept = drop(torch.ones_like(skip), _DROPOUT, dropout)
                change = branch(tokens.flatten(0, 1)).view_as(tokens)
                tokens = norm(torch.addcmul(tokens, change, kept))
        cells = self._side // self._patches.stride[0]
        grids = tokens[:, :, 1:].flatten(0, 1).unflatten(1, (cells, cells))
        logits = in_pieces(self._enlarge, grids, size=1, dim=0)
        return logits.unflatten(0, tokens.shape[:2])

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
