"""Opening a dataset, wherever it lies and whatever its layout."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cpviz.core.choices import Difficulty
from cpviz.core.errors import CpvizError, quoted
from cpviz.data.class_search import SHIPPED, named_class_file
from cpviz.data.dataset import Dataset
from cpviz.data.fingerprints import file_stamp
from cpviz.data.io.access import Allowed, limited_to, may_read
from cpviz.data.io.archives import is_zip
from cpviz.data.io.wrapped import Alias, placed
from cpviz.data.io.zip_copies import ZipCopy
from cpviz.data.reading import read_labelled, read_unlabelled
from cpviz.data.scenes import generated_drive, generated_scenes

GENERATED = {"generated": generated_scenes, "generated-drive": generated_drive}


def open_dataset(
    path: Path | str,
    *,
    difficulty: Difficulty = Difficulty.MODERATE,
    class_file: Path | str | None = None,
    allowed: Allowed | None = None,
    shown_as: str = "",
) -> Dataset:
    """List the frames in a folder, a zip, a video, a picture, a COCO file or a data.yaml.

    The texts "generated" and "generated-drive" name the generated sets; a Path never does.
    A file that `allowed` refuses is taken not to exist. Messages call the folder `shown_as`.
    Raises a ClassQuestion if the labels need a class file, and a CpvizError for other problems.

    >>> open_dataset("generated").entries[0].name
    'generated-000'
    """
    named = named_class_file(class_file) if class_file else None
    if allowed and named and named.parent == SHIPPED:
        allowed = _also(allowed, named.resolve())
    if not shown_as:
        return _open(path, lambda opened: read_labelled(opened, difficulty, named), allowed)
    folder = Path(path).resolve()
    alias = Alias(str(folder), shown_as)
    with alias.reading():
        dataset = open_dataset(folder, difficulty=difficulty, class_file=named, allowed=allowed)
    top, slash, rest = dataset.name.partition("/")
    name = shown_as + slash + rest if top == folder.name else dataset.name
    return replace(placed(dataset, alias, alias), name=name)


def open_pictures(path: Path | str) -> Dataset:
    """As `open_dataset`, for what needs no labels: none is read, and none raises a question.

    >>> len(open_pictures("generated-drive"))
    40
    """
    return _open(path, read_unlabelled, None)


def _open(path: Path | str, read: Callable[[Path], Dataset], allowed: Allowed | None) -> Dataset:
    if isinstance(path, str) and path in GENERATED:
        return GENERATED[path]()

    def read_at(opened: Path) -> Dataset:
        with _finding(path):
            _require(opened)
        if not (dataset := read(opened)).entries:
            raise CpvizError(f"{path} has the {dataset.layout} layout but no pictures. Add them.")
        return dataset

    with limited_to(allowed):
        with _finding(path):
            place = Path(path).expanduser().resolve()
            zips = [each for each in (place, *place.parents) if is_zip(each) and each.is_file()]
            for archive in zips:
                _require(archive)
        if not zips:
            return read_at(place)
    copy = ZipCopy(zips[0], file_stamp(zips[0]))
    with copy.reading() as content, limited_to(allowed and _also(allowed, content)):
        dataset = read_at(content / place.relative_to(copy.archive))
    # A split is named after the folder that holds it, and here that is the cache's.
    name = dataset.name.replace(content.parent.name, copy.archive.stem)
    return replace(placed(dataset, copy, Alias(str(content), str(copy.archive))), name=name)


def _also(allowed: Allowed, place: Path) -> Allowed:
    return lambda path: path.is_relative_to(place) or allowed(path)


def _require(path: Path) -> None:
    path.stat()
    if not path.is_dir() and not may_read(path):
        raise FileNotFoundError


@contextmanager
def _finding(path: Path | str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise CpvizError(f"{path} does not exist. Check the path.") from error
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise CpvizError(f"Cannot open {quoted(path, 200)}: {reason}. Check the path.") from error
