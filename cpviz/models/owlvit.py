"""OWL-ViT, an open-vocabulary detector, with its text encoded once and each picture once."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers.models.clip.tokenization_clip import CLIPTokenizer
from transformers.models.owlvit.modeling_owlvit import OwlViTForObjectDetection

from cpviz.core.errors import CpvizError
from cpviz.models.adapter import BoxAdapter, Encoding, Runtime
from cpviz.models.dropout import drop
from cpviz.models.pictures import resize_and_normalise

_MEAN = (0.48145466, 0.4578275, 0.40821073)
_STD = (0.26862954, 0.26130258, 0.27577711)
_DROPOUT = 0.1


class OwlVitDetector(BoxAdapter):
    def __init__(self, folder: Path, prompts: Sequence[str], runtime: Runtime) -> None:
        self.classes = tuple(prompts)
        self.runtime = runtime
        model = OwlViTForObjectDetection.from_pretrained(folder, dtype=torch.float32)
        model.requires_grad_(False)
        self._queries = _embed_prompts(model, folder, prompts).to(runtime.device)
        del model.owlvit.text_model
        self._model = model.to(runtime.device)
        model.owlvit.vision_model.encoder.to(runtime.dtype)
        self._size_hw = (model.config.vision_config.image_size,) * 2

    def encode(self, images: Tensor) -> Encoding:
        vision = self._model.owlvit.vision_model
        pixels = resize_and_normalise(images, self._size_hw, _MEAN, _STD, "bicubic")
        tokens = vision.pre_layernorm(vision.embeddings(pixels)).to(self.runtime.dtype)
        tokens = vision.post_layernorm(vision.encoder(tokens).last_hidden_state.float())
        patches = self._model.layer_norm(tokens[:, 1:] * tokens[:, :1])
        return Encoding(tokens[:, 1:].mean(1), patches)

    def decode(
        self, encoding: Encoding, dropout: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        patches = drop(encoding.state, _DROPOUT, dropout)
        logits, _ = self._model.class_head(patches, self._queries, None)
        centre, size = (self._model.box_head(patches) + self._model.box_bias).sigmoid().chunk(2, -1)
        return torch.cat([centre - size / 2, centre + size / 2], -1), logits.sigmoid()


def _embed_prompts(model: OwlViTForObjectDetection, folder: Path, prompts: Sequence[str]) -> Tensor:
    tokenizer = CLIPTokenizer.from_pretrained(folder)
    tokens = tokenizer(list(prompts), padding=True, return_tensors="pt")
    if tokens.input_ids.shape[1] > model.config.text_config.max_position_embeddings:
        raise CpvizError("A prompt is too long for OWL-ViT. Shorten it.")
    return normalize(model.owlvit.get_text_features(**tokens).pooler_output, dim=-1)
