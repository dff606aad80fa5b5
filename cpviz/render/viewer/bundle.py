"""The viewer's script and style as single texts, since there is no build step."""

import functools
import re
from pathlib import Path

_FOLDER = Path(__file__).parent / "script"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";\n', re.MULTILINE)


def source(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


@functools.cache
def script(entry: str) -> str:
    """One module that holds `entry`, after each file that it imports."""
    ordered: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in ordered:
            text = source(name)
            for imported in _IMPORT.findall(text):
                add(imported)
            ordered[name] = _IMPORT.sub("", text)

    add(entry)
    return "\n".join(ordered.values())
