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


def build_graph(tower: Tower, span: range, count: int, ranges: Ranges, half: bool) -> Any:
    """As `TorchLayers`, for `count` tokens. With `half`, attention is in bfloat16."""
    ops, (heads, eps, activation) = openvino().opset13, tower.design
    layers = {index: tower.layer(index) for index in span}
    width, attention = len(layers[span.start].merge.bias), "bf16" if half else "f32"
    # Older CPUs have a fast int8 kernel only for convolutions. Those with bfloat16 are all newer.
    dense = _Convolutions() if ranges and not half else _Products()
    given = tokens = ops.parameter([1, count, width])
    log_sizes = ops.parameter([1, 1, 1, count])
    bias = ops.convert(log_sizes, attention)

    def normed(features: Any) -> Any:
        return dense.enter(ops.mvn(features, ops.constant([2]), True, eps, "inside_sqrt"))

    def by_head(features: Any) -> Any:
        features = ops.convert(dense.leave(features), attention)
        return ops.transpose(ops.reshape(features, [0, 0, heads, -1], True), [0, 2, 1, 3])

    for index, layer in layers.items():
        project, merge, widen, narrow = (ranges.get(f"{index}.{part}") for part in layer._fields)
        queries, keys, values = map(by_head, dense(normed(tokens), layer.project, project, 3))
        shares = ops.softmax(ops.add(ops.matmul(queries, keys, False, True), bias), 3)
        attended = ops.transpose(ops.matmul(shares, values, False, False), [0, 2, 1, 3])
        attended = dense.enter(ops.convert(ops.reshape(attended, [0, 0, width], True), "f32"))
        tokens = ops.add(tokens, dense.leave(*dense(attended, layer.merge, merge)))
        (wide,) = dense(normed(tokens), layer.widen, widen)
        wide = ops.gelu(wide, "erf") if activation == "gelu" else ops.swish(wide)
        tokens = ops.add(tokens, dense.leave(*dense(wide, layer.narrow, narrow)))
    return openvino().Model([tokens], [given, log_sizes])


class _Products:
    """Linear layers on (1, tokens, channels)."""

    _channel_shape: tuple[int, ...] = (1, 1, -1)
    _kernel_shape: tuple[int, ...] = ()

    def __init__(self) -> None:
        self._ops = openvino().opset13

    def enter(self, tokens: Any) -> Any:
        return tokens

    def leave(self, features: Any) -> Any:
        return features

    def _multiply(self, features: Any, weight: Any) -> Any:
        return self._ops.matmul(features, weight, False, True)

    def __call__(
        self, features: Any, linear: Linear, inputs: Range | None, parts: int = 1
    ) -> list[Any]:
        """The layer's output in equal parts, in int8 if the range of its inputs is known."""
        ops = self._ops

        def by_channel(values: Tensor) -> Any:
            return _constant(values.reshape(self._channel_shape))

        def kernels(rows: Tensor) -> list[Any]:
            return list(map(_constant, rows.reshape(rows.shape + self._kernel_shape).chunk(parts)))

        if inputs is None:
            weights, bias = kernels(linear.weight), linear.bias
        else:
            levels = ops.multiply(features, by_channel(1 / inputs.step))
            levels = ops.add(levels, by_channel(inputs.zero))
            ends = [_constant(torch.tensor(end).float()) for end in (0, TOP_LEVEL) * 2]
            features = ops.fake_quantize(levels, *ends, TOP_LEVEL + 1)
            whole, scale, bias = quantise(linear, inputs)
            weights = [
                ops.multiply(ops.convert(rows, "f32"), factors)
                for rows, factors in zip(kernels(whole), kernels(scale[:, None]), strict=True)
            ]
        return [
            ops.add(self._multiply(features, weight), by_channel(shift))
            for weight, shift in zip(weights, bias.chunk(parts), strict=True)
        ]


class _Convolutions(_Products):
    """The same on (1, channels, 1, tokens)."""

    _channel_shape, _kernel_shape = (1, -1, 1, 1), (1, 1)

    def enter(self, tokens: Any) -> Any:
        return self._ops.transpose(self._ops.unsqueeze(tokens, 1), [0, 3, 1, 2])

    def leave(self, features: Any) -> Any:
        return self._ops.squeeze(self._ops.transpose(features, [0, 2, 3, 1]), 1)

    def _multiply(self, features: Any, weight: Any) -> Any:
        return self._ops.convolution(features, weight, [1, 1], [0, 0], [0, 0], [1, 1])


def _constant(values: Tensor) -> Any:
    return openvino().op.Constant(values.contiguous().numpy())
