"""Bookmarks and notes. Each has a file of its own, so that no writer or fault can harm another.

A note belongs to a frame's name and picture. It follows a dataset that is moved, extended or
relabelled, and never shows on another dataset that has the same names.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

import xxhash

from cpviz.core.errors import CpvizError
from cpviz.core.pipelining import surviving
from cpviz.core.storage import write_atomically
from cpviz.data.dataset import Dataset, Entry
from cpviz.weather import Weather

FORMAT_VERSION = 1
MAX_NOTE_CHARACTERS = 10_000


@dataclass(frozen=True)
class Note:
    """A bookmark, with or without words."""

    frame: str
    text: str
    weather: str
    """As `Weather.parse` reads it."""
    settings: dict[str, str]
    """The rest of the view that it was made in, such as the task, the model and α."""
    dataset: str
    saved: str
    """ISO 8601, in UTC."""
    fingerprint: str
    """The entry's, which recognises the frame without decoding it."""
    picture: str
    """A hash of the pixels, which recognises the frame once its labels have changed."""

    def is_about(self, entry: Entry) -> bool:
        return self.frame == entry.name and (
            self.fingerprint == surviving(type(entry).fingerprint, entry)
            or self.picture == surviving(_picture_hash, entry)
        )


@dataclass(frozen=True)
class Notebook:
    """The notes in `folder` that are about the frames of `dataset`."""

    folder: Path
    dataset: Dataset

    def get(self, entry: Entry) -> Note | None:
        return next(iter(self._about(entry).values()), None)

    def notes(self) -> list[tuple[Entry, Note]]:
        """In the dataset's order."""
        named = {note.frame for note in self._read("*").values() if isinstance(note, Note)}
        found = ((each, self.get(each)) for each in self.dataset.entries if each.name in named)
        return [(entry, note) for entry, note in found if note]

    def problems(self) -> list[str]:
        """A message for each file that cannot be read. Such a file is left as it is."""
        return [each for each in self._read("*").values() if isinstance(each, str)]

    def rows(self) -> list[dict[str, str]]:
        """The notes as a table."""
        return [
            {"dataset": self.dataset.name, "frame": note.frame, "note": note.text}
            | {"weather": note.weather, **note.settings, "saved": note.saved}
            for _, note in self.notes()
        ]

    def save(self, entry: Entry, text: str, weather: str, settings: Mapping[str, str]) -> Note:
        """Bookmark a frame, or replace its note."""
        if len(text) > MAX_NOTE_CHARACTERS:
            raise CpvizError(f"A note holds up to {MAX_NOTE_CHARACTERS:,} characters. Shorten it.")
        note = Note(
            entry.name,
            text,
            weather,
            dict(settings),
            self.dataset.name,
            datetime.now(UTC).isoformat(timespec="seconds"),
            entry.fingerprint(),
            _picture_hash(entry),
        )
        content = json.dumps({"version": FORMAT_VERSION, **asdict(note)}, indent=2)
        path = next(iter(self._about(entry)), None) or self._free_path(note)
        write_atomically(path, content.encode())
        return note

    def remove(self, entry: Entry) -> None:
        for path in self._about(entry):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise CpvizError(f"Cannot remove {path}: {error.strerror}.") from error

    def _about(self, entry: Entry) -> dict[Path, Note]:
        found = self._read(_name_hash(entry.name)).items()
        return {at: each for at, each in found if isinstance(each, Note) and each.is_about(entry)}

    def _read(self, name_hash: str) -> dict[Path, Note | str | None]:
        paths = sorted(self.folder.glob(f"note-{name_hash}-*.json"))
        return {path: _read_note(path) for path in paths}

    def _free_path(self, note: Note) -> Path:
        """The same for two writers who start a note at once, and never that of a damaged file."""
        stem, number = f"note-{_name_hash(note.frame)}-{note.picture}", 0
        while isinstance(_read_note(path := self.folder / f"{stem}-{number}.json"), str):
            number += 1
        return path


def _read_note(path: Path) -> Note | str | None:
    """The note, or why it cannot be read, or None if the file is gone."""
    try:
        fields = json.loads(path.read_text(encoding="utf-8-sig"))
        if (version := fields.pop("version")) > FORMAT_VERSION:
            return f"The note {path} has format version {version}. Upgrade cpviz to read it."
        note = Note(**fields)
        Weather.parse(note.weather)
        texts = [each for name, each in fields.items() if name != "settings"]
        if all(isinstance(each, str) for each in (*texts, *note.settings.values())):
            return note
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        return f"Cannot read the note {path}: {error.strerror}."
    except (ValueError, KeyError, TypeError, AttributeError, CpvizError):
        pass
    return f"The note {path} is damaged. Repair it in a text editor, or delete it."


def _name_hash(name: str) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(name).encode())


def _picture_hash(entry: Entry) -> str:
    return xxhash.xxh3_64_hexdigest(entry.load().image.tobytes())
