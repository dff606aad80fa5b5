"""What the operator listed, and so what visitors may reach."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

from cpviz.core.choices import DEFAULT_MODELS, Task
from cpviz.core.errors import CpvizError, quoted
from cpviz.core.storage import home_dir
from cpviz.dashboard.server.trust import is_local_user
from cpviz.data.layouts import GENERATED
from cpviz.models.registry import BUILT_IN
from cpviz.scoring.sources import kind_of

TASKS = (Task.SEGMENTATION, Task.DETECTION)


def visitors_dir() -> Path:
    """Where all but the local user keep what they bring."""
    return home_dir().resolve() / "visitors"


def local_uploads_dir() -> Path:
    return home_dir().resolve() / "uploads"


@dataclass(frozen=True)
class Hosting:
    shared: bool
    """Whether this may be somebody else than the user who started the server."""
    data: tuple[Path, ...]
    listed_models: tuple[str, ...]
    class_file: Path | None
    """For the listed data."""

    @staticmethod
    def current() -> "Hosting":
        """For the page that is being drawn. Hand it to background work, which counts as shared.

        The environment carries the lists, so that `streamlit run` can be given them too.
        """
        class_file = os.environ.get("CPVIZ_CLASSES")
        return Hosting(
            not is_local_user(),
            tuple(
                Path(each) if each in GENERATED else Path(each).expanduser().resolve()
                for each in _listed("CPVIZ_DATA")
            ),
            _listed("CPVIZ_MODELS"),
            Path(class_file).expanduser() if class_file else None,
        )

    def models(self, task: Task) -> tuple[str, ...]:
        """The default comes first. On a shared server there are no others."""
        listed = tuple(model for model in self.listed_models if task_of(model) is task)
        if not self.shared:
            return tuple(dict.fromkeys((*listed, *BUILT_IN[task])))
        return listed if self.listed_models else (DEFAULT_MODELS[task],)

    @property
    def first_tasks(self) -> tuple[Task, ...]:
        """Those of the listed models: another task's model is fetched only if it is asked for."""
        return tuple(task for task in TASKS if task in map(task_of, self.listed_models)) or TASKS

    def lists(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in self.data)

    def reach(self, typed: str) -> Path:
        """The path, if visitors may open it. A refusal does not tell whether it exists."""
        try:
            path = Path(typed).expanduser().resolve()
        except (OSError, ValueError, RuntimeError) as error:
            raise CpvizError(f"{quoted(typed, 200)} is not a path. Choose other data.") from error
        personal = (visitors_dir(), local_uploads_dir())
        private = any(path.is_relative_to(each) or each.is_relative_to(path) for each in personal)
        if self.shared and (private or not self.lists(path)):
            raise CpvizError(
                f"This server does not offer {quoted(typed, 200)}. Choose listed data, or upload "
                "your own."
            )
        return path


@functools.cache
def task_of(model: str) -> Task:
    """Kept, since every rerun asks and the answer takes a hash of the model's files."""
    return shown_task(model)


def shown_task(model: str | Path) -> Task:
    if (task := kind_of(model).task_of(model)) is None or task not in TASKS:
        name = model.name if isinstance(model, Path) else model
        raise CpvizError(
            f"{name} is a model for {task}, which the dashboard does not show. Give a segmenter "
            "or a detector, or use `cpviz evaluate`."
        )
    return task


def _listed(variable: str) -> tuple[str, ...]:
    return tuple(filter(None, os.environ.get(variable, "").split(os.pathsep)))
