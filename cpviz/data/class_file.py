"""The small file in which users say what their labels mean."""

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
from cpviz.data.folders import Folder
from cpviz.data.label_text import read_text
from cpviz.data.masks import ENCODINGS, MAX_ID, Legend

Value = int | str
"""What a label file holds: an id, or a colour as "#rrggbb"."""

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
_RGB = r"(?P<value>\d{1,3}(?:[ ,;\t]+\d{1,3}){2})"
_ROW_FORMS = tuple(
    map(
        re.compile,
        (
            rf"(?P<name>[^:,;\t]+?) *[:,;\t] *{_RGB}(:.*)?",  # CVAT's labelmap.txt, class_dict.csv
            rf"{_RGB}[ ,;\t]+(?P<name>[^\d,;][^,;]*)",  # CamVid's and CVAT's label_colors.txt
            r"(?P<value>\d+) *[:,;\t] *(?P<name>[^,;\t]+)",  # Roboflow's _classes.csv
        ),
    )
)
_NAME_BESIDE_NUMBER = re.compile(r"\d+[\s,;:=]+\S.*|.*\S[\s,;:=]+(\d+|#[0-9a-fA-F]{6})")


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
    """Read our TOML, a YOLO data.yaml, a table of ids or colours, or one name a line."""
    parse = {".toml": _from_toml, ".yaml": _from_yaml, ".yml": _from_yaml}
    try:
        return parse.get(path.suffix.lower(), _from_lines)(read_text(path))
    except FrameError as error:
        raise CpvizError(str(error)) from error
    except (ValueError, RecursionError) as error:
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


def _from_lines(text: str) -> ClassFile:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    for form in _ROW_FORMS:
        rows = list(map(form.fullmatch, lines))
        # The first line may be a heading.
        if any(rows) and all(rows[1:]):
            return _from_listed((row["name"], _table_value(row["value"])) for row in rows if row)
    if len(lines) == 1 and re.search("[,;\t]", lines[0]):
        raise ValueError("put each name on a line of its own")
    if len(lines) > 1 and all(_NAME_BESIDE_NUMBER.fullmatch(line) for line in lines[1:]):
        raise ValueError("its lines hold numbers, so give ids or colours in a classes.toml")
    return _from_listed((name, id_) for id_, name in enumerate(lines))


def _table_value(text: str) -> Value:
    numbers = list(map(int, re.findall(r"\d+", text)))
    if numbers[1:] and max(numbers) > 255:
        raise ValueError(f"'{text}' is no colour, whose numbers run from 0 to 255")
    return "#" + bytes(numbers).hex() if numbers[1:] else numbers[0]


def _from_yaml(text: str) -> ClassFile:
    import yaml

    try:
        # Every scalar stays a string: a class may be called "no".
        table = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(
            " ".join(str(error).replace('in "<unicode string>",', "at").split())
        ) from error
    listed = table.get("names") if isinstance(table, dict) else None
    names = dict(enumerate(listed)) if isinstance(listed, list) else listed
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise ValueError("it needs a list of class names under 'names'")
    if "kpt_shape" in table:
        raise ValueError("its rows of keypoints would pass for polygons, so export boxes alone")
    if not all(names.values()):
        raise ValueError("one of its names is empty")
    return _from_listed((name, int(number)) for number, name in names.items())


def _from_listed(listed: Iterable[tuple[str, Value]]) -> ClassFile:
    names = _names(listed)
    if not any(names.values()):
        raise ValueError("it names no class")
    if all(isinstance(value, int) for value in names):
        names.setdefault(USUAL_VOID_ID, None)
    return ClassFile(names)
