"""OWL-ViT, an open-vocabulary detector, with its text encoded once and each picture once."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import elu, gelu, layer_norm, normalize, pad

from cpviz.models.adapter import BoxAdapter, Encoding, PromptedAdapter, Runtime
from cpviz.models.adapters.boxes import corners
from cpviz.models.adapters.owlvit_text import OwlVitText
from cpviz.models.adapters.pictures import embed_patches, resize_and_normalise
from cpviz.models.adapters.transformer.encoder import Encoder, read_weights
from cpviz.models.adapters.transformer.layers import Linear, clip_tower
from cpviz.models.checkpoints import read_config
from cpviz.models.inference.dropout import drop
from cpviz.models.inference.merging import enclose
from cpviz.models.prompts import meaning_of
from cpviz.models.recipe import PLAIN, Recipe

_CLIP_MEAN = (0.48145466, 0.4578275, 0.40821073)
_CLIP_STD = (0.26862954, 0.26130258, 0.27577711)
_VISION = "owlvit.vision_model"
_DROPOUT = 0.1
_RIDER = "person"
_MOST_VEHICLES = 8


class OwlVitDetector(BoxAdapter, PromptedAdapter):
    """One box a patch, and as many again for each class of rider."""

    def __init__(
        self, folder: Path, prompts: Sequence[str], runtime: Runtime, recipe: Recipe = PLAIN
    ) -> None:
        self.runtime = runtime
        weights, config = read_weights(folder), read_config(folder).get("vision_config", {})

        def read(*names: str) -> list[Linear]:
            return [Linear.read(weights, name).to(runtime.device) for name in names]

        def embedding(name: str) -> Tensor:
            found = weights[f"{_VISION}.embeddings.{name}"]
            return found.to(runtime.device, torch.float32, copy=True)

        self._patch_weight = embedding("patch_embedding.weight").to(runtime.dtype)
        self._positions = embedding("position_embedding.weight")
        self._positions[0] += embedding("class_embedding")
        self._cells = math.isqrt(len(self._positions) - 1)
        tower, depth = clip_tower(weights, _VISION, config, heads=12)
        self._eps = tower.design.eps
        self._first_norm, self._middle_norm, self._last_norm, self._patch_norm = read(
            f"{_VISION}.pre_layernorm",
            f"{tower.prefix}.{depth // 2}.layer_norm1",
            f"{_VISION}.post_layernorm",
            "layer_norm",
        )
        first, second, last = read(*(f"box_head.dense{index}" for index in range(3)))
        # The last layer stays float32: in bfloat16 an edge would move in steps of several pixels.
        self._box_head = *(each.to(runtime.device, runtime.dtype) for each in (first, second)), last
        self._box_bias = _box_bias(self._cells).to(runtime.device)
        self._class_head = read(
            *(f"class_head.{part}" for part in ("dense0", "logit_shift", "logit_scale"))
        )
        self.layers = Encoder(folder, tower, (depth // 2, depth), runtime, recipe)
        self._text = OwlVitText(folder, weights)
        self._read_prompts(prompts)

    def _read_prompts(self, prompts: Sequence[str]) -> None:
        self.classes = tuple(prompts)
        meanings = [meaning_of(prompt) for prompt in prompts]
        vehicles = {index: one.vehicle for index, one in enumerate(meanings) if one.vehicle}
        wanted = [phrase for one in meanings for phrase in one.phrases]
        phrases = list(dict.fromkeys([*wanted, _RIDER, *vehicles.values()]))
        self._queries = self._text.embed(phrases).to(self.runtime.device)
        self._columns = [[phrases.index(phrase) for phrase in one.phrases] for one in meanings]
        self._rider_column = phrases.index(_RIDER)
        self._vehicle_columns = {index: phrases.index(name) for index, name in vehicles.items()}

    def encode(self, images: Tensor) -> Encoding:
        patch = self._patch_weight.shape[3]
        # Stretched to the trained square: other grids of patches place boxes less well.
        size_hw = (self._cells * patch,) * 2
        pixels = resize_and_normalise(images, size_hw, _CLIP_MEAN, _CLIP_STD, "bicubic")
        tokens = self._positions.repeat(len(images), 1, 1)
        tokens[:, 1:] += embed_patches(pixels, self._patch_weight)
        middle, last = self.layers(self._normed(tokens, self._first_norm))
        # Weather shows halfway up; the last layers have learnt to look past it.
        embedding = self._normed(middle, self._middle_norm)[:, 1:].mean(1)
        last = self._normed(last, self._last_norm)
        return Encoding(embedding, self._normed(last[:, 1:] * last[:, :1], self._patch_norm))

    def _normed(self, tokens: Tensor, norm: Linear) -> Tensor:
        return layer_norm(tokens, tokens.shape[2:], *norm, self._eps)

    def decode(
        self, encoding: Encoding, dropout: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        # The patches share a large offset, and dropping parts of it would drown every score.
        offset = encoding.state.mean(1, keepdim=True)
        patches = offset + drop(encoding.state - offset, _DROPOUT, dropout)
        first, second, third = self._box_head
        xyxy = corners((third(gelu(second(gelu(first(patches))))) + self._box_bias).sigmoid())
        described, shift, scale = (part(patches) for part in self._class_head)
        likeness = normalize(described, dim=2) @ self._queries.T
        by_phrase = ((likeness + shift) * (elu(scale) + 1)).sigmoid()
        all_xyxy = [xyxy]
        all_scores = [torch.stack([by_phrase[..., own].amax(-1) for own in self._columns], -1)]
        for index, column in self._vehicle_columns.items():
            both, score = mount(xyxy, by_phrase[..., self._rider_column], by_phrase[..., column])
            all_xyxy.append(both)
            all_scores.append(pad(score[..., None], (index, len(self.classes) - index - 1)))
        return torch.cat(all_xyxy, 1), torch.cat(all_scores, 1)


def mount(xyxy: Tensor, as_rider: Tensor, as_vehicle: Tensor) -> tuple[Tensor, Tensor]:
    """Each box joined with the best vehicle under it, and the score of the pair: 0 without one.

    `xyxy` is (batch, n, 4) and the scores are (batch, n). The rows keep their order, so that
    dropout passes can be averaged.
    """
    as_vehicle, best = as_vehicle.topk(min(_MOST_VEHICLES, xyxy.shape[1]))
    vehicles = xyxy.take_along_dim(best[..., None], 1)
    left, top, right, bottom = xyxy[:, :, None].unbind(-1)
    its_left, its_top, its_right, its_bottom = vehicles[:, None].unbind(-1)
    shared_width = right.minimum(its_right) - left.maximum(its_left)
    height = bottom - top
    under = (
        (shared_width > 0.6 * (right - left).minimum(its_right - its_left))
        & (its_top > top)
        & (its_top < bottom)
        & (its_bottom > bottom - 0.1 * height)
        & (its_bottom - its_top < 1.5 * height)
    )
    ridden, choice = (under * as_vehicle[:, None]).max(-1)
    both = enclose(xyxy, vehicles.take_along_dim(choice[..., None], 1))
    return both.where(ridden[..., None] > 0, xyxy), (as_rider * ridden).sqrt()


def _box_bias(cells: int) -> Tensor:
    """(cells², 4) logits of a patch-sized box about each patch's far corner, as in training."""
    edges = torch.arange(1, cells + 1) / cells
    boxes = pad(torch.cartesian_prod(edges, edges).flip(1), (0, 2), value=1 / cells)
    return (boxes + 1e-4).log() - (1e-4 - boxes).log1p()
