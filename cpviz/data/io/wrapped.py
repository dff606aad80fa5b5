"""Entries whose files lie in a place that users do not know, such as the cache."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, fields, replace

from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Dataset, Entry, Frame


class Place(ABC):
    """A frozen dataclass."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[object]:
        """Surrounds every use of its files."""


@dataclass(frozen=True)
class Alias(Place):
    """A folder, and what messages call it."""

    folder: str
    name: str

    def reworded(self, text: str) -> str:
        return text.replace(self.folder, self.name)

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except CpvizError as error:
            error.args = (self.reworded(str(error)),)
            raise


@dataclass(frozen=True)
class PlacedEntry(Entry):
    inner: Entry
    place: Place

    @property
    def file_name(self) -> str:
        return replace(self.inner, name=self.name).file_name

    def load(self) -> Frame:
        with self.place.reading():
            return replace(self.inner.load(), name=self.name)

    def fingerprint(self) -> str:
        with self.place.reading():
            return self.inner.fingerprint()

    def picture_fingerprint(self) -> str:
        with self.place.reading():
            return self.inner.picture_fingerprint()


def placed(dataset: Dataset, place: Place, alias: Alias) -> Dataset:
    """The dataset, read through `place`, with no word of its real folder."""
    common = [field.name for field in fields(Entry)]
    entries = tuple(
        PlacedEntry(**{name: getattr(entry, name) for name in common}, inner=entry, place=place)
        for entry in dataset.entries
    )
    if dataset.question:
        dataset.question.args = (alias.reworded(str(dataset.question)),)
    return replace(dataset, entries=entries, notes=tuple(map(alias.reworded, dataset.notes)))
