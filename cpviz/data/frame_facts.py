"""Each frame's group or condition, from where the class file says that it is written."""

import csv
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any, Self

from cpviz.core.classes import spelling
from cpviz.core.errors import CpvizError
from cpviz.data.class_lists import table_cells
from cpviz.data.dataset import Dataset
from cpviz.data.file_entries import printable
from cpviz.data.io.access import may_read
from cpviz.data.io.folders import pairing_key
from cpviz.data.io.images import IMAGE_SUFFIXES
from cpviz.data.io.label_text import read_text

_FRAME_COLUMNS = ("frame", "file name", "filename", "file", "image", "picture", "path", "name")
_FORMS = ({"folder": int}, {"before_last": str}, {"file": str, "column": str})


@dataclass(frozen=True)
class FactSource:
    folder: int = 0
    """Which of the folders in a frame's name, from 1."""
    before_last: str = ""
    """The name up to the last of these."""
    file: str = ""
    column: str = ""

    @classmethod
    def from_table(cls, key: str, table: dict[str, Any]) -> Self:
        types = {name: type(value) for name, value in table.items()}
        if types not in _FORMS or not all(table.values()) or table.get("folder", 1) < 1:
            raise ValueError(
                f'{key} is {{ folder = 1 }}, {{ before_last = "_" }} or '
                '{ file = "frames.csv", column = "weather" }'
            )
        return cls(**table)

    def table(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}

    def values(self, names: Sequence[str], folders: Sequence[Path]) -> list[str]:
        """Empty for a frame that has none. A file is sought in each of the folders."""
        if self.folder:
            return ["".join(name.split("/")[:-1][self.folder - 1 : self.folder]) for name in names]
        if self.before_last:
            return [name.rpartition(self.before_last)[0] for name in names]
        paths = (folder / self.file for folder in folders)
        path = next((each for each in paths if os.path.isfile(each) and may_read(each)), None)  # noqa: PTH113
        if path is None:
            raise CpvizError(f"The class file names {self.file}. Put it in the dataset's folder.")
        value_of = _read_column(path, self.column)
        return [
            next((value_of[key] for key in _endings(name) if key in value_of), "") for name in names
        ]


def _endings(name: str) -> list[tuple[str, ...]]:
    """A frame's path without its suffix, and then with ever fewer of its folders."""
    path = PureWindowsPath(printable(name))
    stem = path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name
    steps = (*path.parts[:-1], pairing_key(stem))
    return [steps[start:] for start in range(len(steps))]


def _read_column(path: Path, column: str) -> dict[tuple[str, ...], str]:
    """By each ending of the frames' paths. An ending that has two values has none."""
    wanted = spelling(column)
    try:
        rows = table_cells(read_text(path), [(n, wanted) for n in _FRAME_COLUMNS if n != wanted])
    except csv.Error as error:
        raise CpvizError(f"{path} is not a table: {error}. Save it as CSV.") from error
    if rows is None:
        raise CpvizError(f"{path} needs the columns 'frame' and '{column}'. Add these headings.")
    whole: dict[tuple[str, ...], str] = {}
    shorter: dict[tuple[str, ...], str] = {}
    for frame, value in rows:
        first, *others = _endings(frame)
        if whole.setdefault(first, value) != value:
            raise CpvizError(f"{path} gives {frame} two values under '{column}'. Keep one.")
        for ending in others:
            shorter[ending] = value if shorter.get(ending, value) == value else ""
    return shorter | whole


def with_groups(dataset: Dataset, source: FactSource, folders: Sequence[Path]) -> Dataset:
    """Groups that fit no frame are refused, as they would leave a false guarantee."""
    groups = source.values([entry.name for entry in dataset.entries], folders)
    if dataset.entries and not any(groups):
        raise CpvizError(
            f"The class file's groups fit no frame, such as {dataset.entries[0].name}. Correct it."
        )
    pairs = zip(dataset.entries, groups, strict=True)
    entries = tuple(replace(entry, group=group or entry.group) for entry, group in pairs)
    return _noting_gaps(replace(dataset, entries=entries), groups, "group")


def with_conditions(dataset: Dataset, source: FactSource, folders: Sequence[Path]) -> Dataset:
    conditions = source.values([entry.name for entry in dataset.entries], folders)
    if source.folder and not any(conditions):
        # One condition's own folder was opened.
        return dataset
    pairs = zip(dataset.entries, map(spelling, conditions), strict=True)
    entries = tuple(replace(entry, condition=name or entry.condition) for entry, name in pairs)
    return _noting_gaps(replace(dataset, entries=entries), conditions, "condition")


def _noting_gaps(dataset: Dataset, values: list[str], fact: str) -> Dataset:
    if gaps := values.count(""):
        return dataset.noting(f"The class file gives no {fact} for {gaps:,} of the frames.")
    return dataset
