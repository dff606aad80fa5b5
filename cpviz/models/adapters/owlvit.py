"""OWL-ViT, an open-vocabulary detector, with its text encoded once and each picture once."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad
from transformers.models.clip.tokenization_clip import CLIPTokenizer
from transformers.models.owlvit.modeling_owlvit import OwlViTForObjectDetection

from cpviz.core.errors import CpvizError, quoted
from cpviz.models.adapter import BoxAdapter, Encoding, PromptedAdapter, Runtime
from cpviz.models.adapters.boxes import corners
from cpviz.models.adapters.clip_layer import CLIP_ACTIVATIONS, ClipLayer
from cpviz.models.adapters.pictures import resize_and_normalise
from cpviz.models.adapters.pretrained import load_pretrained, load_tokenizer
from cpviz.models.inference.dropout import drop
from cpviz.models.inference.merging import enclose
from cpviz.models.prompts import meaning_of, wordings

_CLIP_MEAN = (0.48145466, 0.4578275, 0.40821073)
_CLIP_STD = (0.26862954, 0.26130258, 0.27577711)
_DROPOUT = 0.1
_RIDER = "person"
_MOST_VEHICLES = 8


class OwlVitDetector(BoxAdapter, PromptedAdapter):
    """One box a patch, and as many again for each class of rider."""

    def __init__(self, folder: Path, prompts: Sequence[str], runtime: Runtime) -> None:
        self.runtime = runtime
        # Only the encoder is cast: a bfloat16 box head would move edges by several pixels.
        self._model = load_pretrained(OwlViTForObjectDetection, folder, runtime.device)
        self._tokenizer = load_tokenizer(CLIPTokenizer, folder)
        vision = self._model.owlvit.vision_model
        if vision.config.hidden_act not in CLIP_ACTIVATIONS:
            raise CpvizError(f"{folder} is no standard OWL-ViT. Use Google's, or a tuned copy.")
        vision.embeddings.patch_embedding.to(runtime.dtype)
        self._layers = [ClipLayer(layer, runtime.dtype) for layer in vision.encoder.layers]
        del vision.encoder
        self._read_prompts(prompts)

    def _read_prompts(self, prompts: Sequence[str]) -> None:
        self.classes = tuple(prompts)
        meanings = [meaning_of(prompt) for prompt in prompts]
        vehicles = {index: one.vehicle for index, one in enumerate(meanings) if one.vehicle}
        wanted = [phrase for one in meanings for phrase in one.phrases]
        phrases = list(dict.fromkeys([*wanted, _RIDER, *vehicles.values()]))
        self._queries = _embed_phrases(self._model, self._tokenizer, phrases)
        self._columns = [[phrases.index(phrase) for phrase in one.phrases] for one in meanings]
        self._rider_column = phrases.index(_RIDER)
        self._vehicle_columns = {index: phrases.index(name) for index, name in vehicles.items()}

    def encode(self, images: Tensor) -> Encoding:
        vision = self._model.owlvit.vision_model
        # Stretched to the trained square: other grids of patches place boxes less well.
        size_hw = (vision.config.image_size,) * 2
        pixels = resize_and_normalise(images, size_hw, _CLIP_MEAN, _CLIP_STD, "bicubic")
        tokens = vision.embeddings(pixels.to(self.runtime.dtype))
        tokens = vision.pre_layernorm(tokens.float())
        for index, layer in enumerate(self._layers):
            normed = layer.first_norm(tokens)
            if index == len(self._layers) // 2:
                # Weather shows halfway up; the last layers have learnt to look past it.
                embedding = normed[:, 1:].mean(1)
            tokens += layer.attention(normed)
            tokens += layer.mlp(layer.second_norm(tokens))
        tokens = vision.post_layernorm(tokens)
        patches = self._model.layer_norm(tokens[:, 1:] * tokens[:, :1])
        return Encoding(embedding, patches)

    def decode(
        self, encoding: Encoding, dropout: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        # The patches share a large offset, and dropping parts of it would drown every score.
        offset = encoding.state.mean(1, keepdim=True)
        patches = offset + drop(encoding.state - offset, _DROPOUT, dropout)
        xyxy = corners((self._model.box_head(patches) + self._model.box_bias).sigmoid())
        by_phrase = self._model.class_head(patches, self._queries, None)[0].sigmoid()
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


def _embed_phrases(model: Any, tokenizer: Any, phrases: Sequence[str]) -> Tensor:
    """(phrases, d): the mean over those wordings of each phrase that the model can read."""
    most = model.config.text_config.max_position_embeddings
    groups = []
    for phrase in phrases:
        worded = tokenizer(list(wordings(phrase)), verbose=False).input_ids
        if len(worded[0]) > most:
            raise CpvizError(
                f"The prompt {quoted(phrase)} is too long: OWL-ViT reads {most - 2} word pieces, "
                f"and it has {len(worded[0]) - 2}. Shorten it."
            )
        groups.append([ids + [0] * (most - len(ids)) for ids in worded if len(ids) <= most])
    # Attention is causal and the end token is what is read, so the padding needs no mask.
    ids = torch.tensor([ids for group in groups for ids in group], device=model.device)
    embedded = normalize(model.owlvit.get_text_features(ids).pooler_output, dim=-1)
    return torch.stack([part.mean(0) for part in embedded.split(list(map(len, groups)))])
