"""Datasets of frames that are already in memory."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import PIL.Image

from cpviz.core.choices import Task
from cpviz.core.classes import VOID
from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Dataset, Entry, Frame
from cpviz.data.file_entries import labelled_tasks
from cpviz.data.fingerprints import content_hash
from cpviz.data.io.images import check_size, resize_labels, to_working_image, working_size


@dataclass(frozen=True)
class MemoryEntry(Entry):
    frame: Frame

    def load(self) -> Frame:
        return self.frame

    def fingerprint(self) -> str:
        return content_hash(replace(self.frame, name=""))

    def picture_fingerprint(self) -> str:
        return content_hash(self.frame.image)


def dataset_from_frames(
    frames: Iterable[Frame],
    *,
    name: str = "frames",
    mask_classes: Sequence[str] = (),
    object_classes: Sequence[str] = (),
    image_classes: Sequence[str] = (),
    sequence: str | None = None,
) -> Dataset:
    """Check the frames, and scale large ones down. Name a `sequence` if they follow in time.

    >>> frame = Frame("a", np.zeros((4, 6, 3), np.uint8), image_class=1)
    >>> len(dataset_from_frames([frame], image_classes=["cat", "dog"]))
    1
    """
    classes = tuple(mask_classes), tuple(object_classes), tuple(image_classes)
    empty = Dataset(name, "Frames in memory", (), *classes)
    entries = tuple(
        MemoryEntry(
            frame.name,
            labelled_tasks(frame.mask, frame.objects, frame.image_class),
            sequence,
            position,
            _at_working_size(_checked(frame, empty)),
        )
        for position, frame in enumerate(frames)
    )
    for repeated, uses in Counter(entry.name for entry in entries).items():
        if uses > 1:
            raise CpvizError(f"{uses} frames are called '{repeated}'. Give each its own name.")
    return replace(empty, entries=entries)


def _checked(frame: Frame, dataset: Dataset) -> Frame:
    image, mask = np.asarray(frame.image), frame.mask
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise CpvizError(
            f"The image of '{frame.name}' is {image.dtype} {image.shape}. Pass uint8 (h, w, 3) RGB."
        )
    if mask is not None:
        if mask.ndim != 2 or not mask.size:
            raise CpvizError(f"The mask of '{frame.name}' is {mask.shape}. Pass (h, w) indices.")
        check_size(f"The mask of '{frame.name}'", mask.shape[::-1], (image.shape[1], len(image)))
    labels = {
        Task.SEGMENTATION: mask,
        Task.DETECTION: frame.objects.class_id if frame.objects else None,
        Task.CLASSIFICATION: frame.image_class,
    }
    for task, label in labels.items():
        if label is not None:
            indices, count = np.asarray(label), len(dataset.classes(task))
            least = VOID if task == Task.SEGMENTATION else 0
            if indices.dtype.kind not in "iu" or indices.min() < least or indices.max() >= count:
                raise CpvizError(
                    f"The {task} labels of '{frame.name}' run from {indices.min()} to "
                    f"{indices.max()}. Pass whole indices into the {count} classes that you "
                    f"named, and {VOID} for void pixels."
                )
    return replace(frame, image=image, mask=None if mask is None else mask.astype(np.int16))


def _at_working_size(frame: Frame) -> Frame:
    original_wh = frame.working_wh
    size_wh = working_size(original_wh)
    if size_wh == original_wh:
        return frame
    objects, scale = frame.objects, np.divide(size_wh * 2, original_wh * 2, dtype=np.float32)
    if objects is not None:
        xyxy, dont_care = objects.xyxy * scale, objects.dont_care_xyxy * scale
        least = objects.least_height * float(scale[1])
        objects = replace(objects, xyxy=xyxy, dont_care_xyxy=dont_care, least_height=least)
    return replace(
        frame,
        image=to_working_image(PIL.Image.fromarray(frame.image)),
        mask=None if frame.mask is None else resize_labels(frame.mask, size_wh),
        objects=objects,
        original_wh=frame.original_wh or original_wh,
    )
