"""A file of requirements: reading it, checking it and writing it."""

import json
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from cpviz.conformal.metrics import percent
from cpviz.conformal.summaries.boxes import MATCH_IOU
from cpviz.core.choices import Difficulty, Mode, Task
from cpviz.core.errors import CpvizError, quoted

MOST_REQUIREMENTS = 50
Kind = tuple[Callable[[Any], bool], str]


def _between(least: float, most: float, words: str) -> Kind:
    return lambda value: type(value) in (int, float) and least <= value <= most, words


def _among(options: Iterable[str]) -> Kind:
    return lambda value: value in list(options), f"one of: {', '.join(options)}"


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip()) and value.isprintable()


_TEXT: Kind = _is_text, "a line of text in quotes"
_TEXTS: Kind = (
    lambda value: isinstance(value, list) and bool(value) and all(map(_is_text, value)),
    'a list of names, such as ["person"]',
)
_COUNT: Kind = lambda value: type(value) is int and 0 < value < 10**9, "a whole number above 0"
_AMOUNT = _between(0, 1e9, "a number, 0 or more")
_SHARE = _between(1e-3, 1, "a share above 0 and at most 1, such as 0.9")
_SETTINGS: dict[str, Kind] = {
    "version": (lambda value: value == 1, "1, or cpviz must be upgraded"),
    "data": _TEXT,
    "task": _among(Task),
    "model": _TEXT,
    "confidence": _between(0.5, 0.999, "from 0.5 to 0.999"),
    "prompts": _TEXTS,
    "mode": _among(Mode),
    "tiled": (lambda value: isinstance(value, bool), "true or false"),
    "difficulty": _among(Difficulty),
    "class_file": _TEXT,
    "limit": _COUNT,
    "require": (
        lambda value: isinstance(value, list) and all(isinstance(each, dict) for each in value),
        "written as [[require]], with two brackets",
    ),
}
_SHARED = {"name": _TEXT, "classes": _TEXTS, "weather": _TEXT, "coverage": _SHARE}
_FOR_BOXES = _SHARED | {
    "max_distance_m": _AMOUNT,
    "min_height_px": _AMOUNT,
    "iou": _SHARE,
    "max_false_boxes": _AMOUNT,
    "max_objects": _COUNT,
}
_FOR_PIXELS = _SHARED | {"max_abstained": _between(0, 1, "a share from 0 to 1, such as 0.2")}


@dataclass(frozen=True)
class Requirement:
    """The fields are the keys of a [[require]] table."""

    name: str
    classes: tuple[str, ...] | None = None
    max_distance_m: float | None = None
    min_height_px: float | None = None
    iou: float | None = None
    weather: str | None = None
    coverage: float | None = None
    max_false_boxes: float | None = None
    max_abstained: float | None = None
    max_objects: int | None = None

    @property
    def max_cost(self) -> float | None:
        return self.max_abstained if self.max_false_boxes is None else self.max_false_boxes

    @property
    def filters(self) -> dict[str, Any]:
        """Which objects of its classes are counted, and how."""
        own = {name: getattr(self, name) for name in ("max_distance_m", "min_height_px", "weather")}
        return {**own, "iou": self.iou or MATCH_IOU}

    def __str__(self) -> str:
        """
        >>> print(Requirement("", ("person",), 30, coverage=0.95, max_false_boxes=3))
        person within 30 m: at least 95% found, at most 3 false boxes a frame
        """

        def said(*clauses: tuple[str, Any]) -> list[str]:
            return [words.format(value) for words, value in clauses if value is not None]

        subject = said(
            ("{}", ", ".join(self.classes or ["every class"])),
            ("within {:g} m", self.max_distance_m),
            ("from {:g} px high", self.min_height_px),
            ("at IoU {:g}", self.iou),
            ("in {}", self.weather),
        )
        limits = said(
            ("at least {} found", self.coverage and percent(self.coverage)),
            ("at most {:g} false boxes a frame", self.max_false_boxes),
            ("at most {} abstained", self.max_abstained and percent(self.max_abstained)),
        )
        return f"{' '.join(subject)}: {', '.join(limits)}"


@dataclass(frozen=True)
class RequirementsFile:
    """The fields are the file's keys. Nothing that it names is opened here."""

    data: str
    task: Task
    require: tuple[Requirement, ...]
    model: str | None = None
    confidence: float = 0.9
    prompts: tuple[str, ...] | None = None
    mode: str | None = None
    tiled: bool | None = None
    difficulty: str | None = None
    class_file: str | None = None
    limit: int | None = None

    @staticmethod
    def parse(content: bytes, name: str) -> "RequirementsFile":
        try:
            table = tomllib.loads(content.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise CpvizError(f"{name} is not TOML in UTF-8: {error}") from None
        return RequirementsFile.of(table, name)

    @staticmethod
    def of(table: Mapping[str, Any], name: str) -> "RequirementsFile":
        settings = _checked(table, _SETTINGS, name)
        settings.pop("version", None)
        if missing := [key for key in ("data", "task", "require") if not settings.get(key)]:
            raise CpvizError(f"{name} lacks {', '.join(missing)}. Settings go above [[require]].")
        if len(settings["require"]) > MOST_REQUIREMENTS:
            raise CpvizError(f"{name} has over {MOST_REQUIREMENTS} requirements. Split it.")
        task, require = Task(settings["task"]), dict[str, Requirement]()
        keys = _FOR_BOXES if task is Task.DETECTION else _FOR_PIXELS
        for number, each in enumerate(settings["require"], 1):
            place = f"{name}, requirement {number}"
            own = Requirement(**_checked({"name": f"Requirement {number}", **each}, keys, place))
            if own.coverage is None and own.max_cost is None:
                cost = "max_false_boxes" if task is Task.DETECTION else "max_abstained"
                raise CpvizError(f"{place} asks for nothing. Give coverage, {cost} or both.")
            if require.setdefault(own.name, own) is not own:
                raise CpvizError(f"{place}: the name {quoted(own.name)} is taken. Give another.")
        settings.update(task=task, require=tuple(require.values()))
        return RequirementsFile(**settings)

    def text(self) -> str:
        def lines(table: Mapping[str, Any]) -> str:
            pairs = ((key, value) for key, value in table.items() if value is not None)
            return "".join(f"{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in pairs)

        settings = {"version": 1, **asdict(self)}
        require = settings.pop("require")
        return "\n[[require]]\n".join(map(lines, (settings, *require)))


def _checked(table: Mapping[str, Any], kinds: Mapping[str, Kind], place: str) -> dict[str, Any]:
    for key, value in table.items():
        if key not in kinds:
            raise CpvizError(
                f"{place}: {quoted(key)} does not apply. The keys here are: {', '.join(kinds)}."
            )
        if not kinds[key][0](value):
            raise CpvizError(f"{place}: {key} must be {kinds[key][1]}; got {quoted(value)}.")
    return {key: tuple(each) if isinstance(each, list) else each for key, each in table.items()}
