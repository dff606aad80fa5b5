"""The data that a visitor can choose, and opening it.

In the address, a source is a generated set's name, "upload:" and an id, or a path.
"""

import functools
import os
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import streamlit as st

from cpviz.core.choices import Difficulty, Task
from cpviz.core.errors import CpvizError
from cpviz.core.links import CALIBRATION_SUFFIX, UPLOAD
from cpviz.core.storage import home_dir
from cpviz.dashboard.server.hosting import Hosting
from cpviz.dashboard.server.visitor import current_visitor, title_file
from cpviz.data.class_file import ClassFile, read_class_file
from cpviz.data.class_search import named_class_file
from cpviz.data.dataset import Dataset
from cpviz.data.layouts import GENERATED, open_dataset
from cpviz.data.lending import open_with_lent_classes
from cpviz.scoring.stamps import StampedDataset, stamped
from cpviz.scoring.store import cache_key

SCENES, DRIVE = "generated", "generated-drive"
_FRAMES_LISTED_AT_EACH_USE = 500
_REST_PER_LISTING = 10
_SECONDS_TO_DRAW = 0.5


def offered() -> list[str]:
    """The default comes first."""
    return [each for each in _known() if not (is_calibration_file(each) or task_of_upload(each))]


def calibration_files() -> list[str]:
    return list(filter(is_calibration_file, _known()))


def uploads() -> list[str]:
    paths = sorted(current_visitor().uploads_folder.glob("[0-9a-f]*"))
    return [f"{UPLOAD}{path.name}" for path in paths]


def _known() -> list[str]:
    hosting = Hosting.current()
    fetched = [] if hosting.shared else sorted(downloads_dir().glob("kitti_*"))
    opened = st.session_state.get("opened", [])
    return list(dict.fromkeys(map(str, [*hosting.data, *GENERATED, *fetched, *opened, *uploads()])))


def downloads_dir() -> Path:
    return home_dir().resolve() / "downloads"


def label(source: str) -> str:
    if source in GENERATED:
        return generated(source).name
    if source.startswith(UPLOAD):
        with suppress(CpvizError, OSError, ValueError):
            stored = locate(source) if is_calibration_file(source) else locate(source).parent
            if (title := title_file(stored)).exists():
                return f"Upload: {title.read_text(encoding='utf-8')}"
            if is_calibration_file(source):
                return f"Uploaded calibration {locate(source).name[:4]}"
            first, *others = sorted(os.listdir(locate(source)))  # noqa: PTH208
            return f"Upload: {first}" + (f" and {len(others)} more" if others else "")
        return "Upload"
    return Path(source).name or source


def is_calibration_file(source: str) -> bool:
    return source.endswith(CALIBRATION_SUFFIX)


def task_of_upload(source: str) -> Task | None:
    """None unless it is an uploaded model."""
    ending = (task for task in Task if source.startswith(UPLOAD) and source.endswith(f".{task}"))
    return next(ending, None)


def locate(source: str) -> Path:
    """The path behind a source, if this visitor may open it."""
    if not source.startswith(UPLOAD):
        return Hosting.current().reach(source)
    name = source.removeprefix(UPLOAD)
    path = current_visitor().uploads_folder / name
    if not re.fullmatch(r"[0-9a-f]{32}(\.[a-z]+)?", name) or not path.exists():
        raise CpvizError(
            "This upload is not here: it was made in another browser, or has been cleared away. "
            "Upload it again on the Data page."
        )
    return path if is_calibration_file(source) else path / "upload"


def answers_file(source: str) -> Path:
    """Where this visitor's word on the source's classes is kept."""
    name = source if source in GENERATED else str(locate(source))
    return current_visitor().folder / "classes" / f"{cache_key(name)}.toml"


def answers(source: str) -> ClassFile:
    file = answers_file(source)
    return read_class_file(file) if file.exists() else ClassFile()


def open_source(source: str, difficulty: Difficulty = Difficulty.MODERATE) -> StampedDataset:
    """The dataset as it is on disk now, with this visitor's answers about its classes."""
    given = answers(source)
    if source in GENERATED:
        dataset = generated(source)
    else:
        dataset = _listing(_opening(source, difficulty, given)).current()
    if source.startswith(UPLOAD):
        # Marks it as in use, for `uploading.clear_away`.
        with suppress(OSError):
            os.utime(locate(source).parent)
    elif source not in st.session_state.setdefault("opened", []):
        st.session_state["opened"].append(source)
    if given.renames or given.dynamic is not None:
        return replace(dataset, renames=given.renames, dynamic=given.dynamic)
    return dataset


@functools.cache
def generated(source: str) -> StampedDataset:
    return stamped(GENERATED[source]())


@dataclass(frozen=True)
class _Opening:
    """All that opening a source depends on, so that it can be done in the background."""

    path: Path
    difficulty: Difficulty
    answers: Path | None
    servers_classes: Path | None
    is_all_that_is_listed: bool
    readable: tuple[Path, ...] | None
    """The folders and files that may be read. None is all."""
    shown_as: str

    def dataset(self) -> Dataset:
        if self.answers or not self.servers_classes:
            return self._with(self.answers)
        if self.is_all_that_is_listed:
            return self._with(self.servers_classes)
        return open_with_lent_classes(self._with, self.servers_classes)

    def _with(self, class_file: Path | None) -> Dataset:
        places = (*(self.readable or ()), *([class_file.resolve()] if class_file else ()))

        def allowed(path: Path) -> bool:
            return any(map(path.is_relative_to, places))

        return open_dataset(
            self.path,
            difficulty=self.difficulty,
            class_file=class_file,
            allowed=None if self.readable is None else allowed,
            shown_as=self.shown_as,
        )


def _opening(source: str, difficulty: Difficulty, given: ClassFile) -> _Opening:
    hosting, path = Hosting.current(), locate(source)
    own = answers_file(source) if given.legend() or given.box_names else None
    if source.startswith(UPLOAD):
        name = label(source).removeprefix("Upload: ")
        return _Opening(path, difficulty, own, None, False, (path.resolve(),), name)
    listed = hosting.class_file if hosting.lists(path) else None
    classes = named_class_file(listed) if listed else None
    readable = hosting.data if hosting.shared else None
    return _Opening(path, difficulty, own, classes, hosting.data == (path,), readable, "")


class _Listing:
    """Lists the data again at each use; a large dataset, now and then in the background."""

    def __init__(self, opening: _Opening) -> None:
        self._opening = opening
        self._dataset: StampedDataset | None = None
        self._seconds = self._due = 0.0

    def current(self) -> StampedDataset:
        dataset = self._dataset
        if dataset is None or len(dataset) <= _FRAMES_LISTED_AT_EACH_USE:
            return self._list()
        if time.monotonic() > self._due:
            self._due = time.monotonic() + _REST_PER_LISTING * self._seconds
            # Not at once, as it would take turns with the page that is being drawn.
            (later := threading.Timer(_SECONDS_TO_DRAW, self._list_quietly)).daemon = True
            later.start()
        return dataset

    def _list(self) -> StampedDataset:
        start, earlier = time.thread_time(), self._dataset
        try:
            found = self._opening.dataset()
        except CpvizError:
            self._dataset = None
            raise
        dataset = stamped(found)
        # Keeping the same object makes comparing job keys instant.
        self._dataset = dataset = earlier if earlier == dataset else dataset
        self._seconds = time.thread_time() - start
        return dataset

    def _list_quietly(self) -> None:
        # The next use lists in the foreground, and shows the message.
        with suppress(CpvizError):
            self._list()


_listing = functools.lru_cache(maxsize=16)(_Listing)
