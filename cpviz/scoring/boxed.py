"""A frame's boxes and labels, kept beside its record so that judging them anew reads no picture."""

from dataclasses import dataclass

import numpy as np
import torch

from cpviz.core.objects import Objects
from cpviz.core.predictions import BoxPrediction, Prediction
from cpviz.data.dataset import Frame
from cpviz.scoring.packing import pack, unpack
from cpviz.scoring.store import cache_key, store

_ROOM_WITH_ITS_RECORD = 8
"""Times its own, at most. A job that is large for its records must count as large here too."""


@dataclass(frozen=True)
class Boxed:
    prediction: BoxPrediction
    """Without its embedding."""
    objects: Objects | None
    """In the model's classes."""
    scale: tuple[float, float]
    """From working pixels to those of the picture's file."""

    @staticmethod
    def of(frame: Frame, prediction: Prediction) -> "Boxed":
        assert isinstance(prediction, BoxPrediction)
        boxes = BoxPrediction(prediction.xyxy.cpu(), prediction.scores.cpu(), torch.zeros(0))
        return Boxed(boxes, frame.objects, frame.file_scale)

    def keep(self, record_key: str, job_size: int) -> None:
        tensors = {"boxes": self.prediction.xyxy, "scores": self.prediction.scores}
        rest = {"scale": self.scale, **(vars(self.objects) if self.objects is not None else {})}
        tensors |= {
            name: torch.from_numpy(np.array(each, ndmin=1))
            for name, each in rest.items()
            if each is not None
        }
        store("records").put(boxed_key(record_key), pack(tensors), job_size * _ROOM_WITH_ITS_RECORD)

    @staticmethod
    def kept(record_key: str) -> "Boxed | None":
        if not (content := store("records").get(boxed_key(record_key))):
            return None
        tensors = unpack(content)
        boxes = BoxPrediction(tensors.pop("boxes"), tensors.pop("scores"), torch.zeros(0))
        (across, down), objects = tensors.pop("scale").tolist(), None
        if tensors:
            least_height = float(tensors.pop("least_height"))
            arrays = {name: each.numpy() for name, each in tensors.items()}
            objects = Objects(**arrays, least_height=least_height)
        return Boxed(boxes, objects, (across, down))


def boxed_key(record_key: str) -> str:
    return cache_key("boxed", record_key)
