"""Predictions that were saved to files."""

import functools
import threading
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, quoted
from cpviz.core.file_hashes import file_hash
from cpviz.core.predictions import Prediction
from cpviz.data.dataset import Dataset, Entry, Frame
from cpviz.scoring.sources.outside.class_names import ClassNames
from cpviz.scoring.sources.outside.finding import Found, holds, required
from cpviz.scoring.sources.outside.pairing import pair_by_name
from cpviz.scoring.sources.source import Identity, PredictionSource
from cpviz.scoring.store import cache_key

Item = TypeVar("Item")
_FILES_IN_A_REVISION = 8
_opening = threading.RLock()
"""Pages and jobs ask at once, and a large file should be read once."""


@dataclass(frozen=True, eq=False)
class _Frames:
    """A dataset as a key that costs nothing to compare."""

    dataset: Dataset

    def __hash__(self) -> int:
        return len(self.dataset)

    def __eq__(self, other: object) -> bool:
        assert isinstance(other, _Frames)
        mine, theirs = self.dataset, other.dataset
        return mine.entries is theirs.entries and mine.coco_ids is theirs.coco_ids


@dataclass(frozen=True, eq=False)
class FileSource(PredictionSource):
    """Equal for as long as the files and their frames are the same."""

    asked_task: Task
    found: Found
    beside: ClassNames
    dataset: Dataset = field(repr=False)
    like: Identity | None

    suffixes: ClassVar[tuple[str, ...]]
    when_missing: ClassVar[str]
    """What becomes of frames without a prediction."""
    fixed = "These predictions are read from files, so the model cannot be run again."

    @property
    @abstractmethod
    def classes(self) -> tuple[str, ...]: ...

    @abstractmethod
    def prediction(self, key: str | None, frame: Frame) -> Prediction:
        """For one of `keys`, or for a frame that has none."""

    @abstractmethod
    def doubts(self) -> list[str]:
        """Notes on the content. Raises a CpvizError where it is certainly wrong."""

    @property
    def keys(self) -> Collection[str]:
        """What the predictions call their frames."""
        return self.found.files

    @property
    def class_ids(self) -> tuple[str, ...]:
        return ()

    def pair(self) -> dict[str, str]:
        return pair_by_name(self.keys, self.dataset.entries, self.found.name)

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return holds(model, cls.suffixes)

    @classmethod
    def open(cls, task: Task, model: Any, dataset: Dataset) -> Self:
        return cls._open(task, required(model), dataset, None)

    @classmethod
    def reopen(cls, like: Identity, model: Any, dataset: Dataset) -> Self:
        return cls._open(like.task, required(model), dataset, like)

    @classmethod
    def _open(cls, task: Task, found: Found, dataset: Dataset, like: Identity | None) -> Self:
        with _opening, found.reading():
            return _opened(cls, task, found, ClassNames.beside(found), _Frames(dataset), like)

    def on(self, dataset: Dataset) -> Self:
        if dataset.entries is self.dataset.entries:
            return self
        other = self._open(self.asked_task, self.found, dataset, self.like)
        own = {self.pairs.get(entry.name): entry for entry in self.dataset.entries}
        for entry in dataset.entries:
            rival = own.get(key) if (key := other.pairs.get(entry.name)) else None
            if rival and rival.picture_fingerprint() != entry.picture_fingerprint():
                raise CpvizError(
                    f"{quoted(key)} in {self.found.name} may be a frame of {self.dataset.name} or "
                    f"another of {dataset.name}. Give their frames different names."
                )
        if other.classes != self.classes:
            raise CpvizError(
                f"{self.dataset.name} and {dataset.name} name the class ids of {self.found.name} "
                f"differently. Put its own list beside it, as {self.found.path.stem}.names."
            )
        return other

    @cached_property
    def pairs(self) -> Mapping[str, str]:
        """Each frame's key, by the frame's name."""
        if not (pairs := self.pair()):
            raise CpvizError(
                f"{self.found.name} is for none of the frames of {self.dataset.name}: it has "
                f"{quoted(next(iter(self.keys)))}, and the data has {self.frame_example}. Choose "
                "the data that was predicted, or name the predictions after its frames."
            )
        return pairs

    @property
    def frame_example(self) -> str:
        return quoted(self.dataset.entries[0].name)

    @cached_property
    def identity(self) -> Identity:
        some = spread(list(self.found.files.values()), _FILES_IN_A_REVISION)
        return Identity(
            self.asked_task,
            self.found.name,
            cache_key(len(self.found.files), *map(file_hash, some)),
            self.classes,
            knows_weights=False,
            class_ids=self.class_ids,
        )

    def key(self) -> object:
        return type(self).__name__, self.task, self.classes

    def predict(
        self, entries: Sequence[Entry], frames: Sequence[Frame], seeds: Sequence[int]
    ) -> Sequence[Prediction]:
        keys = (self.pairs.get(entry.name) for entry in entries)
        with self.found.reading():
            return list(map(self.prediction, keys, frames))

    def notes(self) -> list[str]:
        return list(self._notes)

    @cached_property
    def _notes(self) -> list[str]:
        name, notes = self.found.name, []
        wanted = self.dataset.labelled(self.asked_task) or self.dataset.entries
        if lacking := [entry.name for entry in wanted if entry.name not in self.pairs]:
            notes.append(
                f"{name} has no prediction for {len(lacking):,} of {len(wanted):,} frames, such as "
                f"{lacking[0]}. {self.when_missing}"
            )
        if unused := set(self.keys).difference(self.pairs.values()):
            notes.append(
                f"{name} has predictions for frames that {self.dataset.name} lacks: "
                f"{len(unused):,}, such as {quoted(min(unused))}."
            )
        return [*self.doubts(), *notes]

    @cached_property
    def _state(self) -> str:
        return cache_key(self.key(), self.found, self.class_ids, self.pairs, self.beside)

    def __hash__(self) -> int:
        return hash(self._state)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FileSource) and self._state == other._state


@functools.lru_cache(maxsize=8)
def _opened(
    kind: Any, task: Task, found: Found, beside: ClassNames, frames: _Frames, like: Identity | None
) -> Any:
    if (own := kind.task_of(found.path)) not in (task, None):
        raise CpvizError(f"{found.name} holds predictions for {own}, not for {task}.")
    source = kind(task, found, beside, frames.dataset, like)
    # Every fault shows now. One in the content comes first, as it may explain the others.
    _ = source.identity, source.notes()
    return source


def spread(items: Sequence[Item], most: int) -> Sequence[Item]:
    """Some from all parts.

    >>> list(spread(range(10), 3))
    [0, 4, 8]
    """
    return items[:: max(1, -(-len(items) // most))]
