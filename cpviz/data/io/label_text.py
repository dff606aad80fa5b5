"""Reading the text files that hold labels."""

import errno
import json
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from cpviz.core.errors import FrameError, quoted
from cpviz.data.io.access import may_read

START_BYTES = 1 << 16


def _content(path: Path, size: int = -1) -> bytes:
    try:
        if not may_read(path):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        with path.open("rb", buffering=0) as file:
            return file.read(size)
    except OSError as error:
        raise FrameError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    try:
        return _content(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FrameError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def file_start(path: Path) -> bytes:
    """Enough to tell a format by."""
    return _content(path, START_BYTES)


def read_json(path: Path) -> Any:
    if not (text := read_text(path)).strip():
        raise FrameError(f"{path} is empty. Export it again.")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FrameError(f"{path} is not valid JSON: {error}. Correct it.") from error


@contextmanager
def json_form(place: object, form: str) -> Iterator[None]:
    """Turn the errors of walking a document that has another form into a message."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        lack = f"{error} is missing" if isinstance(error, KeyError) else "a part has another form"
        raise FrameError(f"{place} is not {form}: {lack}. Export it again.") from error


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
            raise FrameError(f"{place}: {quoted(field)} is not a number such as 12.5. Correct it.")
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
