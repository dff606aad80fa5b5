"""What a user decided about suspect labels. Each mark has a file of its own, apart from the data.

A mark belongs to a picture and a place in it, so it outlasts corrected labels and other models.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

import xxhash

from cpviz.analysis.audit import Suspect
from cpviz.core.pipelining import surviving
from cpviz.core.storage import write_atomically, writing_to
from cpviz.data.dataset import Dataset

FORMAT_VERSION = 1


class Mark(StrEnum):
    LABEL = "label error"
    MODEL = "model error"


@dataclass(frozen=True)
class Marks:
    """Those in `folder` that are about the frames of `dataset`."""

    folder: Path
    dataset: Dataset

    def of(self, suspect: Suspect) -> Mark | None:
        stored = _read(self._path(suspect))
        return Mark(stored["mark"]) if stored else None

    def set(self, suspect: Suspect, mark: Mark | None) -> None:
        path = self._path(suspect)
        if mark is None:
            with writing_to(path):
                return path.unlink(missing_ok=True)
        stored = {"version": FORMAT_VERSION, "picture": suspect.entry.picture_fingerprint()}
        stored |= {"mark": mark, **suspect.row()}
        stored |= {"saved": datetime.now(UTC).isoformat(timespec="seconds")}
        return write_atomically(path, json.dumps(stored, indent=2).encode())

    def rows(self) -> list[dict[str, Any]]:
        """As `Suspect.row`, with the "mark" and when it was "saved"."""
        entries, rows = {entry.name: entry for entry in self.dataset.entries}, []
        for stored in filter(None, map(_read, self.folder.glob("mark-*.json"))):
            entry, picture = entries.get(stored["frame"]), stored.pop("picture")
            if entry and picture == surviving(type(entry).picture_fingerprint, entry):
                rows.append(stored)
        return sorted(rows, key=lambda row: (row["frame"], row["saved"]))

    def unreadable(self) -> list[str]:
        """The names of files that are damaged, or of a later version. They stay as they are."""
        return sorted(path.name for path in self.folder.glob("mark-*.json") if not _read(path))

    def _path(self, suspect: Suspect) -> Path:
        entry, corners = suspect.entry, [round(each) for each in suspect.row().get("xyxy", ())]
        about = json.dumps([entry.name, entry.picture_fingerprint(), suspect.label, corners])
        return self.folder / f"mark-{xxhash.xxh3_128_hexdigest(about.encode())}.json"


def _read(path: Path) -> dict[str, Any] | None:
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
        whole = all(isinstance(stored[name], str) for name in ("frame", "picture", "saved"))
        known = stored.pop("version") <= FORMAT_VERSION and Mark(stored["mark"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return stored if whole and known else None
