"""From a note back to the settings that it was made under."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cpviz.analysis.notes import Note
from cpviz.core.choices import DEFAULT_METHOD, Difficulty, Mode, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.core.links import AUTOMATIC, FILE_NAMES, MODEL_NAMES, RULE_NAMES, split_prompts
from cpviz.data.dataset import Dataset, Entry
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.setting import Setting
from cpviz.weather import Weather


@dataclass(frozen=True)
class Places:
    """How a front end opens what an address names. Each raises a CpvizError if it cannot."""

    data: Callable[[Difficulty], Dataset]
    model: Callable[[Task, str], Any]
    calibration: Callable[[str, Difficulty], Calibration | Dataset]


@dataclass(frozen=True)
class Bookmark:
    entry: Entry
    note: Note
    settings: tuple[Setting, ...]
    """One for each task that was on screen. Empty if they cannot be had."""
    remark: str = ""
    """Why not, or what differs from the noted view."""

    @staticmethod
    def of(entry: Entry, note: Note, usual: Sequence[Setting], places: Places) -> "Bookmark":
        """`usual` fills in what a note without an address does not say."""
        try:
            found = _whole(note, places) if note.address else _gist(note, usual, places)
            data = found[0].data
            entry = next(each for each in data.entries if each.name == entry.name)
        except CpvizError as error:
            return Bookmark(entry, note, (), str(error))
        except (ValueError, KeyError, StopIteration):
            return Bookmark(entry, note, (), "This version of cpviz does not know its setting.")
        remarks = {
            "This older note names no calibration, so it gets the report's.": not note.address,
            f"It was noted in {note.dataset}.": note.dataset != data.name,
            "It was noted beside another setting, which is left out.": "compare" in note.address,
        }
        return Bookmark(entry, note, found, " ".join(filter(remarks.__getitem__, remarks)))

    @property
    def view(self) -> Mapping[str, str]:
        """With its α, and what else it knows of the viewer."""
        return self.note.address or self.note.settings


def _whole(note: Note, places: Places) -> tuple[Setting, ...]:
    address = {name: text for name, text in note.address.items() if text != AUTOMATIC}
    difficulty = Difficulty(address.get("difficulty", Difficulty.MODERATE))
    data, shown = places.data(difficulty), address.get("task", "both")

    def optional(name: str, parse: Callable[[str], Any]) -> Any:
        return parse(address[name]) if name in address else None

    def setting(task: Task) -> Setting:
        other = address.get(FILE_NAMES[task]) or address.get("calibration")
        chosen = None
        if other and other != address.get("data"):
            chosen = _opened("calibration", other, lambda: places.calibration(other, difficulty))
        return Setting(
            data,
            task,
            _model(places, task, address[MODEL_NAMES[task]]),
            optional(f"{MODEL_NAMES[task]}_prompts", split_prompts) or None,
            Mode(address.get("mode", Mode.VANILLA)),
            address.get(RULE_NAMES[task], DEFAULT_METHOD),
            Weather.parse(note.weather),
            optional("shift", Shift),
            confidence=optional("confidence", float),
            limit=optional("limit", int),
            splits=optional("splits", int),
            calibrate_on=chosen,
        )

    return tuple(map(setting, MODEL_NAMES if shown == "both" else [Task(shown)]))


def _gist(note: Note, usual: Sequence[Setting], places: Places) -> tuple[Setting, ...]:
    gist, weather = note.settings, Weather.parse(note.weather)
    if "task" not in gist:
        return tuple(replace(each, weather=weather) for each in usual)
    task = Task(gist["task"])
    other = replace(usual[0], task=task, model=None, prompts=None, calibrate_on=None)
    own = next((each for each in usual if each.task is task), other)
    if gist.get("model", str(own.model)) != str(own.model):
        own = replace(own, model=_model(places, task, gist["model"]), prompts=None)
    mode, method = Mode(gist.get("mode", own.mode)), gist.get("method", own.method)
    return (replace(own, weather=weather, mode=mode, method=method),)


def _model(places: Places, task: Task, name: str) -> Any:
    return _opened("model", name, lambda: places.model(task, name))


def _opened(what: str, name: str, opening: Callable[[], Any]) -> Any:
    try:
        return opening()
    except CpvizError as error:
        # Reports are shared, so no folder is named.
        raise CpvizError(f"Its {what}, {Path(name).name}, cannot be opened here.") from error
