"""Finding the files that name a dataset's classes."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cpviz.core.errors import CpvizError, quoted
from cpviz.core.storage import ASSETS
from cpviz.data.class_file import ClassFile, read_class_file
from cpviz.data.io.folders import Folder
from cpviz.data.masks import Legend

SHIPPED = ASSETS / "classes"
_OWN_NAME = "classes.toml"
_LIST_NAMES = (
    "classes.txt", "data.yaml", "data.yml", "dataset.yaml", "obj.names", "classes.names",
    "_darknet.labels", "labelmap.txt", "label_colors.txt", "class_dict.csv", "_classes.csv",
)  # fmt: skip
_LESS_USUAL_NAMES = (
    "class_names.txt", "labels.txt", "label_names.txt", "label_list.txt", "names.txt",
    "predefined_classes.txt", "classes.csv", "class_map.csv", "labels_class_dict.csv",
    "classes.txt",
)  # fmt: skip
_YOLO_SUFFIXES = (".yaml", ".yml", ".names", ".labels")
_SETTINGS_FOLDERS = ("data", "cfg", "config", "configs", "meta")


@dataclass(frozen=True)
class ClassList:
    path: Path
    legend: Legend

    @property
    def is_yolos(self) -> bool:
        return self.path.suffix.lower() in _YOLO_SUFFIXES


@dataclass(frozen=True)
class ClassFiles:
    """All that speak about a dataset, the most binding first."""

    files: tuple[tuple[Path, ClassFile], ...] = ()
    named: Path | None = None
    """The one that the user named."""

    @staticmethod
    def read(paths: Iterable[Path], named: Path | None) -> "ClassFiles":
        files: list[tuple[Path, ClassFile]] = []
        for path in dict.fromkeys(filter(None, (named, *paths))):
            try:
                files.append((path, read_class_file(path)))
            except CpvizError:
                # Another tool's list may be faulty once a better one has named the classes.
                if path.name == _OWN_NAME or not any(file.legend() for _, file in files):
                    raise
        return ClassFiles(tuple(files), named)

    @property
    def first(self) -> ClassFile:
        return self.files[0][1] if self.files else ClassFile()

    @cached_property
    def lists(self) -> list[ClassList]:
        return [ClassList(path, legend) for path, file in self.files if (legend := file.legend())]

    @property
    def box_legend(self) -> Legend | None:
        """From a [box_classes] section."""
        return next(filter(None, (file.box_legend() for _, file in self.files)), None)


def named_class_file(name: Path | str) -> Path:
    """The file itself or, failing that, one that ships, by its name or its path in a checkout."""
    path = Path(name)
    shipped = SHIPPED / f"{path.name.lower().removesuffix('.toml')}.toml"
    is_short = path.parent in (Path(), Path("assets/classes"))
    try:
        return shipped if not path.is_file() and is_short and shipped.is_file() else path
    except OSError as error:
        raise CpvizError(f"Cannot read {quoted(name, 200)}: {error.strerror}.") from error


def usual_class_files(folders: Sequence[Folder], *, lists: bool) -> list[Path]:
    """Our own file and, with `lists`, other tools' lists of classes."""
    names = (_OWN_NAME, *_LIST_NAMES) if lists else (_OWN_NAME,)
    return [file for folder in folders for file in folder.named(names)]


def less_usual_lists(folders: Sequence[Folder]) -> list[Path]:
    """Files that may be a class list or anything else. They are tried where one is missing."""
    below = [child for folder in folders for child in folder.folders if _may_hold_a_list(child)]
    found = (
        file
        for folder in (*folders, *below)
        for file in (*folder.named(_LESS_USUAL_NAMES), *folder.files(_YOLO_SUFFIXES))
    )
    # A data.yaml may name any folder beside it as a split.
    above: list[Path] = []
    with suppress(CpvizError):
        above = Folder(folders[0].path.parent).named(("data.yaml", "dataset.yaml"))
    return list(dict.fromkeys((*found, *above)))


def _may_hold_a_list(folder: Folder) -> bool:
    """LabelImg leaves its list among the labels of one split."""
    return folder.name.lower() in _SETTINGS_FOLDERS or folder.path.parent.name.lower() == "labels"
