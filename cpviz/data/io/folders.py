"""Listing folders as people have them: any letter case, hidden litter, unpadded numbers."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from cpviz.core.errors import CpvizError
from cpviz.data.io.access import is_limited, may_read
from cpviz.data.io.images import IMAGE_SUFFIXES

_DIGITS = re.compile(r"([0-9]+)")
_SPLITS_BY_PREFERENCE = (r"val(id(ation)?)?", r"train(ing)?", r"test(ing)?")
_YEAR = r"(20[0-9][0-9])?"
SPLIT_NAME = f"({'|'.join(_SPLITS_BY_PREFERENCE)}){_YEAR}"
MAX_DEPTH = 6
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
        self._files_by_suffixes: dict[tuple[str, ...], list[Path]] = {}

    @cached_property
    def _listing(self) -> tuple[list[str], list[str], bool]:
        """The names of its folders and of its files, and whether that is all of its files."""
        try:
            with os.scandir(self.path) as found:
                items = [item for item in found if not is_litter(item.name)]
        except OSError as error:
            if not may_read(self.path):
                return [], [], False
            raise CpvizError(f"Cannot list the folder {self.path}: {error.strerror}.") from error
        folders: list[os.DirEntry[str]] = []
        files: list[os.DirEntry[str]] = []
        for item in items:
            is_folder = os.path.isdir(item) if item.is_symlink() else item.is_dir()  # noqa: PTH112
            (folders if is_folder else files).append(item)
        folders, count = [item for item in folders if not self._loops(item)], len(files)
        if is_limited():
            files = list(filter(self._may_read, files))
            # A folder that is refused itself may still lead to what is allowed.
            folders = list(filter(self._may_read, folders)) if may_read(self.path) else folders
        folder_names, file_names = ([item.name for item in each] for each in (folders, files))
        return sorted(folder_names, key=natural_order), file_names, len(files) == count

    @cached_property
    def _resolved(self) -> Path:
        return self.path.resolve()

    def _may_read(self, item: os.DirEntry[str]) -> bool:
        return may_read(self._resolved / item.name, resolved=not item.is_symlink())

    def _loops(self, item: os.DirEntry[str]) -> bool:
        return item.is_symlink() and self._resolved.is_relative_to(Path(item).resolve())

    @property
    def is_whole(self) -> bool:
        """Whether none of its files was refused."""
        return self._listing[2]

    @cached_property
    def folders(self) -> list["Folder"]:
        return [Folder(self.path / name) for name in self._listing[0]]

    @property
    def images(self) -> list[Path]:
        return self.files(IMAGE_SUFFIXES)

    def files(self, suffixes: Collection[str]) -> list[Path]:
        """Those with one of these lower-case endings, in natural order."""
        endings = tuple(suffixes)
        if endings not in self._files_by_suffixes:
            names = (name for name in self._listing[1] if name.lower().endswith(endings))
            paths = [self.path / name for name in sorted(names, key=natural_order)]
            self._files_by_suffixes[endings] = paths
        return self._files_by_suffixes[endings]

    def below(self, *steps: str) -> "Folder":
        """The folder at these steps, whose listing is kept if it has been made."""
        if not steps:
            return self
        known = (folder for folder in self.folders if folder.name == steps[0])
        return next(known, Folder(self.path / steps[0])).below(*steps[1:])

    def at(self, path: Path) -> "Folder":
        is_below = path.is_relative_to(self.path)
        return self.below(*path.relative_to(self.path).parts) if is_below else Folder(path)

    def child(self, *names: str) -> "Folder | None":
        """The first subfolder of these lower-case names that is there."""
        by_name = {folder.name.lower(): folder for folder in self.folders}
        return next((by_name[name] for name in names if name in by_name), None)

    def named(self, names: Collection[str]) -> list[Path]:
        """The files of these lower-case names that are there, in that order."""
        by_name = {path.name.lower(): path for path in self.files(names)}
        return [by_name[name] for name in names if name in by_name]

    def file(self, *names: str) -> Path | None:
        return next(iter(self.named(names)), None)

    def walk(self, depth: int = MAX_DEPTH) -> Iterator["Folder"]:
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


def one_split(images: Sequence[Path], top: Path) -> tuple[tuple[str, ...], Sequence[Path]]:
    """The preferred split's name and pictures, where its folders lie at any depth below `top`."""
    depth = len(top.parts)
    split_of = {
        steps: next((step for step in steps if split_rank(step) is not None), "")
        for steps in {image.parts[depth:-1] for image in images}
    }
    if not (splits := sorted(set(split_of.values()) - {""})):
        return (), images
    best = min(splits, key=lambda split: split_rank(split) or 0)
    return (best,), [image for image in images if split_of[image.parts[depth:-1]] in (best, "")]


def label_files(folder: Folder | None, suffixes: Collection[str]) -> dict[str, Path]:
    """A folder's label files by `pairing_key`. A folder that is not there has none."""
    return {pairing_key(path.stem): path for path in folder.files(suffixes)} if folder else {}
