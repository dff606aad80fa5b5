"""Datasets whose data.yaml says where each split is."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cpviz.core.errors import CpvizError
from cpviz.data.class_lists import yaml_table
from cpviz.data.dataset import Dataset
from cpviz.data.formats.label_kinds import (
    IMAGE_FOLDERS,
    LabelKind,
    label_folders,
    label_kinds,
    masks_beside,
)
from cpviz.data.formats.paired import find_paired, find_paired_splits, read_paired
from cpviz.data.found import Found, Request
from cpviz.data.io.access import may_read
from cpviz.data.io.folders import Folder, split_rank
from cpviz.data.io.label_text import read_text

YAML_SUFFIXES = (".yaml", ".yml")
_KEYS_BY_PREFERENCE = ("val", "validation", "valid", "train", "test")


@dataclass(frozen=True)
class _Split:
    name: str
    images: Sequence[Path]
    folders: Sequence[Folder]
    """That hold the pictures."""
    notes: tuple[str, ...]


def find_ultralytics(root: Folder) -> Found | None:
    files = sorted(root.files(YAML_SUFFIXES), key=lambda file: file.stem not in ("data", "dataset"))
    return next(filter(None, (ultralytics_file(root, file) for file in files)), None)


def ultralytics_file(root: Folder, file: Path, *, may_leave: bool = False) -> Found | None:
    """Only a file that the user opened `may_leave` its folder."""
    try:
        table = yaml_table(read_text(file))
    except (CpvizError, ValueError, RecursionError):
        return None
    if "names" not in table and "nc" not in table:
        return None
    split = _Places(root, table, may_leave).preferred_split(file.name)
    if not split.images:
        found = (find_paired_splits(root) or find_paired(root)) if split.notes else None
        return found and found.noting(*split.notes, f"The splits of {file.name} are not used.")
    parts = [root.child(*IMAGE_FOLDERS), *label_folders(root)]
    kinds = _kinds(root, split.folders)
    near = [root.at(kind.pictures.parent) for kind in kinds if not kind.is_beside]
    return Found(
        root,
        parts,
        partial(_read, root, split, kinds),
        class_folders=[*(f for f in near if f.path != root.path), root, *(k.folder for k in kinds)],
        class_list=file if "names" in table else None,
    )


def _read(root: Folder, split: _Split, kinds: Sequence[LabelKind], request: Request) -> Dataset:
    opened_a_split = request.subfolder_of(root)[1:]
    if opened_a_split and (found := find_paired(root)):
        return found.read(request)
    top = Path(os.path.commonpath([folder.path for folder in split.folders]))
    name = f"{request.name}/{split.name}" if split.name else request.name
    return read_paired(name, split.images, top, kinds, request).noting(*split.notes)


def _kinds(root: Folder, folders: Sequence[Folder]) -> list[LabelKind]:
    """Labels lie beside the last folder that is called images, or beside the pictures."""
    kinds: dict[tuple[Path, object], LabelKind] = {}
    for folder in folders:
        ancestry = (each for each in (folder.path, *folder.path.parents) if each != root.path)
        within = (each for each in ancestry if each not in root.path.parents)
        images = root.at(next((p for p in within if p.name.lower() in IMAGE_FOLDERS), folder.path))
        parallel = label_folders(root if images is root else root.at(images.path.parent))
        for kind in label_kinds(images, parallel) or label_kinds(folder, []):
            kinds.setdefault((kind.folder.path, kind.suffixes), kind)
    return list(kinds.values())


class _Places:
    """Paths as Ultralytics reads them, and as they are once a dataset has moved."""

    def __init__(self, root: Folder, table: dict[str, Any], may_leave: bool) -> None:
        self._root, self._table, self._may_leave = root, table, may_leave
        base = table.get("path")
        self._base = base if isinstance(base, str) else ""

    def preferred_split(self, file_name: str) -> _Split:
        notes = []
        for key in _KEYS_BY_PREFERENCE:
            listed = self._table.get(key) or []
            places = [listed] if isinstance(listed, str) else listed
            places = [place for place in places if isinstance(place, str) and place.strip()]
            found = {place: self._pictures(place) for place in places}
            notes += [
                f"{file_name} gives '{place}' as {key}, but no pictures are there."
                for place, (images, _) in found.items()
                if not images
            ]
            if read := [place for place, (images, _) in found.items() if images]:
                also = key != "train" and listed == self._table.get("train")
                notes.append(
                    f"The {key} split of {file_name} was read: {', '.join(read)}."
                    + (" It is the train split too." if also else "")
                )
                images = list(dict.fromkeys(image for place in read for image in found[place][0]))
                folders = [folder for place in read for folder in found[place][1]]
                return _Split(
                    _label(read[0]) if len(read) == 1 else key, images, folders, (*notes,)
                )
        return _Split("", [], [], (*notes,))

    def _pictures(self, place: str) -> tuple[Sequence[Path], Sequence[Folder]]:
        for path in self._candidates(place):
            with suppress(CpvizError):
                if place.lower().endswith(".txt"):
                    return self._listed(path)
                folder = self._root.at(path)
                folder = folder.child(*IMAGE_FOLDERS) or folder
                masks = masks_beside(folder)
                if images := [image for image in folder.all_files() if image not in masks]:
                    return images, [folder]
        return [], []

    def _listed(self, file: Path) -> tuple[Sequence[Path], Sequence[Folder]]:
        names_in = defaultdict(set)
        for line in filter(None, map(str.strip, read_text(file).splitlines())):
            parent, _, name = line.replace("\\", "/").rpartition("/")
            names_in[parent].add(name)
        images, folders = [], []
        for parent, names in names_in.items():
            for path in self._candidates(parent, file.parent):
                with suppress(CpvizError):
                    folder = self._root.at(path)
                    if found := [image for image in folder.images if image.name in names]:
                        images += found
                        folders.append(folder)
                        break
        return images, folders

    def _candidates(self, place: str, *nearer: Path) -> Iterator[Path]:
        """As written, and then without the folders that led to the dataset on another machine."""
        root = self._root.path
        whole = [_joined(base, place) for base in (*nearer, _joined(root, self._base), root)]
        steps = _steps(f"{self._base}/{place}")
        # A split's own folder stays, or a missing val/images would be read as images.
        splits = [at for at, step in enumerate(steps) if split_rank(step) is not None]
        tails = range(splits[-1] + 1 if splits else len(steps))
        shortened = [root.joinpath(*steps[start:]) for start in tails]
        inside = [path for path in (*whole, *shortened) if path.is_relative_to(root)]
        outside = [path for path in whole if self._may_leave and path not in inside]
        for path in dict.fromkeys((*inside, *outside)):
            if os.path.exists(path) and (path in inside or may_read(path)):  # noqa: PTH110
                yield path


def _joined(base: Path, place: str) -> Path:
    return Path(os.path.normpath(base / place.strip().replace("\\", "/")))


def _steps(place: str) -> list[str]:
    return [step for step in re.split(r"[\\/]", place.strip()) if step not in ("", ".", "..")]


def _label(place: str) -> str:
    own = [step for step in _steps(place)[-2:] if step.lower() not in IMAGE_FOLDERS]
    return own[-1].removesuffix(".txt") if own else ""
