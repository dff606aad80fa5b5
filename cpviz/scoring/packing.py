"""Tensors and predictions as the bytes that the cache holds."""

from collections.abc import Mapping

import numpy as np
import safetensors.numpy
import torch
import zstandard
from torch import Tensor

from cpviz.core.predictions import BoxPrediction, PixelPrediction, Prediction

_TOP_CODE = 128
"""Part of `Recipe.compact`, so it must never change."""


def pack(tensors: Mapping[str, Tensor]) -> bytes:
    arrays = {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()}
    return zstandard.compress(safetensors.numpy.save(arrays), 1)


def unpack(*contents: bytes, defaults: Mapping[str, np.ndarray] = {}) -> dict[str, Tensor]:
    """The tensors that several have in common are joined along their first axis."""
    decompress = zstandard.ZstdDecompressor().decompress
    every = [{**defaults, **safetensors.numpy.load(decompress(each))} for each in contents]
    first, *others = every
    if others:
        common = set(first).intersection(*others)
        first = {name: np.concatenate([each[name] for each in every]) for name in sorted(common)}
    return {name: torch.from_numpy(array) for name, array in first.items()}


def pack_prediction(prediction: Prediction, compact: bool) -> tuple[bytes, Prediction]:
    """Also gives the prediction as it will be read back, which is the one to use."""
    if not (compact and isinstance(prediction, PixelPrediction)):
        return pack(vars(prediction)), prediction
    codes = to_codes(prediction.probabilities)
    # Differences between rows, which wrap around, compress to a third.
    steps = np.diff(codes.short().byte().cpu().numpy(), axis=1, prepend=np.uint8(0))
    content = pack({"steps": torch.from_numpy(steps), "embedding": prediction.embedding})
    return content, PixelPrediction(from_codes(codes), prediction.embedding)


def unpack_prediction(content: bytes) -> Prediction:
    tensors = unpack(content)
    if "steps" in tensors:
        codes = torch.from_numpy(tensors["steps"].numpy().cumsum(1, np.uint8))
        return PixelPrediction(from_codes(codes.float()), tensors["embedding"])
    return BoxPrediction(**tensors) if "xyxy" in tensors else PixelPrediction(**tensors)


def to_codes(probabilities: Tensor) -> Tensor:
    """A fourth root keeps near rivals to within 2%, and spends few bits on hopeless classes."""
    odds = probabilities / probabilities.amax(0)
    return odds.sqrt_().sqrt_().mul_(_TOP_CODE).round_().clamp_(min=1).contiguous()


def from_codes(codes: Tensor) -> Tensor:
    """Overwrites `codes`."""
    odds = codes.square_().square_()
    return odds.div_(odds.sum(0))
