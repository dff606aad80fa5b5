"""Recognising the variants of one picture, and the frames of a video, among loose files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from cpviz.data.io.folders import natural_order
from cpviz.data.signature import COPY_BITS, Signatures, distances

# Roboflow's augmented copies, and Cityscapes' fogs and rains.
_VARIANT_ENDING = re.compile(r"(_[a-z]{3,4})?\.rf\.[0-9a-z]+$|_leftimg8bit(_[^/]*)?$", re.I)
_FRAME_NUMBER = re.compile(r"(.*[^0-9]|)([0-9]{1,15})([^0-9/]*)", re.DOTALL)
# Roboflow's "clip_mp4-12", and ACDC's "GOPR0351_frame_000159".
_NAMES_A_VIDEO = re.compile(r"[._](mp4|mov|avi|mkv|webm)[_-]$|[0-9]_frame_$", re.I)
_LEAST_LINKS = 5
_LEAST_STEP = 5
_LONGEST_RUN_OF_COPIES = 6
_ALIKE_SHARE = 0.75
"""Of the distance between random pairs."""
_ALWAYS_ALIKE_BITS = 32
"""A fixed camera's frames are this close, whatever their order."""
_RANDOM_PAIRS = 2000
_STRETCH = 24
"""Three quarters of this many neighbours being alike marks a video among other pictures."""

BY_NAME = "their names number the frames of a video"
BY_CONTENT = "neighbours in name order look alike"


@dataclass(frozen=True)
class Run:
    """Frames that follow each other in time."""

    frames: NDArray[np.intp]
    reason: str


def source_name(name: str) -> str:
    """What the variants of one picture have in common.

    >>> source_name("dog_jpg.rf.0a1b"), source_name("ulm/ulm_0_19_leftImg8bit_foggy_beta_0.01")
    ('dog', 'ulm/ulm_0_19')
    """
    return _VARIANT_ENDING.sub("", name)


def find_sequences(names: Sequence[str], signatures: Signatures) -> list[Run]:
    """The videos that these pictures were cut from. No frame is in two of them."""
    if len(names) <= _LEAST_LINKS:
        return []
    order = np.array(sorted(range(len(names)), key=lambda at: natural_order(names[at])))
    alike, votes = _links(signatures[order])
    numbered = [_FRAME_NUMBER.fullmatch(names[at]) for at in order]
    taken, runs = np.zeros(len(names), np.bool_), []

    def take(span: slice, reason: str) -> None:
        if len(frames := order[span][~taken[span]]) > 1:
            runs.append(Run(frames, reason))
            taken[span] = True

    def look_alike(span: slice) -> bool:
        links = slice(span.start, span.stop - 1)
        return votes[links].sum() >= _LEAST_LINKS and alike[links].sum() > votes[links].sum() / 2

    for span in _spans([(name[1], name[3]) if name else None for name in numbered]):
        if _numbers_a_video([name for name in numbered[span] if name]):
            take(span, BY_NAME)
        elif look_alike(span):
            take(span, BY_CONTENT)
    for span in _spans([names[at].rpartition("/")[0] for at in order]):
        if not taken[span].any() and look_alike(span):
            take(span, BY_CONTENT)
    if len(alike) >= _STRETCH:
        starts = np.convolve(alike, np.ones(_STRETCH), "valid") >= 0.75 * _STRETCH
        inside = np.convolve(starts, np.ones(_STRETCH + 1)) > 0
        for span in _spans((inside & ~taken).tolist()):
            if inside[span.start]:
                take(span, BY_CONTENT)
    return runs


def _links(signatures: Signatures) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Whether each frame looks like the next, and whether that says anything about time."""
    apart = distances(signatures[:-1], signatures[1:])
    count = min(_RANDOM_PAIRS, 20 * len(signatures))
    first, offset = np.random.default_rng(0).integers(len(apart), size=(2, count))
    by_chance = distances(signatures[first], signatures[(first + offset + 1) % len(signatures)])
    # A few copies in a row are duplicates. Many that differ a little are a camera standing still.
    is_copy = apart <= COPY_BITS
    run = np.cumsum(~is_copy)
    stands_still = np.bincount(run, is_copy)[run] > _LONGEST_RUN_OF_COPIES
    votes = ~is_copy | (stands_still & (apart > 0))
    return votes & (apart <= max(_ALIKE_SHARE * np.median(by_chance), _ALWAYS_ALIKE_BITS)), votes


def _numbers_a_video(names: Sequence[re.Match[str]]) -> bool:
    """Whether the name says so, or a clip's name is followed by every 30th number or the like."""
    if not names or not (clip := names[0][1].rpartition("/")[2]):
        return False
    steps = np.diff([int(name[2]) for name in names])
    values, counts = np.unique(steps, return_counts=True)
    usual = values[counts.argmax()]
    regular = usual >= _LEAST_STEP and counts.max() > 1 and np.mean(steps % usual == 0) >= 0.8
    return bool(regular or _NAMES_A_VIDEO.search(clip))


def _spans(keys: Sequence[object]) -> Iterator[slice]:
    """The stretches of equal keys that are long enough to judge."""
    start = 0
    for _, equal in groupby(keys):
        stop = start + sum(1 for _ in equal)
        if stop - start > _LEAST_LINKS:
            yield slice(start, stop)
        start = stop
