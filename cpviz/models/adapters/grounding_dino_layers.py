"""Grounding DINO's encoder and decoder layers, for pictures and a prompt that have no padding."""

from typing import Any

import torch
from torch import Tensor, nn

from cpviz.models.adapters.deformable import Atlas, DeformableAttention
from cpviz.models.adapters.pieces import in_pieces
from cpviz.models.inference.dropout import drop

_DROPOUT = 0.1
_CACHED_CELLS = 1024


def _mlp(layer: Any) -> nn.Module:
    is_relu = isinstance(layer.activation_fn, nn.ReLU)
    return nn.Sequential(layer.fc1, nn.ReLU(True) if is_relu else layer.activation_fn, layer.fc2)


class _Fusion:
    """Attention both ways between some ten thousand cells and a dozen words.

    The stock layer projects every cell three times to four times its width. Those projections
    are linear, so they are applied on the words' side instead, where they cost almost nothing.
    """

    def __init__(self, stock: Any, dtype: torch.dtype) -> None:
        self._stock, self._attention = stock, stock.attn
        stock.layer_norm_vision.to(dtype)

    def _by_head(self, tensor: Tensor, dim: int) -> Tensor:
        return tensor.unflatten(dim, (self._attention.num_heads, -1))

    def __call__(self, cells: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
        stock, attention, by_head = self._stock, self._attention, self._by_head
        cells, words = stock.layer_norm_vision(cells), stock.layer_norm_text(words)

        keys = by_head(attention.text_proj(words), 2) * attention.scale
        probes = torch.einsum("bwhk,hkd->bhwd", keys, by_head(attention.vision_proj.weight, 0))
        biases = torch.einsum("bwhk,hk->bhw", keys, by_head(attention.vision_proj.bias, 0))
        affinity = probes.flatten(1, 2).to(cells.dtype) @ cells.mT
        affinity = by_head(affinity, 1) + biases[..., None]  # (batch, heads, words, cells)

        pooled = by_head(affinity.softmax(3).flatten(1, 2).to(cells.dtype) @ cells, 1).float()
        values = attention.values_vision_proj
        seen = torch.einsum("bhwd,hkd->bwhk", pooled, by_head(values.weight, 0)).flatten(2)
        new_words = words + stock.text_param * attention.out_text_proj(seen + values.bias)

        output = attention.out_vision_proj
        messages = torch.einsum(
            "bwhk,dhk->bhwd",
            by_head(attention.values_text_proj(words), 2),
            by_head(output.weight, 1),
        )
        # Each head's weights sum to one, so the heads can carry the bias between them.
        messages = stock.vision_param * (messages + output.bias / attention.num_heads)
        heeded = affinity.softmax(2).flatten(1, 2).to(cells.dtype).mT
        return cells.baddbmm_(heeded, messages.flatten(1, 2).to(cells.dtype)), new_words


class EncoderLayer:
    """Cells are in the runtime's precision and words in float32."""

    def __init__(self, stock: Any, dtype: torch.dtype) -> None:
        self.fuse = _Fusion(stock.fusion_layer, dtype)
        self.enhance_words = stock.text_enhancer_layer
        self._stock = stock.deformable_layer.to(dtype)
        self._attention = DeformableAttention(self._stock.self_attn, dtype)
        self._mlp = _mlp(self._stock)

    def enhance_cells(
        self, cells: Tensor, positions: Tensor, centres: Tensor, atlas: Atlas
    ) -> Tensor:
        table = self._attention.table(cells, atlas)

        def enhance(cells: Tensor, positions: Tensor, centres: Tensor) -> Tensor:
            attended = self._attention(cells + positions, centres, table, atlas)
            cells = self._stock.self_attn_layer_norm(attended.add_(cells))
            return self._stock.final_layer_norm(self._mlp(cells).add_(cells))

        return in_pieces(enhance, cells, positions, centres, size=_CACHED_CELLS, dim=1)


class DecoderLayer:
    """The running sum and its norms are float32, the branches in the runtime's precision."""

    def __init__(self, stock: Any, dtype: torch.dtype) -> None:
        self._stock, self._dtype = stock, dtype
        self._among_queries = stock.self_attn.to(dtype)
        self._to_words = stock.encoder_attn_text.to(dtype)
        self.to_cells = DeformableAttention(stock.encoder_attn, dtype)
        self._mlp = _mlp(stock).to(dtype)

    def __call__(
        self,
        queries: Tensor,
        positions: Tensor,
        boxes: Tensor,
        words: Tensor,
        table: Tensor,
        atlas: Atlas,
        dropout: torch.Generator | None,
    ) -> Tensor:
        stock, dtype = self._stock, self._dtype
        placed = (queries + positions).to(dtype)
        (change,) = self._among_queries(placed, placed, queries.to(dtype))
        queries = stock.self_attn_layer_norm(queries + drop(change, _DROPOUT, dropout))
        (change,) = self._to_words((queries + positions).to(dtype), words, words)
        queries = stock.encoder_attn_text_layer_norm(queries + drop(change, _DROPOUT, dropout))
        change = self.to_cells((queries + positions).to(dtype), boxes, table, atlas)
        queries = stock.encoder_attn_layer_norm(queries + drop(change, _DROPOUT, dropout))
        change = self._mlp(queries.to(dtype))
        return stock.final_layer_norm(queries + drop(change, _DROPOUT, dropout))
