"""Frames that are already in memory."""

from dataclasses import dataclass, replace

import numpy as np
import PIL.Image

from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Dataset, Entry, Frame, Image
from cpviz.data.fingerprints import content_hash
from cpviz.data.io.images import to_working_image, working_size


@dataclass(frozen=True)
class MemoryEntry(Entry):
    frame: Frame

    def load(self) -> Frame:
        return self.frame

    def fingerprint(self) -> str:
        return content_hash(replace(self.frame, name=""))

    def picture_fingerprint(self) -> str:
        return content_hash(self.frame.image)


def dataset_of_picture(image: Image) -> Dataset:
    """Check it, and scale it down if it is large.

    >>> len(dataset_of_picture(np.zeros((4, 6, 3), np.uint8)))
    1
    """
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise CpvizError(f"The image is {image.dtype} {image.shape}. Pass uint8 (h, w, 3) RGB.")
    frame = Frame("image", image)
    if working_size(size_wh := frame.working_wh) != size_wh:
        frame = Frame(frame.name, to_working_image(PIL.Image.fromarray(image)), original_wh=size_wh)
    entry = MemoryEntry(frame.name, frozenset(), None, 0, frame)
    return Dataset("frames", "Frames in memory", (entry,))
