"""Finding the picture that each file_name of a COCO file means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from operator import eq
from pathlib import Path

from cpviz.core.errors import CpvizError
from cpviz.data.io.access import is_limited
from cpviz.data.io.folders import split_rank
from cpviz.data.io.images import IMAGE_SUFFIXES


def split_of(words: Sequence[str]) -> int | None:
    return next((rank for word in words if (rank := split_rank(word)) is not None), None)


def split_of_file(file: Path) -> int | None:
    return split_of(re.split(r"[_.-]", file.stem))


def match_pictures(
    names: Collection[str], images: Sequence[Path], root: Path, file: Path
) -> tuple[dict[Path, str], list[str]]:
    """Each picture's file_name: the same name, the same but for the suffix, or the same number."""
    if not names or not images:
        raise CpvizError(f"{file} lists no picture that is in {root}. Add the pictures.")
    found = _match_by(lambda name: name, names, images, root, file)
    left = set(names).difference(found.values())
    if left:
        others = [image for image in images if image not in found]
        beside = {image.parent for image in found}
        others = [image for image in others if image.parent in beside] if beside else others
        found |= _match_by(_stem, sorted(left), others, root, file)
    notes = []
    if not found and _numbered_alike(names, images):
        found = _match_by(_number, names, images, root, file)
        image, name = next(iter(found.items()))
        notes.append(
            f"Pictures are matched by their numbers: {name} in {file.name} is {image.name}."
        )
    if not found:
        raise CpvizError(
            f"None of the pictures that {file} lists is in {root}: it has '{next(iter(names))}', "
            f"and the folder has '{images[0].name}'. Give both the same names."
        )
    if (missing := len(names) - len(found)) and not is_limited():
        notes.append(f"No picture is there for {missing:,} of the images in {file.name}.")
    return found, notes


def _stem(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix in IMAGE_SUFFIXES else name


def _numbered_alike(names: Collection[str], images: Sequence[Path]) -> bool:
    """Tools count frames from 0 or from 1, so only the very same numbers are safe."""
    listed, there = ({_number(_backwards(each)[0]) for each in side} for side in (names, images))
    return listed == there and len(listed - {""}) == len(names) == len(images)


def _number(name: str) -> str:
    digits = re.findall(r"[0-9]+", _stem(name))
    return digits[-1].lstrip("0") or "0" if digits else ""


def _match_by(
    key: Callable[[str], str],
    names: Collection[str],
    images: Sequence[Path],
    root: Path,
    file: Path,
) -> dict[Path, str]:
    namesakes = defaultdict(list)
    for image in images:
        namesakes[key(_backwards(image.name)[0])].append(image)
    keyed = ((name, namesakes.get(key(_backwards(name)[0]))) for name in names)
    fits = ((_locate(name, some, root, file), name) for name, some in keyed if some)
    found: dict[Path, str] = {}
    for image, name in fits:
        # Of two file_names that end alike, the picture is the one whose folders fit better.
        if image not in found or _likeness(image, name) > _likeness(image, found[image]):
            found[image] = name
    return found


def _backwards(path: object) -> list[str]:
    """The steps of a path from any system, last first."""
    return unicodedata.normalize("NFC", str(path)).lower().replace("\\", "/").split("/")[::-1]


def _likeness(image: Path, name: str) -> list[bool]:
    return [*map(eq, _backwards(name), _backwards(image))]


def _locate(name: str, namesakes: Sequence[Path], root: Path, file: Path) -> Path:
    """The picture that a file_name means. It is looked up, never joined, so it stays inside."""

    def fit(image: Path) -> tuple[bool, list[bool], bool]:
        steps = image.relative_to(root).parts[:-1]
        same_split = split_of(steps) == split_of_file(file)
        return name.endswith(image.name), _likeness(image, name), same_split

    best, *others = sorted(namesakes, key=fit, reverse=True) if namesakes[1:] else namesakes
    if others and fit(others[0]) == fit(best):
        raise CpvizError(
            f"'{name}' in {file} may be {best} or {others[0]}. Put its folder in the file_name."
        )
    return best
