"""What a transformers config.json says about a model, read without importing transformers."""

from collections.abc import Mapping
from typing import Any

from cpviz.core.choices import Task

MASK_CLASSIFIERS = ("maskformer", "mask2former")
"""Segmenters that score a set of masks rather than pixels."""

_ARCHITECTURE_TASKS = {
    "ForImageClassification": Task.CLASSIFICATION,
    "ForSemanticSegmentation": Task.SEGMENTATION,
    "ForObjectDetection": Task.DETECTION,
}
_UNUSED_ID = "N/A"


def task_of(config: Mapping[str, Any]) -> Task | None:
    if config.get("model_type") in MASK_CLASSIFIERS:
        return Task.SEGMENTATION
    architectures = " ".join(config.get("architectures") or ())
    return next((task for part, task in _ARCHITECTURE_TASKS.items() if part in architectures), None)


def label_count(config: Mapping[str, Any]) -> int:
    # transformers leaves its default, two unnamed labels, out of the file.
    return len(config.get("id2label") or ()) or config.get("num_labels", 2)


def named_labels(config: Mapping[str, Any], task: Task) -> dict[int, str]:
    """The name of each output column, less the ids that COCO detectors leave unused."""
    names = config.get("id2label") or {}
    labels = {
        column: str(names.get(str(column), f"LABEL_{column}"))
        for column in range(label_count(config))
    }
    if task != Task.DETECTION:
        return labels
    return {column: name for column, name in labels.items() if name != _UNUSED_ID}
