"""A frame that is a picture file, with labels in any format."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from pathlib import Path, PurePosixPath
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from cpviz.core.choices import Task
from cpviz.data.boxes import BoxSource, to_objects
from cpviz.data.dataset import Entry, Frame
from cpviz.data.fingerprints import content_hash
from cpviz.data.io.images import Size, read_image, resize_labels


class MaskSource(Protocol):
    """A frozen dataclass whose fields are all that `read` depends on."""

    def read(self, size_wh: Size) -> NDArray[np.int16]: ...


@dataclass(frozen=True)
class FrameFiles:
    """What a reader found for one picture."""

    image: Path
    mask: MaskSource | None = None
    boxes: BoxSource | None = None
    image_class: int | None = None


@dataclass(frozen=True)
class FileEntry(Entry):
    files: FrameFiles

    @property
    def file_name(self) -> str:
        return str(PurePosixPath(self.name).with_name(printable(self.files.image.name)))

    def bare(self) -> "FileEntry":
        """The picture without its labels."""
        return replace(self, labelled=frozenset(), files=FrameFiles(self.files.image))

    def for_task(self, task: Task) -> "FileEntry":
        mask = self.files.mask if task is Task.SEGMENTATION else None
        boxes = self.files.boxes if task is Task.DETECTION else None
        return replace(self, files=replace(self.files, mask=mask, boxes=boxes))

    def load(self) -> Frame:
        image, original_wh = read_image(self.files.image)
        working_wh = image.shape[1], image.shape[0]
        mask, boxes = self.files.mask, self.files.boxes
        objects = None
        if boxes:
            objects = to_objects(
                boxes.read(original_wh), original_wh, working_wh, boxes.least_height
            )
        return Frame(
            name=self.name,
            image=image,
            mask=resize_labels(mask.read(original_wh), working_wh) if mask else None,
            objects=objects,
            image_class=self.files.image_class,
            original_wh=None if original_wh == working_wh else original_wh,
        )

    def fingerprint(self) -> str:
        return content_hash(self.files)

    def picture_fingerprint(self) -> str:
        return content_hash(self.files.image)


def labelled_tasks(mask: object, boxes: object, image_class: object) -> frozenset[Task]:
    return _tasks(mask is not None, boxes is not None, image_class is not None)


@cache
def _tasks(*is_labelled: bool) -> frozenset[Task]:
    """One set for all frames that have the same kinds of label."""
    tasks = Task.SEGMENTATION, Task.DETECTION, Task.CLASSIFICATION
    return frozenset(compress(tasks, is_labelled))


def file_entries(
    found: Sequence[FrameFiles], root: Path, places: Sequence[tuple[str | None, int]] | None = None
) -> tuple[FileEntry, ...]:
    """Entries named by their path below `root`. `places` gives each one's sequence and position."""
    names = frame_names([files.image for files in found], root)
    places = places or [(None, index) for index in range(len(found))]
    return tuple(
        FileEntry(name, labelled_tasks(files.mask, files.boxes, files.image_class), *place, files)
        for name, files, place in zip(names, found, places, strict=True)
    )


def frame_names(images: Sequence[Path], root: Path) -> list[str]:
    """Without the suffix, unless that is all that tells two files apart."""
    depth = len(root.parts)
    names = [printable("/".join(image.parts[depth:])) for image in images]
    stems = [name.rpartition(".")[0] for name in names]
    uses = Counter(stems)
    return [stem if uses[stem] == 1 else name for name, stem in zip(names, stems, strict=True)]


def printable(name: str) -> str:
    """A name from the file system, as the same text on every system."""
    return unicodedata.normalize("NFC", name).encode(errors="backslashreplace").decode()
