"""Datasets that can key a job or a cache, because they differ once their files do."""

import dataclasses
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cpviz.core.errors import FrameError
from cpviz.data.dataset import Dataset
from cpviz.data.fingerprints import file_stamp
from cpviz.scoring.store import cache_key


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
    return StampedDataset(**vars(dataset), stamp=stamp)


def _paths(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif dataclasses.is_dataclass(value):
        for field in vars(value).values():
            yield from _paths(field)


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        return file_stamp(path)
    except FrameError:
        return ()
