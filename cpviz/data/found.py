"""What a layout's finder hands to `open_dataset`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cpviz.core.choices import Difficulty
from cpviz.data.class_search import ClassFiles
from cpviz.data.dataset import Dataset
from cpviz.data.io.folders import Folder
from cpviz.data.masks import Legend


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    name: str
    path: Path
    """The dataset's root, or one of its parts."""
    difficulty: Difficulty = Difficulty.MODERATE
    classes: ClassFiles = field(default_factory=ClassFiles)
    wants_labels: bool = True
    """If not, a reader asks no question about them."""

    @property
    def legend(self) -> Legend | None:
        return self.classes.lists[0].legend if self.classes.lists else None

    def subfolder_of(self, *folders: Folder | None) -> tuple[str, ...]:
        """The steps to the path from the one of these parallel folders that holds it, if any."""
        for folder in folders:
            if folder and self.path.is_relative_to(folder.path):
                return self.path.relative_to(folder.path).parts
        return ()


@dataclass(frozen=True)
class Found:
    """A dataset that was recognised by its folders and has not been read."""

    root: Folder
    parts: Sequence[Folder | None]
    """The folders that it reads. Opening one of them opens the dataset."""
    read: Callable[[Request], Dataset]
    takes_class_list: bool = True
    """False where the labels name their own classes, or there are none."""
    class_folders: Sequence[Folder] = ()
    """Where to look first for a class file, if not in the root."""
    class_list: Path | None = None
    """The file that described the dataset, if it also lists the classes."""

    def noting(self, *notes: str) -> "Found":
        return replace(self, read=lambda request: self.read(request).noting(*notes))

    def holds(self, path: Path) -> bool:
        return any(part and path.is_relative_to(part.path) for part in self.parts)
