"""A class file that was given for several datasets, and may not be meant for each."""

from collections.abc import Callable
from pathlib import Path

from cpviz.core.choices import Task
from cpviz.core.classes import spelling
from cpviz.core.errors import CpvizError
from cpviz.data.class_file import ClassQuestion
from cpviz.data.dataset import Dataset


def open_with_lent_classes(open_with: Callable[[Path | None], Dataset], lent: Path) -> Dataset:
    """With the file if the data names no classes itself, or if the file agrees with the data."""
    try:
        own = open_with(None)
    except ClassQuestion:
        return open_with(lent)
    try:
        borrowed = open_with(lent)
    except CpvizError:
        return own
    return borrowed if all(_fits(own, borrowed, task) for task in Task) else own


def _fits(own: Dataset, borrowed: Dataset, task: Task) -> bool:
    before, after = (list(map(spelling, each.classes(task))) for each in (own, borrowed))
    # KITTI's rows hold names, so a list may add to its classes or drop some. Ids would shift.
    by_name = task is Task.DETECTION and "KITTI" in own.layout
    nested = set(before) <= set(after) or set(after) <= set(before)
    return not before or before == after or (by_name and nested)
