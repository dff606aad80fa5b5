"""Frames, and datasets that read them on demand."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.core.objects import Objects

if TYPE_CHECKING:
    from cpviz.data.class_file import ClassQuestion

Image = NDArray[np.uint8]
"""(h, w, 3) RGB."""
DRIVE_RATE = 10
"""Frames a second of KITTI's drives and the generated one."""


@dataclass(frozen=True)
class Frame:
    """A picture with its labels. A label that is None is unknown, which differs from empty."""

    name: str
    image: Image
    """Upright, and scaled down if the file has more pixels than the working limit."""
    mask: NDArray[np.int16] | None = None
    """(h, w) index into the dataset's `mask_classes`, or VOID."""
    objects: Objects | None = None
    image_class: int | None = None
    """Index into the dataset's `image_classes`."""
    original_wh: tuple[int, int] | None = None
    """The file's upright size, where `image` was scaled down. Labels are scaled with it."""

    @property
    def working_wh(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]

    @property
    def file_wh(self) -> tuple[int, int]:
        """The size that results are exported at."""
        return self.original_wh or self.working_wh

    @property
    def file_scale(self) -> tuple[float, float]:
        """From working pixels to those of the picture's file."""
        return self.file_wh[0] / self.working_wh[0], self.file_wh[1] / self.working_wh[1]


@dataclass(frozen=True)
class Entry(ABC):
    """A frame that has not been read yet. Cheap to make, and small enough to send to a worker."""

    name: str
    """Unique in its dataset."""
    labelled: frozenset[Task]
    """The tasks that this frame has labels for."""
    sequence: str | None
    """The drive or video that it belongs to."""
    position: int
    """Its frame number in that sequence."""
    group: str = field(default="", kw_only=True)
    """Frames that share one count once in a calibration. Empty if none is stated."""
    condition: str = field(default="", kw_only=True)
    """The real weather or light, such as "rain" or "night". Empty if it is unknown."""
    timing: tuple[float, float] | None = field(default=None, kw_only=True)
    """The seconds at which a video shows it, and moves on. Without, it goes by DRIVE_RATE."""

    @property
    def seconds(self) -> float:
        """Since the start of its sequence."""
        return self.timing[0] if self.timing else self.position / DRIVE_RATE

    @property
    def end_seconds(self) -> float:
        return self.timing[1] if self.timing else (self.position + 1) / DRIVE_RATE

    @property
    def file_name(self) -> str:
        """What exported labels call the picture."""
        return f"{self.name}.png"

    @abstractmethod
    def load(self) -> Frame:
        """Read the frame, or raise a FrameError that names the file."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of all that `load` depends on, from content and without decoding the picture."""

    def picture_fingerprint(self) -> str:
        """As `fingerprint`, of the picture alone: editing a label leaves it as it is."""
        return self.fingerprint()

    def for_task(self, task: Task) -> "Entry":
        """The same frame, perhaps without the labels of other tasks, which take time to read."""
        return self


@dataclass(frozen=True)
class CocoIds:
    """What the ids in the data's own COCO file stand for. Ids are text: tools mix 1 and "1"."""

    images: tuple[tuple[str, str], ...]
    """Each `image_id` whose picture is there, with its entry's name."""
    categories: tuple[tuple[str, str], ...]
    """Each `category_id` with its name."""


@dataclass(frozen=True)
class Dataset:
    name: str
    layout: str
    """In words, such as "KITTI semantics"."""
    entries: tuple[Entry, ...]
    mask_classes: tuple[str, ...] = ()
    object_classes: tuple[str, ...] = ()
    image_classes: tuple[str, ...] = ()
    renames: Mapping[str, str | None] = field(default_factory=dict)
    """The user's map from these classes to a model's; None leaves a class out."""
    dynamic: frozenset[str] | None = None
    """The classes that the user marked as dynamic; None decides by name."""
    generated: bool = False
    costly_frames: int | None = None
    """Unless a limit is set, only the first so many are put in weather or run in a slow mode."""
    notes: tuple[str, ...] = ()
    """What the reader chose, assumed or left out. Shown wherever a result is."""
    coco_ids: CocoIds | None = None
    question: "ClassQuestion | None" = field(default=None, compare=False)
    """About labels that stay unread until it is answered, while the data's others are read."""

    def __len__(self) -> int:
        return len(self.entries)

    def classes(self, task: Task) -> tuple[str, ...]:
        return {
            Task.SEGMENTATION: self.mask_classes,
            Task.DETECTION: self.object_classes,
            Task.CLASSIFICATION: self.image_classes,
        }[task]

    def labelled(self, task: Task) -> tuple[Entry, ...]:
        return tuple(entry for entry in self.entries if task in entry.labelled)

    @property
    def has_labels(self) -> bool:
        return any(entry.labelled for entry in self.entries)

    @property
    def conditions(self) -> tuple[str, ...]:
        """The real conditions that its frames are known to show."""
        return tuple(sorted({entry.condition for entry in self.entries} - {""}))

    def require(self, task: Task, remedy: str = "") -> None:
        """Unless it has labels for the task, say why not. `remedy` is for data without any."""
        if any(task in entry.labelled for entry in self.entries):
            return
        if self.question:
            raise self.question
        has = " and ".join(str(other) for other in Task if self.labelled(other))
        lack = f"{self.name} has no labels for {task}" + (f", only for {has}." if has else ".")
        raise CpvizError(" ".join(filter(None, (lack, *self.notes, "" if has else remedy))))

    def noting(self, *notes: str) -> Self:
        """With these notes too. They may quote a file's name that is no valid text."""
        texts = (note.encode(errors="backslashreplace").decode() for note in notes)
        return replace(self, notes=(*self.notes, *texts))
