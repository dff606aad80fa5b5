"""What the operator listed, and so what visitors may reach."""

import functools
import ipaddress
import os
from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from cpviz.core.choices import DEFAULT_MODELS, Task
from cpviz.core.errors import CpvizError
from cpviz.core.storage import home_dir
from cpviz.models.registry import BUILT_IN, task_of_model

TASKS = (Task.SEGMENTATION, Task.DETECTION)


def visitors_dir() -> Path:
    """Where a shared server keeps what visitors bring."""
    return home_dir().resolve() / "visitors"


def is_loopback(host: str | None) -> bool:
    """No host at all means every interface."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Hosting:
    shared: bool
    """Whether visitors may be other people than the one who started the server."""
    data: tuple[Path, ...]
    listed_models: tuple[str, ...]
    class_file: Path | None
    """For the listed data."""

    @staticmethod
    def current() -> "Hosting":
        """The environment carries the lists, so that `streamlit run` can be given them too."""
        class_file = os.environ.get("CPVIZ_CLASSES")
        return Hosting(
            bool(os.environ.get("CPVIZ_SHARED"))
            or not is_loopback(st.get_option("server.address")),
            tuple(Path(each).expanduser().resolve() for each in _listed("CPVIZ_DATA")),
            _listed("CPVIZ_MODELS"),
            Path(class_file).expanduser() if class_file else None,
        )

    def models(self, task: Task) -> tuple[str, ...]:
        """The default comes first. On a shared server there are no others."""
        listed = tuple(model for model in self.listed_models if task_of(model) is task)
        if not self.shared:
            return tuple(dict.fromkeys((*listed, *BUILT_IN[task])))
        return listed if self.listed_models else (DEFAULT_MODELS[task],)

    def lists(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in self.data)

    def reach(self, typed: str) -> Path:
        """The path, if visitors may open it. A refusal does not tell whether it exists."""
        try:
            path = Path(typed).expanduser().resolve()
        except (OSError, ValueError, RuntimeError) as error:
            raise CpvizError(f"'{typed}' is not a path. Choose other data.") from error
        private = path.is_relative_to(visitors_dir()) or visitors_dir().is_relative_to(path)
        if self.shared and (private or not self.lists(path)):
            raise CpvizError(
                f"This server does not offer {typed}. Choose listed data, or upload your own."
            )
        return path


@functools.cache
def task_of(model: str) -> Task:
    """Kept, since every rerun asks and the answer takes a hash of the model's files."""
    if (task := task_of_model(model)) not in TASKS:
        raise CpvizError(
            f"{model} is a model for {task}, which the dashboard does not show. Give a segmenter "
            "or a detector, or use `cpviz evaluate`."
        )
    return task


def _listed(variable: str) -> tuple[str, ...]:
    return tuple(filter(None, os.environ.get(variable, "").split(os.pathsep)))
