"""The frames of drives and videos: their order, their times, and every nth of them."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Dataset, Entry


def sequences_of(dataset: Dataset) -> dict[str, list[Entry]]:
    """The frames of each drive or video, in order."""
    sequences: dict[str, list[Entry]] = {}
    for entry in dataset.entries:
        if entry.sequence is not None:
            sequences.setdefault(entry.sequence, []).append(entry)
    return {
        name: sorted(frames, key=lambda each: each.position) for name, frames in sequences.items()
    }


def times_of(entries: Sequence[Entry], shown: range) -> list[float]:
    """The second at which each shown frame of a sequence appears, and then the last one's end.

    A frame stays for the time of those that are skipped after it, so the duration is kept.
    """
    following = shown[-1] + shown.step
    end = entries[following].seconds if following < len(entries) else entries[-1].end_seconds
    return [*(entries[index].seconds for index in shown), end]


def every_nth(dataset: Dataset, every: int) -> Dataset:
    """The first frame of each drive or video, and every nth after it. Other pictures all stay."""
    if not isinstance(every, Integral) or every < 1:
        raise CpvizError(f"`every` must be a whole number from 1, not {every!r}.")
    if every == 1:
        return dataset
    kept = {entry.name for frames in sequences_of(dataset).values() for entry in frames[::every]}
    if not kept:
        raise CpvizError(f"{dataset.name} has no drive or video to skip frames of. Drop `every`.")
    entries = (each for each in dataset.entries if each.sequence is None or each.name in kept)
    return replace(dataset, entries=tuple(entries))
