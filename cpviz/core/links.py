"""How the dashboard's address spells a setting. Notes keep such addresses."""

import csv
from collections.abc import Callable, Sequence
from pathlib import Path

from cpviz.core.choices import Task

MODEL_NAMES = {Task.SEGMENTATION: "segmenter", Task.DETECTION: "detector"}
RULE_NAMES = {Task.SEGMENTATION: "pixel_rule", Task.DETECTION: "box_rule"}
FILE_NAMES = {task: f"{name}_calibration" for task, name in MODEL_NAMES.items()}
AUTOMATIC = "automatic"
UPLOAD = "upload:"
CALIBRATION_SUFFIX = ".cpviz"


def split_prompts(text: str) -> tuple[str, ...]:
    """Commas and new lines both divide prompts. One that holds a comma stands in double quotes."""
    lines = (line[: csv.field_size_limit()] for line in text.splitlines())
    rows = (next(csv.reader([line], skipinitialspace=True)) for line in lines)
    return tuple(filter(None, (part.strip() for row in rows for part in row)))


def join_prompts(prompts: Sequence[str]) -> str:
    quoted = (
        '"' + each.replace('"', '""') + '"' if {*each} & {*',"'} else each for each in prompts
    )
    return ", ".join(quoted)


def short_name(model: str) -> str:
    """A path's last step. A hub name stays whole."""
    return Path(model).name if Path(model).is_absolute() else model


def between(lowest: float, highest: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not lowest <= float(text) <= highest:
            raise ValueError(text)
        return float(text)

    return parse
