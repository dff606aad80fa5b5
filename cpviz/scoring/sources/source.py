"""What anything that predicts must supply: a model, a folder of files or a function."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cpviz.core.choices import Mode, Task
from cpviz.core.predictions import Prediction
from cpviz.data.dataset import Dataset, Entry, Frame
from cpviz.data.signature import NO_SIGNATURES
from cpviz.models.recipe import Recipe


@dataclass(frozen=True)
class Identity:
    """All that decides a source's scores. A calibration records it, and is valid for no other."""

    task: Task
    model: str
    """A built-in name, a hub name or a path; for a function, its name."""
    revision: str
    """A hash of the weights, or else of the outputs."""
    classes: tuple[str, ...]
    knows_weights: bool = True
    """If not, another revision may be the same model's outputs for other frames."""
    prompted: bool = False
    """Whether the classes are the model's prompts."""
    mode: Mode = Mode.VANILLA
    tiled: bool = False
    recipe: Recipe | None = None
    """None where outputs are used as they are given."""
    subset: tuple[int, ...] | None = None
    """Which of the model's classes `classes` are, if not all."""
    class_ids: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """What its files call each class, so that later files need no class list."""


class PredictionSource(ABC):
    """Each subclass in this folder is offered every `--model`. Make it a frozen dataclass."""

    fixed = ""
    """Why it cannot be run on other pictures, as in weather. Empty if it can."""
    modes: tuple[Mode, ...] = (Mode.VANILLA,)
    embeds = False
    """Whether predictions carry an embedding, which the alarm and `weighted` need."""

    @classmethod
    @abstractmethod
    def task_of(cls, model: Any) -> Task | None:
        """What `model` is for, as far as it tells. Asked only if `accepts`."""

    @classmethod
    @abstractmethod
    def accepts(cls, model: Any) -> bool:
        """Whether `model`, a text or an object, is of this kind. It may still be faulty."""

    @classmethod
    @abstractmethod
    def open(cls, task: Task, model: Any, dataset: Dataset) -> Self:
        """Raises a CpvizError that names the fault. It is called often, so keep what is slow."""

    @classmethod
    def reopen(cls, like: Identity, model: Any, dataset: Dataset) -> Self:
        """For a calibration, which may supply what `model` leaves unsaid."""
        return cls.open(like.task, model, dataset)

    @property
    @abstractmethod
    def identity(self) -> Identity: ...

    @abstractmethod
    def predict(
        self, entries: Sequence[Entry], frames: Sequence[Frame], seeds: Sequence[int]
    ) -> Sequence[Prediction]:
        """One for each frame, with boxes in the pixels of its image. A FrameError skips a frame."""

    @property
    def task(self) -> Task:
        return self.identity.task

    @property
    def fitted_on(self) -> NDArray[np.uint8]:
        """The signatures of the frames that the model was trained on, as far as they are known."""
        return NO_SIGNATURES

    @property
    def is_fetched(self) -> bool:
        """Whether it can predict without a download."""
        return True

    def fetch(self) -> None:  # noqa: B027
        """Download what it needs to predict."""

    def has_revision(self, recorded: str) -> bool:
        return recorded == self.identity.revision

    def on(self, dataset: Dataset) -> Self:
        """For other frames than it was opened for."""
        return self

    def in_mode(self, mode: Mode) -> Self:
        """For one of `modes`."""
        return self

    def key(self) -> object:
        """All that decides a prediction apart from the frame, as a value with a lasting repr."""
        return self.identity

    def frame_key(self, entry: Entry) -> object:
        """What decides this frame's prediction apart from its picture, such as a file's hash."""
        return None

    def notes(self) -> list[str]:
        """What users should know about these predictions. Shown beside every result."""
        return []
