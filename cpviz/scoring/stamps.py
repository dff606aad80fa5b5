"""Noticing that files have changed, so that no result is kept under the wrong content."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from cpviz.core.errors import FrameError
from cpviz.data.dataset import Dataset, Entry
from cpviz.data.fingerprints import file_stamp
from cpviz.scoring.store import cache_key

Value = TypeVar("Value")


@dataclass(frozen=True)
class StampedDataset(Dataset):
    """Hashable, and so is an Experiment on it."""

    stamp: str = ""
    """Of the files that are read on demand. What was read on opening is in the other fields."""

    def __hash__(self) -> int:
        return hash((self.name, self.stamp))


def stamped(dataset: Dataset) -> StampedDataset:
    # By name, as hashing a Path costs more than asking the disk about it.
    files = {os.fspath(path): path for entry in dataset.entries for path in _paths(entry)}
    stamp = cache_key([(name, _stamp(path)) for name, path in files.items()])
    return StampedDataset(**{**vars(dataset), "stamp": stamp})


def read_steadily(entry: Entry, read: Callable[[], Value]) -> Value:
    """What `read` gives while none of the entry's files is written to."""
    paths = list(_paths(entry))
    for _ in range(3):
        before, value = list(map(_stamp, paths)), read()
        if before == list(map(_stamp, paths)):
            return value
    raise FrameError(f"The files of {entry.name} keep changing. Run again once they are written.")


def _paths(value: object) -> Iterator[Path]:
    """Of a dataclass, and of those in its fields."""
    for field in vars(value).values():
        if isinstance(field, Path):
            yield field
        elif hasattr(field, "__dataclass_fields__") and not isinstance(field, type):
            yield from _paths(field)


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        return file_stamp(path)
    except FrameError:
        return ()
