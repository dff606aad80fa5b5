"""Reading the text files that hold labels."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from cpviz.core.errors import FrameError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FrameError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise FrameError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def split_rows(text: str, path: Path) -> Iterator[tuple[str, list[str]]]:
    """The place, in words, and the fields of each line that is not blank."""
    for number, line in enumerate(text.splitlines(), 1):
        if fields := line.split():
            yield f"{path}, line {number}", fields


def readable_rows(paths: Iterable[Path]) -> Iterator[tuple[str, list[str]]]:
    for path in paths:
        with suppress(FrameError):
            yield from split_rows(read_text(path), path)


def to_numbers(fields: Sequence[object], place: str) -> list[float]:
    numbers = []
    for field in fields:
        try:
            number = float(str(field))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise FrameError(f"{place}: '{field}' is not a number such as 12.5. Correct it.")
        numbers.append(number)
    return numbers


def parse_xml(text: str, path: Path) -> ElementTree.Element:
    """An empty file gives an empty element."""
    try:
        return ElementTree.fromstring(text.strip() or "<annotation/>")
    except ElementTree.ParseError as error:
        raise FrameError(f"{path} is not well-formed XML: {error}. Correct it.") from error


def xml_numbers(element: ElementTree.Element, tags: Sequence[str], path: Path) -> list[float]:
    return [to_numbers([element.findtext(tag, "")], f"{path}, <{tag}>")[0] for tag in tags]
