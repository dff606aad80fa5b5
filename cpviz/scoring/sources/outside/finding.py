"""What a path that is given as a model holds."""

import functools
import os
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.file_entries import printable
from cpviz.data.fingerprints import file_stamp
from cpviz.data.io.archives import is_zip
from cpviz.data.io.folders import Folder
from cpviz.data.io.images import IMAGE_SUFFIXES
from cpviz.data.io.wrapped import Alias
from cpviz.data.io.zip_copies import ZipCopy
from cpviz.models.checkpoints import on_disk
from cpviz.models.registry import BUILT_IN
from cpviz.scoring.store import cache_key

ONNX, ARRAYS, ROWS, JSON = (".onnx",), (".npy", ".npz"), (".txt",), (".json",)
CLASS_LISTS = (
    "classes.toml", "classes.txt", "classes.names", "classes.csv", "class_names.txt", "labels.txt",
    "names.txt", "obj.names", "data.yaml",
)  # fmt: skip
OWN_CLASS_LISTS = (".names", ".classes.txt", "_classes.txt", ".txt", ".yaml")
"""Endings that take the place of the model's own."""
_FILES_CHECKED_AT_EACH_USE = 2000
_REST_PER_CHECK = 20


@dataclass(frozen=True)
class Found:
    """Files of one kind. Equal for as long as none of them changes."""

    path: Path
    """The one file, or the folder that holds many."""
    suffixes: tuple[str, ...]
    stamp: str
    files: Mapping[str, Path] = field(compare=False, repr=False)
    """By their place in the folder, without the suffix."""
    homes: tuple[Path, ...]
    """The folders in which a class list may lie, nearest first."""

    @property
    def name(self) -> str:
        return printable(self.path.name)

    def reading(self) -> AbstractContextManager[None]:
        """Messages name its files from here on, since a server's folders are private."""
        return Alias(f"{self.path.parent}{os.sep}" if self.path.parent.name else "\0", "").reading()


def find(model: Any) -> Found | None:
    """None for what cpviz loads itself: a built-in name, a hub name, a model's folder or a head."""
    if not isinstance(model, str | os.PathLike) or any(
        model in names for names in BUILT_IN.values()
    ):
        return None
    suffix, path = Path(model).suffix.lower(), on_disk(Path(model) if model else "")
    if path is None:
        if suffix in (*ONNX, *ARRAYS, *ROWS, *JSON, ".zip"):
            raise CpvizError(f"{model} does not exist. Check the path.")
        return None
    if (path := path.resolve()).is_dir():
        return _listing(path, path.parent).current()
    if is_zip(path):
        with ZipCopy(path, file_stamp(path)).reading() as content:
            return _listing(content, path.parent).current()
    if suffix in (*ARRAYS, *ROWS):
        raise CpvizError(f"Give the folder that holds {path.name}, with a file for each frame.")
    return _one_file(path, (path.parent,)) if suffix in (*ONNX, *JSON) else None


def holds(model: Any, suffixes: tuple[str, ...]) -> bool:
    return (found := find(model)) is not None and found.suffixes == suffixes


def required(model: Any) -> Found:
    if (found := find(model)) is None:
        raise CpvizError(f"{model} has changed or gone. Check the path.")
    return found


def _one_file(path: Path, homes: tuple[Path, ...]) -> Found:
    return Found(path, (path.suffix.lower(),), cache_key(file_stamp(path)), {"": path}, homes)


class _Listing:
    """Looks at every file at each use; in a large folder, now and then or when files are added."""

    def __init__(self, folder: Path, beside: Path) -> None:
        self._folder, self._beside = folder, beside
        self._last: tuple[Found, dict[Path, object], float] | None = None

    def current(self) -> Found | None:
        if self._last:
            found, stamps, due = self._last
            with suppress(FrameError):
                unchanged = all(file_stamp(path) == stamp for path, stamp in stamps.items())
                if unchanged and time.monotonic() < due:
                    return found
        start, top = time.monotonic(), Folder(self._folder)
        if (top.path / "config.json").exists() or top.files((".safetensors",)):
            return None
        stamps = {each.path: file_stamp(each.path) for each in top.walk()}
        listed = self._list(top)
        if listed and len(listed.files) > _FILES_CHECKED_AT_EACH_USE:
            self._last = listed, stamps, start + _REST_PER_CHECK * (time.monotonic() - start)
        return listed

    def _list(self, top: Folder) -> Found | None:
        single = [*top.all_files(ONNX), *top.all_files(JSON)]
        lists = {*CLASS_LISTS}
        for named in (top.path, *single):
            lists |= {f"{named.stem}{ending}".lower() for ending in OWN_CLASS_LISTS}
        for suffixes in (ONNX, ARRAYS, ROWS, JSON):
            if files := [
                each for each in top.all_files(suffixes) if each.name.lower() not in lists
            ]:
                return self._found(suffixes, files)
        if top.all_files(IMAGE_SUFFIXES):
            raise CpvizError(
                f"{top.name} holds pictures or masks, and no scores. Give it as the data. As the "
                "model, give a COCO results file, or a folder of YOLO rows or of .npy files."
            )
        return None

    def _found(self, suffixes: tuple[str, ...], files: list[Path]) -> Found:
        top = self._folder
        common = Path(os.path.commonpath({str(each.parent) for each in files}))
        inside = (each for each in (common, *common.parents) if each.is_relative_to(top))
        homes = (*inside, self._beside)
        if suffixes in (ONNX, JSON):
            if len(files) > 1:
                raise CpvizError(
                    f"{top.name} holds {len(files):,} {suffixes[0]} files, such as {files[0].name} "
                    f"and {files[1].name}. Give one of them."
                )
            return _one_file(files[0], homes)
        # Folders such as labels/ are no part of a frame's name. A drive's number is.
        depth = len(common.parts) - (common != top and common.name.isdecimal())
        keyed: dict[str, Path] = {}
        for path in files:
            key = printable("/".join(path.parts[depth:]).rpartition(".")[0])
            if keyed.setdefault(key, path) != path:
                raise CpvizError(
                    f"{top.name} has both {keyed[key].name} and {path.name}. Keep one."
                )
        stamp = cache_key([(key, file_stamp(path)) for key, path in keyed.items()])
        return Found(top, suffixes, stamp, keyed, homes)


_listing = functools.lru_cache(maxsize=16)(_Listing)
