"""What the class ids in predictions stand for."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from cpviz.core.classes import USUAL_VOID_ID, VOID, match_classes, spelling
from cpviz.core.errors import CpvizError, quoted
from cpviz.data.class_file import read_class_file
from cpviz.data.io.label_text import read_text
from cpviz.data.io.wrapped import Alias
from cpviz.scoring.sources.outside.finding import CLASS_LISTS, OWN_CLASS_LISTS, Found
from cpviz.scoring.sources.source import Identity

_NO_OBJECT = ("n/a", "background", "no object", "void", "dontcare")


@dataclass(frozen=True)
class ClassNames:
    pairs: tuple[tuple[str, str], ...] = ()
    """Each id with its name."""
    origin: str = ""
    """Where they are from, in words."""
    numbered: bool = True
    """If not, the ids are places in a list, from 0."""
    is_own: bool = False
    """Whether the list is named after the predictions."""

    def __bool__(self) -> bool:
        return bool(self.pairs)

    @staticmethod
    def listed(names: Iterable[str], origin: str) -> "ClassNames":
        return ClassNames(tuple((str(at), name) for at, name in enumerate(names)), origin, False)

    @staticmethod
    def of_calibration(like: Identity | None) -> "ClassNames":
        if like and like.class_ids:
            return ClassNames(
                tuple(zip(like.class_ids, like.classes, strict=True)), "the calibration"
            )
        return ClassNames.listed(like.classes if like else (), "the calibration")

    @staticmethod
    def beside(found: Found) -> "ClassNames":
        own = [f"{found.path.stem}{ending}" for ending in OWN_CLASS_LISTS]
        for path in (home / name for home in found.homes for name in (*own, *CLASS_LISTS)):
            if path.is_file() and (names := _read(path)):
                return replace(names, is_own=path.name in own)
        return ClassNames()

    def require(self, name: str) -> "ClassNames":
        if not self:
            raise CpvizError(
                f"Nothing names the classes of {name}. Put a classes.txt beside it, with one name "
                "a line in the model's order, or with lines such as '3: car'."
            )
        return self

    def channels(self, counts: Collection[int]) -> tuple[str, ...]:
        """In the order of a model's outputs, with void classes if `counts` has room for them."""
        names = tuple(name for _, name in sorted(self.pairs, key=lambda pair: int(pair[0])))
        return names if len(names) in counts else tuple(dict.fromkeys(filter(_is_real, names)))


def _is_real(name: str) -> bool:
    return name != "void"


def _read(path: Path) -> ClassNames:
    with Alias(str(path), path.name).reading():
        legend, text = read_class_file(path).legend(), read_text(path)
    if legend is None:
        return ClassNames()
    if legend.colours:
        return ClassNames.listed(legend.classes, path.name)
    pairs = tuple(
        (str(value), "void" if index == VOID else legend.classes[index])
        for value, index in legend.class_of_value
        if (value, index) != (USUAL_VOID_ID, VOID)
    )
    numbered = path.suffix in (".toml", ".csv") or text.lstrip()[:1].isdecimal()
    return ClassNames(pairs, path.name, numbered)


@dataclass(frozen=True)
class BoxClasses:
    """A detector's classes. Placeholders such as "N/A" are none."""

    names: tuple[str, ...]
    listed: ClassNames

    @staticmethod
    def of(listed: ClassNames, spelled: Iterable[str], like: Identity | None) -> "BoxClasses":
        """`spelled` are the names that the predictions themselves use."""
        names = tuple(dict.fromkeys(name for _, name in listed.pairs if _is_object(name)))
        if like and set(names) in (set(), set(like.classes)):
            names = like.classes
        used = sorted(filter(_is_object, spelled))
        matches = zip(used, match_classes(used, names), strict=True)
        further = {spelling(name): name for name, match in matches if match == VOID}
        return BoxClasses((*names, *further.values()), listed)

    @property
    def ids(self) -> tuple[str, ...]:
        """For each class, or none at all."""
        id_of = {name: id_ for id_, name in reversed(self.listed.pairs)}
        return tuple(map(id_of.__getitem__, self.names)) if id_of.keys() >= {*self.names} else ()

    @property
    def columns(self) -> list[int]:
        """Each class's place among scores that have a column for every id."""
        listed = self.listed.channels([len(self.listed.pairs)])
        return [listed.index(name) for name in self.names]

    def by_name(self, names: Iterable[str]) -> dict[str, int]:
        """Each name's index, or VOID."""
        unique = list(dict.fromkeys(names))
        exact = {name: index for index, name in enumerate(self.names)}
        matches = zip(unique, match_classes(unique, self.names), strict=True)
        return {name: exact.get(name, match) for name, match in matches}

    def by_id(self, ids: Iterable[str], place: object) -> dict[str, int]:
        """Each id's index, or VOID."""
        name_of, used = dict(self.listed.pairs), set(ids)
        if unknown := used - name_of.keys():
            raise CpvizError(
                f"{place} has the class id {quoted(min(unknown))}, which {self.listed.origin} does "
                "not name. Put the model's class list beside it, with lines such as '3: car'."
            )
        exact = {name: index for index, name in enumerate(self.names)}
        return {id_: exact.get(name_of[id_], VOID) for id_ in used}


def counted_as(
    listed: ClassNames, ids: Collection[str], name: str, like: Identity | None
) -> ClassNames:
    """A plain list, from 0 or from 1 as these ids show. Tools write COCO's ids both ways."""
    if listed.numbered or "0" in ids or not _is_object(listed.pairs[0][1]):
        return listed
    if str(len(listed.pairs)) in ids:
        return replace(listed, pairs=tuple((str(int(at) + 1), each) for at, each in listed.pairs))
    if not ids or not set(ids) <= dict(listed.pairs).keys():
        return listed
    if like and like.class_ids and set(like.classes) <= {each for _, each in listed.pairs}:
        return ClassNames.of_calibration(like)
    first = listed.pairs[0][1]
    raise CpvizError(
        f"The class ids of {name} may count from 0 or from 1 in {listed.origin}. Put a classes.txt "
        f"beside it whose lines give their ids, such as '1: {first}' or '0: {first}'."
    )


def _is_object(name: str) -> bool:
    return spelling(name) not in _NO_OBJECT
