"""Finding the frame that each id or file of predictions is for."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from cpviz.core.errors import CpvizError, quoted
from cpviz.data.dataset import Entry
from cpviz.data.io.folders import pairing_key
from cpviz.data.io.images import IMAGE_SUFFIXES

Steps = tuple[str, ...]


def pair_by_name(keys: Collection[str], entries: Sequence[Entry], name: str) -> dict[str, str]:
    """Each frame's key, by the frame's name. Either side may have further folders in front."""
    names = [entry.name for entry in entries]
    exact = set(names).intersection(keys)
    pairs = {each: each for each in exact}
    if len(exact) in (len(keys), len(names)):
        return pairs
    whole: dict[Steps, list[str]] = defaultdict(list)
    ending: dict[Steps, list[str]] = defaultdict(list)
    for frame in names:
        whole[steps := _steps(frame)].append(frame)
        for start in range(1, len(steps)):
            ending[steps[start:]].append(frame)
    for key in keys:
        steps = _steps(key)
        tails = (whole.get(steps[start:]) for start in range(1, len(steps)))
        frames = whole.get(steps) or ending.get(steps) or next(filter(None, tails), [])
        if key in exact or not frames:
            continue
        if len(frames) > 1:
            raise CpvizError(
                f"{quoted(key)} in {name} may be the frame {frames[0]} or {frames[1]}. Name it "
                "with its folder."
            )
        if frames[0] not in exact and pairs.setdefault(frames[0], key) != key:
            raise CpvizError(
                f"{name} has both {quoted(pairs[frames[0]])} and {quoted(key)} for the frame "
                f"{frames[0]}. Keep one."
            )
    return pairs or _by_number(keys, names)


def _steps(name: str) -> Steps:
    stem, dot, suffix = name.rpartition(".")
    bare = stem if f"{dot}{suffix}".lower() in IMAGE_SUFFIXES else name
    *folders, last = bare.replace("\\", "/").split("/")
    return (*folders, pairing_key(last))


def _by_number(keys: Collection[str], names: Sequence[str]) -> dict[str, str]:
    """Tools count from 0 or from 1, so one side's numbers must all be among the other's."""
    digits = (re.findall("[0-9]+", name.rpartition("/")[2]) for name in names)
    frames = {pairing_key(own[-1]): name for own, name in zip(digits, names, strict=True) if own}
    numbers = {pairing_key(key): key for key in keys if key.isdecimal()}
    shared = frames.keys() & numbers.keys()
    if len(frames) < len(names) or len(shared) not in (len(keys), len(names)):
        return {}
    return {frames[number]: numbers[number] for number in shared}
