"""Tensors and predictions as the bytes that the cache holds."""

from collections.abc import Mapping

import numpy as np
import safetensors.numpy
import torch
import zstandard
from torch import Tensor

from cpviz.core.predictions import BoxPrediction, PixelPrediction, Prediction

_WIDEST_GAP = 18.0
"""In nats below the top class. The grid of thresholds ends at 16."""
_ODDS_OF_CODE = (-_WIDEST_GAP * (torch.arange(256) / 255).square()).exp()


def pack(tensors: Mapping[str, Tensor]) -> bytes:
    arrays = {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()}
    return zstandard.compress(safetensors.numpy.save(arrays), 1)


def unpack(content: bytes) -> dict[str, Tensor]:
    arrays = safetensors.numpy.load(zstandard.decompress(content))
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def pack_prediction(prediction: Prediction, compact: bool) -> tuple[bytes, Prediction]:
    """Also gives the prediction as it will be read back, which is the one to use."""
    if not (compact and isinstance(prediction, PixelPrediction)):
        return pack(vars(prediction)), prediction
    # A byte for each class's distance from the top one, in finer steps where it is a near rival.
    logs = prediction.probabilities.clamp(min=1e-30).log_()
    gaps = logs.sub_(logs.amax(0)).div_(-_WIDEST_GAP)
    codes = gaps.clamp_(max=1).sqrt_().mul_(255).round_().byte()
    # Differences between rows, which wrap around, compress to a third.
    steps = codes.diff(dim=1, prepend=torch.zeros_like(codes[:, :1]))
    content = pack({"steps": steps, "embedding": prediction.embedding})
    return content, PixelPrediction(_probabilities(codes), prediction.embedding)


def unpack_prediction(content: bytes) -> Prediction:
    tensors = unpack(content)
    if "steps" in tensors:
        codes = torch.from_numpy(tensors["steps"].numpy().cumsum(1, np.uint8))
        return PixelPrediction(_probabilities(codes), tensors["embedding"])
    return BoxPrediction(**tensors) if "xyxy" in tensors else PixelPrediction(**tensors)


def _probabilities(codes: Tensor) -> Tensor:
    table = _ODDS_OF_CODE.to(codes.device)
    odds = table.index_select(0, codes.flatten().int()).view(codes.shape)
    return odds.div_(odds.sum(0))
