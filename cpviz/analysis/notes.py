"""Bookmarks and notes. Each has a file of its own, so that no writer or fault can harm another.

A note belongs to a frame's name and picture. It follows a dataset that is moved, extended or
relabelled, and never shows on another dataset that has the same names.
"""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

import xxhash
from filelock import FileLock

from cpviz.core.errors import CpvizError
from cpviz.core.pipelining import surviving
from cpviz.core.storage import write_atomically, writing_to
from cpviz.data.dataset import Dataset, Entry
from cpviz.weather import Weather

FORMAT_VERSION = 2
MAX_NOTE_CHARACTERS = 10_000


@dataclass(frozen=True)
class Note:
    """A bookmark, with or without words. Only the words and `saved` ever change."""

    frame: str
    text: str
    weather: str
    """As `Weather.parse` reads it."""
    settings: dict[str, str]
    """The gist of the view that it was made in, such as the task, the model and α."""
    dataset: str
    saved: str
    """ISO 8601, in UTC."""
    fingerprint: str
    """The entry's, which recognises the frame without decoding it."""
    picture: str
    """A hash of the pixels, which recognises the frame once its labels have changed."""
    address: dict[str, str] = field(default_factory=dict)
    """The whole view, as the dashboard's address names it. Version 1 has none."""
    file: str = ""
    """The name of its file, which tells a frame's notes apart."""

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

    def about(self, entry: Entry) -> list[Note]:
        """Oldest first. Two writers who did not see each other's words leave a note each."""
        return [note for note in self._notes(_name_hash(entry.name)) if note.is_about(entry)]

    def notes(self) -> list[tuple[Entry, Note]]:
        """In the dataset's order."""
        named = defaultdict(list)
        for note in self._notes("*"):
            named[note.frame].append(note)
        pairs = ((each, note) for each in self.dataset.entries for note in named.get(each.name, ()))
        return [(entry, note) for entry, note in pairs if note.is_about(entry)]

    def problems(self) -> list[str]:
        """A message for each file that cannot be read. Such a file is left as it is."""
        return [each for each in self._read("*") if isinstance(each, str)]

    def rows(self) -> list[dict[str, str]]:
        """The notes as a table."""
        return [
            {"dataset": self.dataset.name, "frame": note.frame, "note": note.text}
            | {"weather": note.weather, **note.settings, "saved": note.saved}
            | {"address": f"?{urlencode(note.address)}" if note.address else ""}
            for _, note in self.notes()
        ]

    def save(
        self,
        entry: Entry,
        text: str,
        weather: str,
        settings: Mapping[str, str],
        address: Mapping[str, str] | None = None,
    ) -> Note:
        """Add a note to a frame, beside any that it has."""
        marks = entry.fingerprint(), _picture_hash(entry), dict(address or {})
        note = Note(entry.name, text, weather, dict(settings), self.dataset.name, _now(), *marks)
        with self._locked():
            return self._add(note)

    def edit(self, note: Note, text: str) -> Note:
        """Change the words. If another writer has changed them meanwhile, both are kept."""
        if text == note.text and _read_note(self.folder / note.file):
            return note
        edited = replace(note, text=text, saved=_now())
        with self._locked():
            unchanged = _read_note(self.folder / note.file) == note
            return self._write(edited) if unchanged else self._add(edited)

    def remove(self, note: Note) -> Note:
        """Returns it as it last stood, for `restore`."""
        with self._locked():
            if not isinstance(last := _read_note(self.folder / note.file), Note):
                return note
            (self.folder / note.file).unlink()
            return last

    def restore(self, note: Note) -> Note:
        with self._locked():
            return self._add(note)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with writing_to(self.folder), FileLock(self.folder / ".lock"):
            yield

    def _add(self, note: Note) -> Note:
        name_hash = _name_hash(note.frame)
        for other in self._notes(name_hash):
            if replace(other, saved=note.saved, file=note.file) == note:
                return other
        return self._write(replace(note, file=f"note-{name_hash}-{uuid.uuid4().hex}.json"))

    def _write(self, note: Note) -> Note:
        if len(note.text) > MAX_NOTE_CHARACTERS:
            raise CpvizError(f"A note holds up to {MAX_NOTE_CHARACTERS:,} characters. Shorten it.")
        fields = asdict(note)
        path = self.folder / fields.pop("file")
        write_atomically(path, json.dumps({"version": FORMAT_VERSION, **fields}, indent=2).encode())
        return note

    def _notes(self, name_hash: str) -> list[Note]:
        found = (each for each in self._read(name_hash) if isinstance(each, Note))
        return sorted(found, key=lambda note: note.saved)

    def _read(self, name_hash: str) -> list[Note | str | None]:
        return list(map(_read_note, sorted(self.folder.glob(f"note-{name_hash}-*.json"))))


def _read_note(path: Path) -> Note | str | None:
    """The note, or why it cannot be read, or None if the file is gone."""
    try:
        fields = json.loads(path.read_text(encoding="utf-8-sig"))
        if (version := fields.pop("version")) > FORMAT_VERSION:
            return f"The note {path} has format version {version}. Upgrade cpviz to read it."
        note = Note(**fields, file=path.name)
        Weather.parse(note.weather)
        texts = [each for name, each in fields.items() if name not in ("settings", "address")]
        texts += [*note.settings.values(), *note.address.values()]
        if all(isinstance(each, str) for each in texts):
            return note
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        return f"Cannot read the note {path}: {error.strerror}."
    except (ValueError, KeyError, TypeError, AttributeError, CpvizError):
        pass
    return f"The note {path} is damaged. Repair it in a text editor, or delete it."


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _name_hash(name: str) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(name).encode())


def _picture_hash(entry: Entry) -> str:
    return xxhash.xxh3_64_hexdigest(entry.load().image.tobytes())
