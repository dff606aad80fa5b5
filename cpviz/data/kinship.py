"""Which frames are related, and seeded half splits that keep those together."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cpviz.core.choices import Task
from cpviz.data.dataset import Entry
from cpviz.data.related import Run, find_sequences, source_name
from cpviz.data.signature import Pairs, Signatures, copy_pairs

BLOCK = 30
"""Frames of a sequence that go to one side together: three seconds of KITTI."""
GAP = 10
"""Test frames this close to a calibration frame of their sequence are left out."""
_FRAMES_PER_GAP_FRAME = 8

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Split:
    calibration: Indices
    test: Indices


@dataclass(frozen=True)
class Kinship:
    """Which frames are not independent of each other."""

    unit: Indices
    """Copies, variants of one picture and stated groups share a number, and count once."""
    block: Indices
    """Units and stretches of a sequence share a number, and stay on one side."""
    time: Indices
    """Frame numbers, set far apart between sequences and for frames outside any."""
    moment: Indices
    """The variants of one picture share a number, and so are not each other's neighbours."""
    notes: tuple[str, ...] = ()
    """What was recognised, in short sentences."""

    @staticmethod
    def of_frames(entries: Sequence[Entry], signatures: Signatures) -> "Kinship":
        source = _numbered(
            (entry.group, "") if entry.group else (entry.sequence, source_name(entry.name))
            for entry in entries
        )
        sequence, position, notes = _places(entries, signatures, source)
        time = sequence * (position.max(initial=0) + 2 * BLOCK) + position
        copy = _merged(np.arange(len(entries)), copy_pairs(signatures, signatures))
        # A fixed camera or a standing car repeats its picture. Those are neighbours, not copies.
        order = np.lexsort((time, copy))
        repeats = (np.diff(copy[order]) == 0) & _follow(time[order], source[order])
        is_still = np.isin(copy, copy[order][1:][repeats])
        copies = _to_first(np.where(is_still, len(copy) + np.arange(len(copy)), copy))
        unit = _merged(source, [copies])
        block = _merged(_stretches(sequence, time), [_to_first(unit)])
        return Kinship(unit, block, time, source, (*notes, *_unit_notes(entries, source, unit)))

    @cached_property
    def has_neighbours(self) -> bool:
        """Whether some frames follow each other so closely that they are not exchangeable."""
        return bool(_follow(self.time[self._in_time], self.moment[self._in_time]).any())

    def split(self, seed: int, number: int = 0) -> Split:
        blocks = int(self.block.max(initial=-1)) + 1
        order = np.random.default_rng([seed, number]).permutation(blocks)
        near = calibrates = order[self.block] < (blocks + 1) // 2
        if self.has_neighbours:
            start, stop = self._within_gap
            so_far = np.concatenate([[0], calibrates[self._in_time].cumsum()])
            near = so_far[stop] > so_far[start]
        return Split(np.flatnonzero(calibrates), np.flatnonzero(~near))

    @cached_property
    def _in_time(self) -> Indices:
        return self.time.argsort(kind="stable")

    @cached_property
    def _within_gap(self) -> Pairs:
        """Each frame's range of `_in_time`."""
        times = self.time[self._in_time]
        return times.searchsorted(self.time - GAP), times.searchsorted(self.time + GAP, "right")


def _follow(time: Indices, source: Indices) -> NDArray[np.bool_]:
    """Whether each frame of this order is a neighbour of the next."""
    return (np.diff(time) <= GAP) & (np.diff(source) != 0)


def _places(
    entries: Sequence[Entry], signatures: Signatures, source: Indices
) -> tuple[Indices, Indices, list[str]]:
    """Each frame's sequence and position, as its reader gave them or as they are recognised."""
    sequence = _numbered(
        entry.sequence or each for entry, each in zip(entries, source.tolist(), strict=True)
    )
    position = np.array([entry.position if entry.sequence else 0 for entry in entries], np.int64)
    first, lead = np.unique(source, return_index=True)[1], _to_first(source)[1]
    loose = np.array([at for at in first.tolist() if not entries[at].sequence], np.int64)
    runs = list(_runs(entries, signatures, loose))
    for number, run in enumerate(runs, len(entries)):
        # Cut videos are often sparse and short, and the full gap would leave nothing to test.
        gap = min(max(len(run.frames) // _FRAMES_PER_GAP_FRAME, 1), GAP)
        sequence[run.frames] = number
        position[run.frames] = np.arange(len(run.frames)) * GAP // gap
    follows_lead = np.isin(lead, loose)
    sequence[follows_lead] = sequence[lead[follows_lead]]
    position[follows_lead] = position[lead[follows_lead]]
    notes = []
    for reason in dict.fromkeys(run.reason for run in runs):
        found = [run.frames for run in runs if run.reason == reason]
        frames = np.isin(lead, np.concatenate(found)).sum()
        read_as = "one sequence" if len(found) == 1 else f"{len(found):,} sequences"
        notes.append(f"{frames:,} frames are read as {read_as}, as {reason}.")
    return np.unique(sequence, return_inverse=True)[1], position, notes


def _runs(entries: Sequence[Entry], signatures: Signatures, loose: Indices) -> Iterator[Run]:
    """The pictures of one class look alike anyway, so each class is judged by itself."""
    parts = defaultdict(list)
    for at in loose.tolist():
        has_class = Task.CLASSIFICATION in entries[at].labelled
        parts[entries[at].name.rpartition("/")[0] if has_class else ""].append(at)
    for part in map(np.array, parts.values()):
        for run in find_sequences([source_name(entries[at].name) for at in part], signatures[part]):
            yield Run(part[run.frames], run.reason)


def _stretches(sequence: Indices, time: Indices) -> Indices:
    """Each sequence, cut in stretches of about BLOCK frames."""
    _, first, instant = np.unique(time, return_index=True, return_inverse=True)
    sizes = np.bincount(sequence[first])
    rank = instant - (sizes.cumsum() - sizes)[sequence]
    # A short sequence is still cut in two, so that it can be split at all.
    blocks = np.maximum(sizes // BLOCK, 2 if len(sizes) == 1 else 1)[sequence]
    return sequence * len(time) + rank * blocks // sizes[sequence]


def _unit_notes(entries: Sequence[Entry], source: Indices, unit: Indices) -> Iterable[str]:
    grouped = [entry.group for entry in entries if entry.group]
    groups, sources = len(set(grouped)), len(np.unique(source))
    if groups < len(grouped):
        yield f"{len(grouped):,} frames count as {groups:,}, one for each group or drive."
    if variants := len(entries) - len(grouped) - (sources - groups):
        yield f"{_frames_are(variants)} named as a variant of another, and counted with it."
    if copies := sources - len(np.unique(unit)):
        yield f"{_frames_are(copies)} a copy or a mirror image of another, and counted with it."


def _frames_are(count: int) -> str:
    return "1 frame is" if count == 1 else f"{count:,} frames are each"


def _numbered(keys: Iterable[Hashable]) -> Indices:
    """Equal keys get one number, in the order of their first use."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def _to_first(group: Indices) -> Pairs:
    """Each frame, paired with the first of its group."""
    _, first, inverse = np.unique(group, return_index=True, return_inverse=True)
    return np.arange(len(group)), first[inverse]


def _merged(group: Indices, batches: Iterable[Pairs]) -> Indices:
    """Renumber `group` from 0, so that the two frames of each pair share a group."""
    group = np.unique(group, return_inverse=True)[1]
    root = np.arange(len(group))
    for frames, others in batches:
        first, second = root[group[frames]], root[group[others]]
        while (apart := first != second).any():
            first, second = first[apart], second[apart]
            np.minimum.at(root, np.maximum(first, second), np.minimum(first, second))
            while (root[root] != root).any():
                root = root[root]
            first, second = root[first], root[second]
    return np.unique(root[group], return_inverse=True)[1]
