"""A transformer's layers as an OpenVINO graph.

Writing the graph down takes a fraction of a second. Converting the stock model takes many, and
needs transformers, whose import alone would double the dashboard's start.
"""

from typing import Any

import torch
from torch import Tensor

from cpviz.models.adapters.transformer.int8 import TOP_LEVEL, Range, Ranges, quantise
from cpviz.models.adapters.transformer.layers import Linear, Tower
from cpviz.models.inference.compiled import openvino


def build_graph(tower: Tower, span: range, count: int, ranges: Ranges, attention: str) -> Any:
    """As `TorchLayers`, for `count` tokens. `attention` is its precision: "bf16" or "f32"."""
    ops, (heads, eps, activation) = openvino().opset13, tower.design
    layers = {index: tower.layer(index) for index in span}
    width = len(layers[span.start].merge.bias)
    given = tokens = ops.parameter([1, count, width])
    log_sizes = ops.parameter([1, 1, 1, count])
    bias = ops.convert(log_sizes, attention)

    def normed(features: Any) -> Any:
        return ops.mvn(features, ops.constant([2]), True, eps, "inside_sqrt")

    def by_head(features: Any) -> Any:
        split = ops.reshape(ops.convert(features, attention), [0, 0, heads, width // heads], True)
        return ops.transpose(split, [0, 2, 1, 3])

    for index, layer in layers.items():
        project, merge, widen, narrow = (ranges.get(f"{index}.{part}") for part in layer._fields)
        queries, keys, values = map(by_head, _linear(normed(tokens), layer.project, project, 3))
        shares = ops.softmax(ops.add(ops.matmul(queries, keys, False, True), bias), 3)
        attended = ops.transpose(ops.matmul(shares, values, False, False), [0, 2, 1, 3])
        attended = ops.convert(ops.reshape(attended, [0, 0, width], True), "f32")
        tokens = ops.add(tokens, *_linear(attended, layer.merge, merge))
        (wide,) = _linear(normed(tokens), layer.widen, widen)
        wide = ops.gelu(wide, "erf") if activation == "gelu" else ops.swish(wide)
        tokens = ops.add(tokens, *_linear(wide, layer.narrow, narrow))
    return openvino().Model([tokens], [given, log_sizes])


def _linear(features: Any, linear: Linear, inputs: Range | None, parts: int = 1) -> list[Any]:
    """The layer's output in equal parts, in int8 if the range of its inputs is known."""
    ops = openvino().opset13
    if inputs is None:
        weights, bias = list(map(_constant, linear.weight.chunk(parts))), linear.bias
    else:
        levels = ops.multiply(features, _constant(1 / inputs.step[None, None]))
        levels = ops.add(levels, _constant(inputs.zero[None, None]))
        ends = [_constant(torch.tensor(end).float()) for end in (0, TOP_LEVEL) * 2]
        features = ops.fake_quantize(levels, *ends, TOP_LEVEL + 1)
        whole, scale, bias = quantise(linear, inputs)
        weights = [
            ops.multiply(ops.convert(_constant(rows), "f32"), _constant(factors[:, None]))
            for rows, factors in zip(whole.chunk(parts), scale.chunk(parts), strict=True)
        ]
    return [
        ops.add(ops.matmul(features, weight, False, True), _constant(shift[None, None]))
        for weight, shift in zip(weights, bias.chunk(parts), strict=True)
    ]


def _constant(values: Tensor) -> Any:
    return openvino().op.Constant(values.contiguous().numpy())
