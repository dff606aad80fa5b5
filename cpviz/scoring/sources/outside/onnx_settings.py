"""How an ONNX model wants its pictures, and what its output means."""

import ast
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, quoted
from cpviz.data.io.label_text import read_text
from cpviz.scoring.sources.outside.outputs import FORMS, PROBABILITIES

LARGEST_SIDE = 4096
_EXAMPLE = """task = "segmentation"
classes = ["road", "car", "person"]
size = [512, 1024]  # height, width
mean = [0.485, 0.456, 0.406]  # of RGB from 0 to 1
std = [0.229, 0.224, 0.225]"""
_CHOICES = {
    "task": tuple(Task),
    "resize": ("stretch", "letterbox", "crop"),
    "channels": ("rgb", "bgr"),
    "range": (1, 255),
    "outputs": FORMS,
    "layout": ("v5", "v8", "nms"),
}
_ULTRALYTICS_TASKS = {"detect": Task.DETECTION, "classify": Task.CLASSIFICATION}


@dataclass(frozen=True)
class OnnxSettings:
    task: Task
    mean: tuple[float, ...]
    std: tuple[float, ...]
    resize: str
    classes: tuple[str, ...] = ()
    size: tuple[int, ...] = ()
    """Height and width. By default the model's, or else the picture's."""
    range: int = 1
    channels: str = "rgb"
    output: str = ""
    """Its name, if the model has several."""
    outputs: str | None = None
    layout: str | None = None


def settings_file(model: Path) -> Path:
    return model.with_suffix(".toml")


def read_settings(model: Path, metadata: Mapping[str, str]) -> OnnxSettings:
    """The file beside the model, over what Ultralytics wrote into it."""
    path, table = settings_file(model), _from_ultralytics(metadata)
    if not (path.is_file() or table):
        raise CpvizError(
            f"Nothing says how {model.name} wants its pictures. Put {path.name} beside it, such "
            f"as:\n\n{_EXAMPLE}"
        )
    try:
        return _checked(table | (tomllib.loads(read_text(path)) if path.is_file() else {}))
    except ValueError as error:
        raise CpvizError(f"{path} needs correcting: {error}.") from error


def _from_ultralytics(metadata: Mapping[str, str]) -> dict[str, Any]:
    """YOLOv5 writes only `stride` and `names`."""
    if not {"stride", "names"} <= metadata.keys():
        return {}
    try:
        task = _ULTRALYTICS_TASKS[metadata.get("task", "detect")]
        names = ast.literal_eval(metadata["names"])
        table = {
            "task": task,
            "classes": [names[at] for at in range(len(names))],
            "size": ast.literal_eval(metadata.get("imgsz", "[]")),
            "mean": 0,
            "std": 1,
        }
    except (LookupError, TypeError, ValueError, SyntaxError, RecursionError):
        return {}
    if task is Task.CLASSIFICATION:
        return table | {"resize": "crop", "outputs": PROBABILITIES}
    if metadata.get("end2end") == "True" or "'nms': True" in metadata.get("args", ""):
        return table | {"layout": "nms"}
    return table


def _checked(table: dict[str, Any]) -> OnnxSettings:
    known = [each.name for each in fields(OnnxSettings)]
    if unknown := table.keys() - known:
        raise ValueError(f"{quoted(min(unknown))} is none of {', '.join(known)}")
    for key, choices in _CHOICES.items():
        if table.get(key, choices[0]) not in choices:
            raise ValueError(f"{key} is one of {', '.join(map(str, choices))}")
    if "task" not in table:
        raise ValueError(f"it needs a task: {', '.join(Task)}")
    task = Task(table["task"])
    usual = {"resize": "letterbox", "mean": 0, "std": 1} if task is Task.DETECTION else {}
    table = {"resize": "stretch", **usual, **table, "task": task}
    if missing := {"mean", "std"} - table.keys():
        raise ValueError(f"it needs {min(missing)}. For plain pixels, give mean = 0 and std = 1")
    if table["resize"] == "crop" and task is not Task.CLASSIFICATION:
        raise ValueError("only a classifier may crop, as the rest of the picture goes unseen")
    for key, count in (("mean", 3), ("std", 3), ("size", 2)):
        given = table.get(key, [])
        table[key] = values = tuple(given if isinstance(given, list) else [given] * count)
        if (values or key != "size") and (
            len(values) != count or not all(type(each) in (int, float) for each in values)
        ):
            raise ValueError(f"{key} takes one number or {count}")
    if not all(type(side) is int and 0 < side <= LARGEST_SIDE for side in table["size"]):
        raise ValueError(f"size takes whole numbers up to {LARGEST_SIDE}")
    if min(table["std"]) <= 0:
        raise ValueError("std must be above 0")
    if max(table["mean"]) > table.get("range", 1):
        raise ValueError("its mean is for pixels from 0 to 255, so add range = 255")
    classes = table.get("classes", [])
    if not (isinstance(classes, list) and all(isinstance(name, str) for name in classes)):
        raise ValueError("classes takes a list of names in quotes")
    table.update(classes=tuple(classes), output=str(table.get("output", "")))
    return OnnxSettings(**table)
