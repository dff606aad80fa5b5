"""Grounding DINO, an open-vocabulary detector, with its text read once and its encoder run once.

Dropout acts in the decoder only, so all passes refine the same proposals.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers.image_transforms import get_size_with_aspect_ratio
from transformers.models.bert.tokenization_bert import BertTokenizer
from transformers.models.grounding_dino.modeling_grounding_dino import (
    GroundingDinoForObjectDetection,
    encode_sinusoidal_position_embedding,
    generate_masks_with_special_tokens_and_transfer_map,
)

from cpviz.core.errors import CpvizError, FrameError
from cpviz.models.adapter import BoxAdapter, Encoding, PromptedAdapter, Runtime
from cpviz.models.adapters.boxes import corners
from cpviz.models.adapters.deformable import Atlas
from cpviz.models.adapters.grounding_dino_layers import DecoderLayer, EncoderLayer
from cpviz.models.adapters.grounding_dino_prompt import build_sentence
from cpviz.models.adapters.pictures import IMAGENET_MEAN, IMAGENET_STD, resize_and_normalise
from cpviz.models.adapters.pieces import in_pieces
from cpviz.models.adapters.pretrained import load_pretrained, load_tokenizer
from cpviz.models.checkpoints import Checkpoint, read_processor
from cpviz.models.inference.tracing import accelerated, trial_pictures

_SHORT_SIDE, _LONG_SIDE = 800, 1333
_FIRST_PROPOSAL_SIZE = 0.05
_EDGE = 0.01
_CACHED_CELLS = 2048


@dataclass(frozen=True)
class _Geometry:
    """All that depends only on the sizes of the feature maps."""

    atlas: Atlas
    positions: Tensor
    """(1, cells, width)"""
    proposals: Tensor
    """(1, cells, 4) a box about each cell, as centre and size."""
    inside: Tensor
    """(1, cells, 1) whether that box is clear of the picture's edge."""


@dataclass(frozen=True)
class _Memory:
    words: Tensor
    tables: list[Tensor]
    """The cells, as each decoder layer looks them up."""
    atlas: Atlas
    boxes: Tensor


class _Backbone(nn.Module):
    """From pixels to the feature maps that the encoder reads."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.swin, self.projections = model.backbone.conv_encoder.model, model.input_proj_vision

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        # Swin pads alike, but in a branch that tracing would freeze.
        patch = self.swin.config.patch_size
        down, across = ((patch - side % patch) % patch for side in pixels.shape[2:])
        stages = self.swin(pad(pixels, (0, across, 0, down))).feature_maps
        maps: list[Tensor] = []
        for level, project in enumerate(self.projections):
            source = stages[min(level, len(stages) - 1)] if level <= len(stages) else maps[-1]
            maps.append(project(source))
        return tuple(maps)


class GroundingDinoDetector(BoxAdapter, PromptedAdapter):
    def __init__(self, folder: Path, prompts: Sequence[str], runtime: Runtime) -> None:
        self.runtime = runtime
        # Text and boxes stay float32: in bfloat16 an edge would move in steps of five pixels.
        detector = load_pretrained(GroundingDinoForObjectDetection, folder, runtime.device)
        if not (detector.config.two_stage and detector.config.embedding_init_target):
            raise CpvizError(f"{folder} is no standard Grounding DINO. Use the tiny or base one.")
        self._model = model = detector.model
        self._tokenizer = load_tokenizer(BertTokenizer, folder)
        size = read_processor(folder).get("size", {})
        self._sides = size.get("shortest_edge", _SHORT_SIDE), size.get("longest_edge", _LONG_SIDE)
        identity = Checkpoint.of(folder).revision, "backbone"
        self._backbone = accelerated(_Backbone(model), identity, runtime, trial_pictures())
        model.enc_output.to(runtime.dtype)
        model.decoder.reference_points_head.to(runtime.dtype)
        self._encoder = [EncoderLayer(layer, runtime.dtype) for layer in model.encoder.layers]
        self._decoder = [DecoderLayer(layer, runtime.dtype) for layer in model.decoder.layers]
        self._last_box_head = detector.bbox_embed[-1]
        self._geometry = lru_cache(maxsize=1)(partial(_lay_out, model, runtime))
        self._read_prompts(prompts)

    def _read_prompts(self, prompts: Sequence[str]) -> None:
        self.classes = tuple(prompts)
        model, device = self._model, self.runtime.device
        ids, spans = build_sentence(self._tokenizer, prompts, model.config.max_text_len)
        ids, self._spans = ids[None].to(device), spans.to(device)
        self._phrases, places = generate_masks_with_special_tokens_and_transfer_map(
            cast(torch.LongTensor, ids), model.special_tokens
        )
        read = model.text_backbone(ids, self._phrases[:, None], torch.zeros_like(ids), places)
        self._words = model.text_projection(read.last_hidden_state)
        self._word_positions = encode_sinusoidal_position_embedding(
            places[..., None].float(), model.config.d_model
        )

    def encode(self, images: Tensor) -> Encoding:
        maps = self._feature_maps(images)
        geometry = self._geometry(tuple(level.shape[2:] for level in maps))
        cells = torch.cat([level.flatten(2).mT for level in maps], 1)
        # Before the words are mixed in, so it is the same for any prompt.
        embedding = cells.mean(1)
        cells, words = cells.to(self.runtime.dtype), self._words.expand(len(images), -1, -1)
        phrases, centres = self._phrases.expand(len(images), -1, -1), geometry.proposals[..., :2]
        for layer in self._encoder:
            cells, words = layer.fuse(cells, words)
            words, _ = layer.enhance_words(words, phrases, self._word_positions)
            cells = layer.enhance_cells(cells, geometry.positions, centres, geometry.atlas)
        tables = [layer.to_cells.table(cells, geometry.atlas) for layer in self._decoder]
        boxes = self._propose(cells, words, geometry)
        return Encoding(embedding, _Memory(words, tables, geometry.atlas, boxes))

    def decode(
        self, encoding: Encoding, dropout: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        memory: _Memory = encoding.state
        decoder, dtype = self._model.decoder, self.runtime.dtype
        boxes, words = memory.boxes, memory.words.to(dtype)
        queries = self._model.query_position_embeddings.weight.expand(len(boxes), -1, -1)
        for index, (layer, table) in enumerate(zip(self._decoder, memory.tables, strict=True)):
            if index:
                boxes = _refine(boxes, decoder.bbox_embed[index - 1](queries))
            waves = encode_sinusoidal_position_embedding(boxes, queries.shape[2] // 2)
            positions = decoder.reference_points_head(waves.to(dtype))
            queries = layer(queries, positions, boxes, words, table, memory.atlas, dropout)
        queries = decoder.layer_norm(queries)
        token_scores = (queries @ memory.words.mT).sigmoid()
        scores = (token_scores[:, :, None] * self._spans).amax(3)
        return corners(_refine(boxes, self._last_box_head(queries))), scores

    def _feature_maps(self, images: Tensor) -> Sequence[Tensor]:
        height, width = get_size_with_aspect_ratio(images.shape[2:], *self._sides)
        size_hw = max(height, 1), max(width, 1)
        pixels = resize_and_normalise(images, size_hw, IMAGENET_MEAN, IMAGENET_STD)
        return self._backbone(pixels)

    def _propose(self, cells: Tensor, words: Tensor, geometry: _Geometry) -> Tensor:
        """The boxes of the cells that best match any token."""
        model = self._model

        def describe(cells: Tensor) -> Tensor:
            return model.enc_output_norm(model.enc_output(cells).float())

        def match(cells: Tensor) -> Tensor:
            return (describe(cells) @ words.mT).amax(2)

        cells = cells * geometry.inside
        matches = in_pieces(match, cells, size=_CACHED_CELLS, dim=1)
        count = model.config.num_queries
        if matches.shape[1] < count:
            raise FrameError("The picture is too narrow for Grounding DINO. Crop or tile it.")
        best = matches.topk(count).indices
        shifts = model.encoder_output_bbox_embed(describe(cells.take_along_dim(best[..., None], 1)))
        logits = geometry.proposals.logit().masked_fill(~geometry.inside, torch.inf)
        return (logits[0, best] + shifts).sigmoid()


def _refine(boxes: Tensor, shifts: Tensor) -> Tensor:
    return (boxes.logit(1e-5) + shifts).sigmoid()


def _lay_out(model: Any, runtime: Runtime, shapes_hw: Sequence[tuple[int, int]]) -> _Geometry:
    positions, proposals = [], []
    for level, shape in enumerate(shapes_hw):
        whole = torch.ones(1, *shape, dtype=torch.bool, device=runtime.device)
        waves = model.backbone.position_embedding(whole, whole)
        positions.append(waves.flatten(2).mT + model.level_embed[level])
        rows, columns = ((torch.arange(n, device=runtime.device) + 0.5) / n for n in shape)
        centres = torch.cartesian_prod(rows, columns).flip(1)
        sizes = torch.full_like(centres, _FIRST_PROPOSAL_SIZE * 2**level)
        proposals.append(torch.cat((centres, sizes), 1))
    boxes = torch.cat(proposals)[None]
    inside = ((boxes > _EDGE) & (boxes < 1 - _EDGE)).all(2, keepdim=True)
    atlas = Atlas(shapes_hw, runtime.device)
    return _Geometry(atlas, torch.cat(positions, 1).to(runtime.dtype), boxes, inside)
