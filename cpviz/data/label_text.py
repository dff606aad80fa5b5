"""Reading the text files that hold labels."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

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
