"""Seeded half splits that keep related frames apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cpviz.data.dataset import Entry
from cpviz.data.signature import same_picture

_ROWS_AT_ONCE = 1024
BLOCK = 30
"""Frames of a sequence that go to one side together: three seconds of KITTI."""
GAP = 10
"""Test frames this close to a calibration frame of their sequence are left out."""

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Split:
    calibration: Indices
    test: Indices


def merge_groups(group: Indices, pairs: Indices) -> Indices:
    """Renumber `group` from 0, so that the two frames of each (m, 2) pair share a group."""
    group = group.copy()
    for first, second in pairs:
        if group[first] != group[second]:
            group[group == group[second]] = group[first]
    return np.unique(group, return_inverse=True)[1]


@dataclass(frozen=True)
class Kinship:
    """Which frames are not independent of each other."""

    unit: Indices
    """Duplicates share a number."""
    block: Indices
    """Duplicates and stretches of a sequence share a number, and stay on one side."""
    time: Indices
    """Frame numbers, set far apart between sequences and for frames outside any."""

    @staticmethod
    def of_frames(entries: Sequence[Entry], signatures: NDArray[np.uint8]) -> "Kinship":
        pairs = []
        for start in range(0, len(entries), _ROWS_AT_ONCE):
            same = same_picture(signatures[start : start + _ROWS_AT_ONCE], signatures)
            pairs.append(np.argwhere(same) + np.array([start, 0]))
        sequences = [entry.sequence for entry in entries]
        return Kinship.of(sequences, [entry.position for entry in entries], np.concatenate(pairs))

    @staticmethod
    def of(sequences: Sequence[str | None], positions: Sequence[int], same: Indices) -> "Kinship":
        """`same` lists the (m, 2) pairs of frames that show one picture."""
        names = [f"in {name}" if name else f"alone {at}" for at, name in enumerate(sequences)]
        _, sequence, sizes = np.unique(names, return_inverse=True, return_counts=True)
        position = np.asarray(positions, np.int64)
        time = sequence * (position.max(initial=0) + 2 * BLOCK) + position
        rank = time.argsort(kind="stable").argsort()
        rank -= (sizes.cumsum() - sizes)[sequence]
        # A short sequence is still cut in two, so that it can be split at all.
        blocks = np.maximum(sizes // BLOCK, 2 if len(sizes) == 1 else 1)[sequence]
        block = sequence * len(names) + rank * blocks // sizes[sequence]
        # Along a sequence a standing car repeats its picture; the gap deals with near ones.
        same = same[abs(time[same[:, 0]] - time[same[:, 1]]) > GAP]
        return Kinship(merge_groups(np.arange(len(names)), same), merge_groups(block, same), time)

    @property
    def has_neighbours(self) -> bool:
        """Whether some frames follow each other so closely that they are not exchangeable."""
        return bool((np.diff(np.sort(self.time)) <= GAP).any())

    def split(self, seed: int, number: int = 0) -> Split:
        blocks = int(self.block.max(initial=-1)) + 1
        order = np.random.default_rng([seed, number]).permutation(blocks)
        calibrates = order[self.block] < (blocks + 1) // 2
        taken = np.sort(self.time[calibrates])
        near = np.searchsorted(taken, self.time + GAP, "right") > np.searchsorted(
            taken, self.time - GAP
        )
        return Split(np.flatnonzero(calibrates), np.flatnonzero(~near))
