"""Saved detections, and the signs that they are misread."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cpviz.conformal.summaries.boxes import MATCH_IOU
from cpviz.core.choices import Task
from cpviz.core.geometry import box_iou
from cpviz.core.pipelining import surviving
from cpviz.core.predictions import BoxPrediction
from cpviz.data.dataset import Entry, Frame
from cpviz.data.io.images import Size
from cpviz.scoring.sources.outside.class_names import BoxClasses
from cpviz.scoring.sources.outside.files import FileSource, spread
from cpviz.scoring.sources.outside.outputs import Rows, box_prediction, require_pixels

ENOUGH_BOXES = 10
_FRAMES_LOOKED_AT = 12
_OVERHANG = 0.05
"""Detectors that do not clip overshoot a picture's edge by less than this share of it."""
Sampled = Sequence[tuple[Frame, NDArray[Any]]]
"""Frames with their boxes, in the pixels of their files."""


class BoxFiles(FileSource):
    when_missing = "They count as frames without detections, whose objects are missed."

    @property
    @abstractmethod
    def box_classes(self) -> BoxClasses: ...

    @abstractmethod
    def rows(self, key: str, size_wh: Size) -> Rows:
        """In the pixels of a picture of this size."""

    @abstractmethod
    def own_doubts(self, sampled: Sampled) -> list[str]: ...

    @classmethod
    def task_of(cls, model: Any) -> Task:
        return Task.DETECTION

    @property
    def classes(self) -> tuple[str, ...]:
        return self.box_classes.names

    @cached_property
    def class_ids(self) -> tuple[str, ...]:
        return self.box_classes.ids

    def prediction(self, key: str | None, frame: Frame) -> BoxPrediction:
        rows = Rows.none() if key is None else self.rows(key, frame.file_wh)
        xyxy, scores = rows.by_box(len(self.classes))
        return box_prediction(_at_working_size(xyxy, frame), scores, self.found.name)

    def doubts(self) -> list[str]:
        name, entries = self.found.name, [e for e in self.dataset.entries if e.name in self.pairs]
        sampled = [
            (frame, self.rows(self.pairs[entry.name], frame.file_wh).xyxy)
            for entry in spread(entries, _FRAMES_LOOKED_AT)
            if isinstance(frame := surviving(_load, entry), Frame)
        ]
        require_pixels(np.concatenate([Rows.none().xyxy, *(xyxy for _, xyxy in sampled)]), name)
        notes = self.own_doubts(sampled)
        objects = sum(len(frame.objects or ()) for frame, _ in sampled)
        if (outside := share_outside(sampled)) > 0.25:
            notes.append(
                f"About {outside:.0%} of the boxes of {name} reach well beyond their picture. "
                "Check their form, and that they are for the picture's own size."
            )
        elif objects >= ENOUGH_BOXES and objects_hit(sampled) < 0.1 * objects:
            notes.append(
                f"Hardly any box of {name} lies on a labelled object. Check their form, that they "
                "are for the picture's own size, and that each is given to the right frame."
            )
        if not self.box_classes.listed:
            notes.append(
                f"No class list is beside {name}, so a class that it never detects is not judged."
            )
        return notes


def _load(entry: Entry) -> Frame:
    return entry.load()


def _at_working_size(xyxy: NDArray[Any], frame: Frame) -> NDArray[Any]:
    return xyxy * np.divide(frame.working_wh * 2, frame.file_wh * 2)


def share_outside(sampled: Sampled) -> float:
    outside = [
        (np.abs(xyxy / (frame.file_wh * 2) - 0.5) > 0.5 + _OVERHANG).any(1)
        for frame, xyxy in sampled
    ]
    return sum(int(each.sum()) for each in outside) / max(1, sum(each.size for each in outside))


def objects_hit(sampled: Sampled) -> int:
    """How many labelled objects have a box of any class on them."""
    overlaps = (
        box_iou(torch.tensor(_at_working_size(xyxy, frame)), torch.tensor(frame.objects.xyxy))
        for frame, xyxy in sampled
        if frame.objects
    )
    return sum(int((each >= MATCH_IOU).any(0).sum()) for each in overlaps)
