"""A transformer's layers, read straight from a checkpoint, and their forward pass in PyTorch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import gelu, layer_norm, linear, scaled_dot_product_attention, silu

from cpviz.models.adapter import Runtime

_QUICK_GELU = 1.702
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"gelu": gelu, "quick_gelu": silu}


class Linear(NamedTuple):
    weight: Tensor
    bias: Tensor

    @staticmethod
    def read(weights: Mapping[str, Tensor], name: str) -> "Linear":
        """Also a layer norm's factors. It may still point into the checkpoint's file."""
        return Linear(weights[f"{name}.weight"].float(), weights[f"{name}.bias"].float())

    def to(self, device: torch.device, dtype: torch.dtype = torch.float32) -> "Linear":
        return Linear(*(part.to(device, dtype, copy=True) for part in self))

    def times(self, factor: Tensor | float) -> "Linear":
        return Linear((self.weight.T * factor).T, self.bias * factor)

    def after(self, norm: "Linear") -> "Linear":
        return Linear(self.weight * norm.weight, self.bias + self.weight @ norm.bias)

    def __call__(self, features: Tensor) -> Tensor:
        return linear(features.to(self.weight.dtype), *self)


class Layer(NamedTuple):
    """With every constant factor folded in: the norms', the attention's and the activation's."""

    project: Linear
    """To queries, keys and values."""
    merge: Linear
    widen: Linear
    narrow: Linear


class Naming(NamedTuple):
    """What a family's checkpoints call the parts of a layer."""

    norms: tuple[str, str]
    projections: tuple[str, str, str]
    merge: str
    branch_scales: tuple[str, ...] = ()


_CLIP = Naming(
    ("layer_norm1", "layer_norm2"),
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "self_attn.out_proj",
)
DINOV2 = Naming(
    ("norm1", "norm2"),
    ("attention.attention.query", "attention.attention.key", "attention.attention.value"),
    "attention.output.dense",
    ("layer_scale1.lambda1", "layer_scale2.lambda1"),
)


class Design(NamedTuple):
    heads: int
    eps: float
    activation: Literal["gelu", "quick_gelu"]


@dataclass(frozen=True)
class Tower:
    """The layers in a checkpoint whose names start with `prefix`."""

    weights: Mapping[str, Tensor]
    prefix: str
    naming: Naming
    design: Design

    @property
    def size(self) -> int:
        return sum(each.numel() for name, each in self.weights.items() if self.prefix in name)

    def layer(self, index: int) -> Layer:
        prefix, naming = f"{self.prefix}.{index}", self.naming

        def read(*names: str) -> list[Linear]:
            return [Linear.read(self.weights, f"{prefix}.{name}") for name in names]

        first_norm, second_norm = read(*naming.norms)
        query, key, value = read(*naming.projections)
        merge, widen, narrow = read(naming.merge, "mlp.fc1", "mlp.fc2")
        query = query.times((self.design.heads / len(query.bias)) ** 0.5)
        project = Linear(*(torch.cat(parts) for parts in zip(query, key, value, strict=True)))
        if naming.branch_scales:
            first, second = (self.weights[f"{prefix}.{name}"] for name in naming.branch_scales)
            merge, narrow = merge.times(first), narrow.times(second)
        if self.design.activation == "quick_gelu":
            # x·sigmoid(cx) is swish(cx)/c, so one operation replaces three.
            widen = widen.times(_QUICK_GELU)
            narrow = Linear(narrow.weight / _QUICK_GELU, narrow.bias)
        return Layer(project.after(first_norm), merge, widen.after(second_norm), narrow)


def clip_tower(
    weights: Mapping[str, Tensor], name: str, config: Mapping[str, Any], heads: int
) -> tuple[Tower, int]:
    """A text or vision tower, and its depth. A config may leave out what has the usual value."""
    design = Design(
        config.get("num_attention_heads", heads),
        config.get("layer_norm_eps", 1e-5),
        config.get("hidden_act", "quick_gelu"),
    )
    if design.activation not in _ACTIVATIONS:
        raise ValueError(f"its activation, {design.activation}, is not the standard one")
    tower = Tower(weights, f"{name}.encoder.layers", _CLIP, design)
    return tower, config.get("num_hidden_layers", 12)


class TorchLayers:
    """Some of a tower's layers. The running sum stays float32, so rounding does not pile up."""

    def __init__(self, tower: Tower, span: range, runtime: Runtime, causal: bool = False) -> None:
        self._design, self._causal = tower.design, causal
        self.layers = [
            Layer(*(part.to(runtime.device, runtime.dtype) for part in tower.layer(index)))
            for index in span
        ]

    def __call__(self, tokens: Tensor, log_sizes: Tensor | None = None) -> Tensor:
        """`log_sizes` is (batch, 1, 1, tokens): how many patches each token stands for."""
        heads, eps, activation = self._design
        for layer in self.layers:
            projected = layer.project(layer_norm(tokens, tokens.shape[2:], eps=eps))
            queries, keys, values = projected.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
            bias = None if log_sizes is None else log_sizes.to(keys.dtype)
            attended = scaled_dot_product_attention(
                queries, keys, values, bias, is_causal=self._causal, scale=1.0
            )
            tokens = tokens + layer.merge(attended.transpose(1, 2).flatten(2))
            wide = layer.widen(layer_norm(tokens, tokens.shape[2:], eps=eps))
            tokens += layer.narrow(_ACTIVATIONS[activation](wide))
        return tokens
