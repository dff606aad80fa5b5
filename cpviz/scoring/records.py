"""What the engine keeps of a scored picture, and its form in the cache."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from cpviz.conformal.rules.rule import Rule
from cpviz.conformal.shift.difficulty import contrast
from cpviz.conformal.shift.methods import SHIFT_METHODS, Signals
from cpviz.conformal.summaries.boxes import summarise_boxes
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.conformal.summaries.scores import Score
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.choices import Shift, Task
from cpviz.core.classes import VOID
from cpviz.core.predictions import BoxPrediction, PixelPrediction, Prediction
from cpviz.data.dataset import Frame
from cpviz.models.training.vae import load_vae, thumbnail


@dataclass(frozen=True)
class Record:
    """One picture, or several joined."""

    summary: Summary
    embedding: Tensor
    """(pictures, d)"""
    thumbnail: Tensor
    """(pictures, 3, 64, 64) so that any VAE can judge them later."""

    @staticmethod
    def of(task: Task, frame: Frame, prediction: Prediction) -> "Record":
        """`frame` holds labels in the model's classes. Only the summary leaves the device."""
        summary = _summarise(task, frame, prediction).to("cpu")
        return Record(summary, prediction.embedding.cpu()[None], thumbnail(frame.image)[None])

    @staticmethod
    def join(records: Sequence["Record"]) -> "Record":
        return Record(
            Summary.join([each.summary for each in records]),
            torch.cat([each.embedding for each in records]),
            torch.cat([each.thumbnail for each in records]),
        )

    def to(self, device: torch.device) -> "Record":
        return Record(self.summary.to(device), self.embedding.to(device), self.thumbnail)

    def signals(self, rule: Rule, shift: Shift, vae: str) -> Signals:
        reconstruction = None
        if SHIFT_METHODS[shift].uses_vae:
            reconstruction = load_vae(vae).losses(self.thumbnail)[0].to(self.summary.device)
        if shift is Shift.ADAPTIVE:
            difficulty = rule.difficulty(
                self.summary, contrast(self.thumbnail).to(self.summary.device)
            )
        else:
            difficulty = self.embedding.new_zeros(self.summary.frames)
        return Signals(difficulty, self.embedding, reconstruction)

    def to_bytes(self) -> bytes:
        own = {"embedding": self.embedding, "thumbnail": self.thumbnail}
        return _pack({**self.summary.columns, **own, "classes": torch.tensor(self.summary.classes)})

    @staticmethod
    def from_bytes(content: bytes) -> "Record":
        tensors = _unpack(content)
        embedding, picture, classes = map(tensors.pop, ("embedding", "thumbnail", "classes"))
        return Record(Summary(len(embedding), int(classes), tensors), embedding, picture)


def prediction_to_bytes(prediction: Prediction) -> bytes:
    return _pack(vars(prediction))


def prediction_from_bytes(content: bytes) -> Prediction:
    tensors = _unpack(content)
    return BoxPrediction(**tensors) if "xyxy" in tensors else PixelPrediction(**tensors)


def _pack(tensors: dict[str, Tensor]) -> bytes:
    arrays = {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()}
    return safetensors.numpy.save(arrays)


def _unpack(content: bytes) -> dict[str, Tensor]:
    arrays = safetensors.numpy.load(content)
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _summarise(task: Task, frame: Frame, prediction: Prediction) -> Summary:
    if isinstance(prediction, BoxPrediction):
        return summarise_boxes(prediction.xyxy, prediction.scores, frame.objects)
    if task is Task.CLASSIFICATION:
        truth = np.full((1, 1), VOID if frame.image_class is None else frame.image_class, np.int16)
        scores = tuple(Score)
    else:
        truth = np.full(frame.image.shape[:2], VOID, np.int16) if frame.mask is None else frame.mask
        scores = (Score.LAC,)
    probabilities = prediction.at(truth.shape)[None]
    return summarise_pixels(
        probabilities, torch.tensor(truth[None]).to(probabilities.device), scores
    )
