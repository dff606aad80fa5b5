"""The generated scenes' results that ship with cpviz, found by content as the cache's are.

The file is a zip: "index.json", and a member for each group of records, map and weather grid.
"""

import functools
import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from cpviz.core.predictions import Prediction
from cpviz.core.storage import ASSETS, write_atomically
from cpviz.scoring.records import Record
from cpviz.scoring.slimming import boxes_of, restore_map, restore_records

PATH = ASSETS / "prepared.zip"
_KEY_LENGTH = 12
_GROUPS_KEPT = 8


class Prepared:
    """Everything is asked for by the key of its record."""

    def __init__(self, path: Path) -> None:
        self._zip = zipfile.ZipFile(path) if path.exists() else None
        self._members = set(self._zip.namelist() if self._zip else ())
        index = json.loads(self._read("index.json") or '{"groups": [], "signatures": {}}')
        self._signatures: dict[str, str] = index["signatures"]
        self._keys: list[list[str]] = index["groups"]
        self._places = {
            key: (group, row)
            for group, keys in enumerate(self._keys)
            for row, key in enumerate(keys)
        }
        self._group = functools.lru_cache(_GROUPS_KEPT)(self._restore)

    def __contains__(self, key: str) -> bool:
        return key[:_KEY_LENGTH] in self._places

    def signature(self, fingerprint: str) -> bytes:
        return bytes.fromhex(self._signatures.get(fingerprint[:_KEY_LENGTH], ""))

    def record(self, key: str) -> Record:
        group, row = self._places[key[:_KEY_LENGTH]]
        return self._group(group)[row]

    def group_of(self, keys: Sequence[str]) -> bytes:
        """The slim form of exactly these records, or nothing."""
        own = [key[:_KEY_LENGTH] for key in keys]
        return self._read(f"records/{self._keys.index(own)}") if own in self._keys else b""

    def has_map(self, key: str) -> bool:
        return f"maps/{key[:_KEY_LENGTH]}" in self._members

    def grid(self, key: str) -> bytes:
        return self._read(f"grids/{key[:_KEY_LENGTH]}")

    def prediction(self, key: str) -> Prediction:
        """Boxes are there for every record, and pixels where `has_map`."""
        if not self.has_map(key):
            return boxes_of(self.record(key))
        return restore_map(self._read(f"maps/{key[:_KEY_LENGTH]}"), self.record(key))

    def _restore(self, group: int) -> list[Record]:
        return restore_records(self._read(f"records/{group}"))

    def _read(self, member: str) -> bytes:
        return self._zip.read(member) if self._zip and member in self._members else b""


@functools.cache
def prepared() -> Prepared:
    return Prepared(PATH)


def write_prepared(
    groups: Sequence[tuple[Sequence[str], bytes]],
    signatures: Mapping[str, bytes],
    maps: Mapping[str, bytes],
    grids: Mapping[str, str],
) -> None:
    """A group is its records' keys, and their slim form."""
    index = {
        "groups": [[key[:_KEY_LENGTH] for key in keys] for keys, _ in groups],
        "signatures": {key[:_KEY_LENGTH]: each.hex() for key, each in signatures.items()},
    }
    members = {
        "index.json": json.dumps(index).encode(),
        **{f"records/{number}": content for number, (_, content) in enumerate(groups)},
        **{f"maps/{key[:_KEY_LENGTH]}": content for key, content in maps.items()},
        **{f"grids/{key[:_KEY_LENGTH]}": text.encode() for key, text in grids.items()},
    }
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            # Without a date, equal results make an equal file.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    prepared.cache_clear()
    write_atomically(PATH, file.getvalue())
