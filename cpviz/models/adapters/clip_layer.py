"""The transformer layer that CLIPSeg and OWL-ViT share, rebuilt for inference."""

from typing import Any

import torch
from torch import Tensor

from cpviz.models.adapters.layers import Dense, attend, in_pieces

# Quick GELU, x·sigmoid(cx), is swish(cx)/c: with c in the weights, one operation replaces three.
CLIP_ACTIVATIONS = {"quick_gelu": ("swish", 1.702), "relu": ("relu", 1.0)}


class ClipLayer:
    """The two branches of a transformer layer: float32 in, the runtime's precision out."""

    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self.first_norm, self.second_norm = layer.layer_norm1, layer.layer_norm2
        self._heads = attention.num_heads
        parts = (attention.q_proj, attention.scale), (attention.k_proj, 1), (attention.v_proj, 1)
        self._project = Dense(
            torch.cat([part.weight * scale for part, scale in parts]),
            torch.cat([part.bias * scale for part, scale in parts]),
            dtype,
        )
        self._merge = Dense(attention.out_proj.weight, attention.out_proj.bias, dtype)
        activation, scale = CLIP_ACTIVATIONS[mlp.config.hidden_act]
        self._widen = Dense(mlp.fc1.weight * scale, mlp.fc1.bias * scale, dtype, activation)
        self._narrow = Dense(mlp.fc2.weight / scale, mlp.fc2.bias, dtype)

    def attention(self, tokens: Tensor) -> Tensor:
        queries, keys, values = self._project(tokens).chunk(3, -1)
        return self._merge(attend(queries, keys, values, self._heads))

    def mlp(self, tokens: Tensor) -> Tensor:
        return in_pieces(lambda piece: self._narrow(self._widen(piece)), tokens, size=1, dim=0)
