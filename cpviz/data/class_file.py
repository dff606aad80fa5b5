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
from cpviz.core.errors import CpvizError, FrameError, quoted
from cpviz.core.storage import write_atomically
from cpviz.data.class_lists import Listed, Value, from_csv, from_lines, from_yaml
from cpviz.data.frame_facts import FactSource
from cpviz.data.io.label_text import read_text
from cpviz.data.masks import ENCODINGS, MAX_ID, Legend

_VERSION = 1
_TYPE_OF_KEY = {
    "version": int, "encoding": str, "void": list, "dynamic": list, "classes": dict,
    "box_classes": dict, "renames": dict, "groups": dict, "conditions": dict,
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
        self.is_about_boxes_alone = False

    def beside_masks(self) -> "ClassQuestion":
        """The same question about box ids, where [classes] names the values of masks."""
        cause = str(self).partition(" Write ")[0]
        self.args = (
            f"{cause} Write a data.yaml with their names, or lines such as car = 0 under "
            "[box_classes] in the class file, since [classes] names the masks' values.",
        )
        self.is_about_boxes_alone = True
        return self


@dataclass(frozen=True)
class ClassFile:
    names: Mapping[Value, str | None] = field(default_factory=dict)
    """The class of each id or colour; None is void."""
    encoding: str | None = None
    """One of ENCODINGS, in place of `names`."""
    renames: Mapping[str, str | None] = field(default_factory=dict)
    """From the data's classes to a model's; None leaves a class out."""
    dynamic: frozenset[str] | None = None
    box_names: Mapping[Value, str | None] = field(default_factory=dict)
    """The class of each YOLO id, where `names` is for masks."""
    groups: FactSource | None = None
    conditions: FactSource | None = None

    def legend(self) -> Legend | None:
        """None if the file leaves the classes to the layout."""
        return ENCODINGS[self.encoding] if self.encoding else _legend(self.names)

    def box_legend(self) -> Legend | None:
        return _legend(self.box_names)


def _legend(names: Mapping[Value, str | None]) -> Legend | None:
    if not names:
        return None
    classes = tuple(dict.fromkeys(name for name in names.values() if name))
    index = {name: number for number, name in enumerate(classes)}
    pairs = tuple(
        (int(value[1:], 16) if isinstance(value, str) else value, index[name] if name else VOID)
        for value, name in names.items()
    )
    return Legend(classes, pairs, colours=any(isinstance(value, str) for value in names))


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
    values_of, box_values_of = _values_of(answers.names), _values_of(answers.box_names)
    settings = {
        "version": _VERSION,
        "encoding": answers.encoding,
        "void": values_of.pop("void", None),
        "dynamic": None if answers.dynamic is None else sorted(answers.dynamic),
    }
    tables: dict[str, Mapping[str, object]] = {
        "classes": {name: some[0] if len(some) == 1 else some for name, some in values_of.items()},
        "box_classes": box_values_of,
        "renames": {name: target or "" for name, target in answers.renames.items()},
        "groups": answers.groups.table() if answers.groups else {},
        "conditions": answers.conditions.table() if answers.conditions else {},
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


def _values_of(names: Mapping[Value, str | None]) -> dict[str, list[Value]]:
    values_of: dict[str, list[Value]] = {}
    for value, name in names.items():
        values_of.setdefault(name or "void", []).append(value)
    return values_of


def _to_toml(value: object) -> str:
    # JSON's strings, integers and lists are TOML's too, but for one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _from_toml(text: str) -> ClassFile:
    table = tomllib.loads(text)
    if isinstance(table.get("version"), int) and table["version"] > _VERSION:
        raise ValueError(f"it has format version {table['version']}, so upgrade cpviz")
    for key, value in table.items():
        if key not in _TYPE_OF_KEY:
            raise ValueError(f"{quoted(key)} is none of {', '.join(_TYPE_OF_KEY)}")
        if not isinstance(value, _TYPE_OF_KEY[key]):
            raise ValueError(f"{key} needs the type {_TYPE_OF_KEY[key].__name__}, not {value!r}")
    classes, renames = table.get("classes", {}), table.get("renames", {})
    if isinstance(renames.get("void", renames.get("dynamic")), list):
        raise ValueError("move void and dynamic above the first [section]")
    names = _names([*classes.items(), (None, table.get("void", []))])
    encoding = table.get("encoding")
    if encoding is not None and encoding not in ENCODINGS:
        raise ValueError(f"the encoding {quoted(encoding)} is none of {', '.join(ENCODINGS)}")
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
        _names(table.get("box_classes", {}).items()),
        *(
            FactSource.from_table(key, table[key]) if key in table else None
            for key in ("groups", "conditions")
        ),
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
