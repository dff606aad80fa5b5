"""Other tools' lists of classes, as pairs of a name and an id or a colour.

Each reader raises a ValueError that says what to correct.
"""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from cpviz.core.classes import spelling
from cpviz.core.errors import quoted

Value = int | str
"""What a label file holds: an id, or a colour as "#rrggbb"."""
Listed = list[tuple[str, Value]]

_RGB = r"(?P<value>\d+(?:[ ,\t]+\d+){2})"
_ROW_FORMS = (
    re.compile(rf"(?P<name>[^:]+):{_RGB}:.*"),  # CVAT's labelmap.txt
    re.compile(rf"{_RGB}[ \t]+(?P<name>[^\t]+)"),  # label_colors.txt
    re.compile(r"(?P<value>\d+) *[:,;\t] *(?P<name>[^,;\t]+)"),
)
_NUMBER_IN_A_COLUMN = re.compile(r'(^|[,;:\t])[ "]*\d[\d. ]*"?[,;:\t]|[,;:\t][ "]*\d[\d.]*"?$')
_NAME_BESIDE_NUMBER = re.compile(r"\d+[\s=]+\S.*|.*\S[\s,;:=]+(\d+|#[0-9a-fA-F]{6})")
_NAME_COLUMNS = ("name", "class", "class name", "label")
_VALUE_COLUMNS = (("r", "g", "b"), ("red", "green", "blue"), ("id",), ("pixel value",))


def from_lines(text: str) -> Listed:
    """One name a line from id 0, or lines that each give their id or colour."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    # LabelMe's first line is its id -1, which masks hold as 255.
    if lines[:1] == ["__ignore__"]:
        del lines[0]
    for form in _ROW_FORMS:
        rows = [form.fullmatch(line) for line in lines if not line.startswith("#")]
        if rows and all(rows):
            return [(row["name"], _value(re.findall(r"\d+", row["value"]))) for row in rows if row]
    if len(lines) == 1 and re.search("[,;\t]", lines[0]):
        raise ValueError("put each name on a line of its own")
    numbered = len(lines) > 1 and all(map(_NAME_BESIDE_NUMBER.fullmatch, lines[1:]))
    if numbered or any(map(_NUMBER_IN_A_COLUMN.search, lines)):
        raise ValueError("its lines hold numbers, so give ids or colours in a classes.toml")
    return [(name, id_) for id_, name in enumerate(lines)]


def from_csv(text: str) -> Listed:
    headings = [(name, *values) for name in _NAME_COLUMNS for values in _VALUE_COLUMNS]
    if (rows := table_cells(text, headings)) is None:
        raise ValueError("it needs a column 'name', and a column 'id' or columns 'r', 'g' and 'b'")
    return [(name, _value(numbers)) for name, *numbers in rows]


def table_cells(text: str, headings: Sequence[Sequence[str]]) -> list[list[str]] | None:
    """Each row's cells under the first of these sets of headings that is there, below any title."""
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        for row in rows:
            heading = list(map(spelling, row))
            if wanted := next((each for each in headings if set(each) <= set(heading)), None):
                columns = list(map(heading.index, wanted))
                filled = (dict(enumerate(row)) for row in rows if "".join(row).strip())
                return [[cells.get(at, "").strip() for at in columns] for cells in filled]
    return None


def yaml_table(text: str) -> dict[str, Any]:
    import yaml

    try:
        # Every scalar stays a string: a class may be called "no".
        table = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        message = str(error).replace('in "<unicode string>",', "at")
        raise ValueError(" ".join(message.split())) from error
    return table if isinstance(table, dict) else {}


def from_yaml(text: str) -> Listed:
    table = yaml_table(text)
    listed = table.get("names")
    names = dict(enumerate(listed)) if isinstance(listed, list) else listed
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise ValueError("it needs a list of class names under 'names'")
    if "kpt_shape" in table:
        raise ValueError("its rows of keypoints would pass for polygons, so export boxes alone")
    return [(name, _value([str(number)])) for number, name in names.items()]


def _value(cells: Sequence[str]) -> Value:
    for cell in cells:
        if not re.fullmatch(r"\d+(\.0*)?", cell):
            raise ValueError(f"{quoted(cell)} is not a whole number")
    numbers = [int(cell.partition(".")[0]) for cell in cells]
    if len(numbers) == 1:
        return numbers[0]
    if max(numbers) > 255:
        raise ValueError(f"{', '.join(cells)} is no colour, whose numbers run from 0 to 255")
    return f"#{bytes(numbers).hex()}"
