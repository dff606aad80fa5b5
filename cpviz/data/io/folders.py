"""Listing folders as people have them: any letter case, hidden litter, unpadded numbers."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from cpviz.core.errors import CpvizError
from cpviz.data.io.images import IMAGE_SUFFIXES

_DIGITS = re.compile(r"([0-9]+)")
_SPLITS_BY_PREFERENCE = (r"val(id(ation)?)?", r"train(ing)?", r"test(ing)?")
_YEAR = r"(20[0-9][0-9])?"
SPLIT_NAME = f"({'|'.join(_SPLITS_BY_PREFERENCE)}){_YEAR}"
_MAX_DEPTH = 6
_LITTER = (
    "__MACOSX", "__pycache__", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information",
)  # fmt: skip


def is_litter(name: str) -> bool:
    """Whether an operating system or a tool left this file or folder behind."""
    return name.startswith(".") or name in _LITTER


def natural_order(name: str) -> tuple[str, str]:
    """A sort key that puts frame 2 before frame 10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(24), name), name


def pairing_key(stem: str) -> str:
    """What a picture's name and its label file's name have in common."""
    return stem.lstrip("0") if stem.isdecimal() else unicodedata.normalize("NFC", stem)


def split_rank(name: str) -> int | None:
    """How well a split suits calibration, 0 being best. None if the name is no split's."""
    for rank, pattern in enumerate(_SPLITS_BY_PREFERENCE):
        if re.fullmatch(pattern + _YEAR, name, re.IGNORECASE):
            return rank
    return None


class Folder:
    """A folder that is listed at most once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name

    @cached_property
    def _listing(self) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(self.path) as found:
                return [item for item in found if not is_litter(item.name)]
        except OSError as error:
            raise CpvizError(f"Cannot list the folder {self.path}: {error.strerror}.") from error

    def _loops(self, item: os.DirEntry[str]) -> bool:
        return item.is_symlink() and self.path.resolve().is_relative_to(Path(item).resolve())

    @cached_property
    def folders(self) -> list["Folder"]:
        names = [item.name for item in self._listing if item.is_dir() and not self._loops(item)]
        return [Folder(self.path / name) for name in sorted(names, key=natural_order)]

    @cached_property
    def images(self) -> list[Path]:
        return self.files(IMAGE_SUFFIXES)

    def files(self, suffixes: Collection[str]) -> list[Path]:
        """Those with one of these lower-case endings, in natural order."""
        endings = tuple(suffixes)
        names = [
            item.name
            for item in self._listing
            if item.name.lower().endswith(endings) and not item.is_dir()
        ]
        return [self.path / name for name in sorted(names, key=natural_order)]

    def child(self, *names: str) -> "Folder | None":
        """The first subfolder of these lower-case names that is there."""
        by_name = {folder.name.lower(): folder for folder in self.folders}
        return next((by_name[name] for name in names if name in by_name), None)

    def file(self, *names: str) -> Path | None:
        """The first file of these lower-case names that is there."""
        by_name = {path.name.lower(): path for path in self.files(names)}
        return next((by_name[name] for name in names if name in by_name), None)

    def walk(self, depth: int = _MAX_DEPTH) -> Iterator["Folder"]:
        """This folder and those below it."""
        yield self
        if depth:
            for folder in self.folders:
                yield from folder.walk(depth - 1)

    def all_files(self, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
        return [path for folder in self.walk() for path in folder.files(suffixes)]

    def preferred_steps(self) -> tuple[str, ...]:
        """The one subfolder to read, if several are called train, val or test.

        A model looks too good on the split that trained it, so splits are never pooled.
        """
        ranked = [(split_rank(folder.name), folder.name) for folder in self.folders]
        splits = [(rank, name) for rank, name in ranked if rank is not None]
        return (min(splits)[1],) if len(splits) > 1 else ()


def label_files(folder: Folder | None, suffixes: Collection[str]) -> dict[str, Path]:
    """A folder's label files by `pairing_key`. A folder that is not there has none."""
    return {pairing_key(path.stem): path for path in folder.files(suffixes)} if folder else {}
