"""The models that a visitor can choose. In the address, one is a name, a path or an upload."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.core.links import short_name
from cpviz.dashboard.server.hosting import Hosting
from cpviz.dashboard.state import datasets
from cpviz.scoring.sources import kind_of
from cpviz.scoring.sources.model import ModelSource
from cpviz.scoring.sources.source import PredictionSource


@dataclass(frozen=True)
class Uploaded:
    """A path that goes by its name in the address, so that links and notes hold no path."""

    source: str
    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return self.source


def offered(hosting: Hosting, task: Task) -> tuple[str, ...]:
    """The default comes first."""
    own = (each for each in datasets.uploads() if datasets.task_of_upload(each) is task)
    return (*hosting.models(task), *own)


def located(name: str) -> str | Uploaded:
    """As `open_model` takes it. `name` must be on offer, unless the user is local."""
    if not datasets.task_of_upload(name):
        return name
    folder = datasets.locate(name).parent
    # Marks it as in use, for `uploading.clear_away`.
    with suppress(OSError):
        os.utime(folder)
    return Uploaded(name, next(folder.iterdir()))


def label(name: str) -> str:
    return datasets.label(name) if name.startswith(datasets.UPLOAD) else short_name(name)


def kind(model: object) -> type[PredictionSource]:
    """Never fails, so that a faulty choice can be changed. The page says what is wrong."""
    try:
        return kind_of(model)
    except CpvizError:
        return ModelSource
