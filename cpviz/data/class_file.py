"""The small file in which users say what their labels mean."""

import csv
import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cpviz.core.classes import USUAL_VOID_ID, VOID
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.storage import write_atomically
from cpviz.data.class_lists import Listed, Value, from_csv, from_lines, from_yaml
from cpviz.data.io.folders import Folder
from cpviz.data.io.label_text import read_text
from cpviz.data.masks import ENCODINGS, MAX_ID, Legend

_OWN_NAME = "classes.toml"
_LIST_NAMES = (
    "classes.txt", "data.yaml", "data.yml", "dataset.yaml", "obj.names", "classes.names",
    "_darknet.labels", "labelmap.txt", "label_colors.txt", "class_dict.csv", "_classes.csv",
)  # fmt: skip
_VERSION = 1
_TYPE_OF_KEY = {
    "version": int, "encoding": str, "void": list, "dynamic": list, "classes": dict,
    "renames": dict,
}  # fmt: skip
_VOID_NAMES = ("void", "ignore", "unlabelled", "unlabeled", "dontcare")
_READER_OF_SUFFIX = {".csv": from_csv, ".yaml": from_yaml, ".yml": from_yaml}


class ClassQuestion(CpvizError):
    """Only the user can say what the labels mean. The answer is a class file."""

    def __init__(
        self, message: str, values: tuple[Value, ...] = (), encodings: tuple[str, ...] = ()
    ) -> None:
        super().__init__(message)
        self.values = values
        """The ids or colours that were found."""
        self.encodings = encodings
        """The standard encodings that have a meaning for all of them."""


@dataclass(frozen=True)
class ClassFile:
    names: Mapping[Value, str | None] = field(default_factory=dict)
    """The class of each id or colour; None is void."""
    encoding: str | None = None
    """One of ENCODINGS, in place of `names`."""
    renames: Mapping[str, str | None] = field(default_factory=dict)
    """From the data's classes to a model's; None leaves a class out."""
    dynamic: frozenset[str] | None = None

    def legend(self) -> Legend | None:
        """None if the file leaves the classes to the layout."""
        if self.encoding:
            return ENCODINGS[self.encoding]
        if not self.names:
            return None
        classes = tuple(dict.fromkeys(name for name in self.names.values() if name))
        index = {name: number for number, name in enumerate(classes)}
        pairs = tuple(
            (int(value[1:], 16) if isinstance(value, str) else value, index[name] if name else VOID)
            for value, name in self.names.items()
        )
        return Legend(classes, pairs, colours=any(isinstance(value, str) for value in self.names))


def find_class_file(folders: Iterable[Folder], *, lists: bool) -> Path | None:
    """Our own file or, with `lists`, another tool's list of classes."""
    names = (_OWN_NAME, *_LIST_NAMES) if lists else (_OWN_NAME,)
    return next(filter(None, (folder.file(*names) for folder in folders)), None)


def read_class_file(path: Path) -> ClassFile:
    """Read our TOML, or another tool's list of classes."""
    try:
        text, suffix = read_text(path), path.suffix.lower()
        if suffix == ".toml":
            return _from_toml(text)
        return _from_listed(_READER_OF_SUFFIX.get(suffix, from_lines)(text))
    except FrameError as error:
        raise CpvizError(str(error)) from error
    except (ValueError, csv.Error, RecursionError) as error:
        raise CpvizError(f"The class file {path} needs correcting: {error}.") from error


def write_class_file(path: Path, answers: ClassFile) -> None:
    """Save the answers as TOML, unless they make no class file."""
    values_of: dict[str | None, list[Value]] = {}
    for value, name in answers.names.items():
        values_of.setdefault(name or None, []).append(value)
    settings = {
        "version": _VERSION,
        "encoding": answers.encoding,
        "void": values_of.pop(None, None),
        "dynamic": None if answers.dynamic is None else sorted(answers.dynamic),
    }
    tables: dict[str, Mapping[Any, object]] = {
        "classes": {name: some[0] if len(some) == 1 else some for name, some in values_of.items()},
        "renames": {name: target or "" for name, target in answers.renames.items()},
    }
    lines = [f"{key} = {_to_toml(value)}" for key, value in settings.items() if value is not None]
    for title, table in tables.items():
        if table:
            lines += ["", f"[{title}]", *(f"{_to_toml(k)} = {_to_toml(table[k])}" for k in table)]
    text = "\n".join(lines) + "\n"
    try:
        _from_toml(text)
    except ValueError as error:
        raise CpvizError(f"These answers make no class file: {error}.") from error
    write_atomically(path, text.encode())


def _to_toml(value: object) -> str:
    # JSON's strings, integers and lists are TOML's too, but for one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _from_toml(text: str) -> ClassFile:
    table = tomllib.loads(text)
    if isinstance(table.get("version"), int) and table["version"] > _VERSION:
        raise ValueError(f"it has format version {table['version']}, so upgrade cpviz")
    for key, value in table.items():
        if key not in _TYPE_OF_KEY:
            raise ValueError(f"'{key}' is none of {', '.join(_TYPE_OF_KEY)}")
        if not isinstance(value, _TYPE_OF_KEY[key]):
            raise ValueError(f"{key} needs the type {_TYPE_OF_KEY[key].__name__}, not {value!r}")
    classes, renames = table.get("classes", {}), table.get("renames", {})
    if isinstance(renames.get("void", renames.get("dynamic")), list):
        raise ValueError("move void and dynamic above the first [section]")
    names = _names([*classes.items(), (None, table.get("void", []))])
    encoding = table.get("encoding")
    if encoding is not None and encoding not in ENCODINGS:
        raise ValueError(f"the encoding '{encoding}' is none of {', '.join(ENCODINGS)}")
    if encoding and names:
        raise ValueError("give either an encoding, or classes and void")
    if names and not any(names.values()):
        raise ValueError("void needs a [classes] section")
    for name in (*table.get("dynamic", []), *renames.values()):
        if not isinstance(name, str):
            raise ValueError(f"{name!r} must be a class name in quotes")
    return ClassFile(
        names,
        encoding,
        {name: target or None for name, target in renames.items()},
        frozenset(table["dynamic"]) if "dynamic" in table else None,
    )


def _names(classes: Iterable[tuple[str | None, Any]]) -> dict[Value, str | None]:
    names: dict[Value, str | None] = {}
    for written, listed in classes:
        name = None if not written or written.casefold() in _VOID_NAMES else written
        for raw in listed if isinstance(listed, list) else [listed]:
            value = _checked_value(raw)
            if names.setdefault(value, name) != name:
                raise ValueError(f"{value} is given to '{names[value]}' and to '{name or 'void'}'")
    if len({type(value) for value in names}) > 1:
        raise ValueError("it mixes ids and colours, so keep the kind that the masks hold")
    return names


def _checked_value(raw: object) -> Value:
    if type(raw) is int and 0 <= raw <= MAX_ID:
        return raw
    if isinstance(raw, str) and re.fullmatch("#[0-9a-fA-F]{6}", raw):
        return raw.lower()
    raise ValueError(
        f'{raw!r} is neither an id from 0 to {MAX_ID} nor a colour such as "#804080". Only classes '
        "belong below [classes]"
    )


def _from_listed(listed: Listed) -> ClassFile:
    if not all(name for name, _ in listed):
        raise ValueError("one of its names is empty")
    names = _names(listed)
    if not any(names.values()):
        raise ValueError("it names no class")
    if all(isinstance(value, int) for value in names):
        names.setdefault(USUAL_VOID_ID, None)
    return ClassFile(names)
