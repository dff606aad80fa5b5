"""OWL-ViT's text encoder. It runs once for a list of prompts, so it stays on the CPU."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.functional import layer_norm, normalize

from cpviz.core.errors import CpvizError, quoted
from cpviz.models.adapter import Runtime
from cpviz.models.adapters.pretrained import load_tokenizer
from cpviz.models.adapters.transformer.layers import Linear, TorchLayers, clip_tower
from cpviz.models.checkpoints import Checkpoint, read_config
from cpviz.models.inference.compiled import cached
from cpviz.models.prompts import wordings

_TEXT = "owlvit.text_model"
_CPU = Runtime(torch.device("cpu"), torch.float32)


class OwlVitText:
    def __init__(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        self._tokenizer = _tokenizer(folder)
        self._words, self._positions, self._projection = (
            weights[f"{name}.weight"].to(torch.float32, copy=True)
            for name in (
                f"{_TEXT}.embeddings.token_embedding",
                f"{_TEXT}.embeddings.position_embedding",
                "owlvit.text_projection",
            )
        )
        config = read_config(folder).get("text_config", {})
        tower, depth = clip_tower(weights, _TEXT, config, heads=8)
        self._layers = TorchLayers(tower, range(depth), _CPU, causal=True)
        self._norm = Linear.read(weights, f"{_TEXT}.final_layer_norm").to(_CPU.device)
        self._eps = tower.design.eps

    def embed(self, phrases: Sequence[str]) -> Tensor:
        """(phrases, d) unit vectors: the mean over those wordings that the model can read."""
        groups = list(map(self._token_ids, phrases))
        texts = [ids for group in groups for ids in group]
        longest = max(map(len, texts))
        # Attention is causal and the end token is what is read, so the padding needs no mask.
        ids = torch.tensor([ids + [0] * (longest - len(ids)) for ids in texts])
        tokens = self._layers(self._words[ids] + self._positions[:longest])
        ends = tokens[torch.arange(len(ids)), ids.argmax(1)]
        ends = layer_norm(ends, ends.shape[1:], *self._norm, self._eps)
        embedded = normalize(ends @ self._projection.T).split(list(map(len, groups)))
        return normalize(torch.stack([part.mean(0) for part in embedded]))

    def _token_ids(self, phrase: str) -> list[list[int]]:
        most = len(self._positions)
        worded = [self._tokenizer.encode(text).ids for text in wordings(phrase)]
        if len(worded[0]) > most:
            raise CpvizError(
                f"The prompt {quoted(phrase)} is too long: OWL-ViT reads {most - 2} word pieces, "
                f"and it has {len(worded[0]) - 2}. Shorten it."
            )
        return [ids for ids in worded if len(ids) <= most]


def _tokenizer(folder: Path) -> Tokenizer:
    """Only transformers can put it together. It is kept, so later starts skip that import."""

    def assemble() -> bytes:
        from transformers.models.clip.tokenization_clip import CLIPTokenizer

        tokenizer = load_tokenizer(CLIPTokenizer, folder).backend_tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer.to_str().encode()

    return Tokenizer.from_buffer(cached(("tokenizer", Checkpoint.of(folder).revision), assemble))
