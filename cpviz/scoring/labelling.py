"""Putting a dataset's labels in terms of a model's classes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cpviz.core.choices import Task
from cpviz.core.classes import VOID, group_of, is_dynamic, match_classes
from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Dataset, Frame
from cpviz.data.formats.imagenet import imagenet_index
from cpviz.scoring.sources.source import Identity

_IMAGENET_CLASSES = 1000


@dataclass(frozen=True)
class Labelling:
    task: Task
    classes: tuple[str, ...]
    """The classes that predictions and translated labels refer to."""
    groups: tuple[str, ...]
    """The narrowest group that each is in."""
    subset: tuple[int, ...] | None
    """Which of the model's classes those are, if not all."""
    class_map: tuple[int, ...]
    """For each class of the data, an index into `classes`, or VOID."""
    unmatched: tuple[str, ...]
    """Classes of the data that the model lacks. Their pixels and objects are not judged."""

    @staticmethod
    def of(model: Identity, dataset: Dataset, subset: tuple[int, ...] | None = None) -> "Labelling":
        names = dataset.classes(model.task)
        matches = _imagenet_indices(model, dataset) or match_classes(
            names, model.classes, dataset.renames
        )
        kept = subset or range(len(model.classes))
        position = {index: at for at, index in enumerate(kept)}
        classes = tuple(model.classes[index] for index in kept)
        if dataset.dynamic is None:
            dynamic = [
                model.task is not Task.CLASSIFICATION and is_dynamic(name) for name in classes
            ]
        else:
            marked = set(match_classes(sorted(dataset.dynamic), classes, dataset.renames))
            dynamic = [index in marked for index in range(len(classes))]
        return Labelling(
            model.task,
            classes,
            tuple(map(group_of, classes, dynamic)),
            subset,
            tuple(position.get(match, VOID) for match in matches),
            tuple(name for name, match in zip(names, matches, strict=True) if match == VOID),
        )

    @cached_property
    def unlabelled(self) -> tuple[int, ...]:
        """Classes of the model that the data lacks. Nothing is judged or promised for them."""
        return tuple(sorted(set(range(len(self.classes))) - set(self.class_map)))

    def name_in(self, dataset: Dataset, index: int) -> str:
        """What the data calls one of `classes`, if it has a class for it."""
        names = zip(dataset.classes(self.task), self.class_map, strict=True)
        return next((name for name, own in names if own == index), self.classes[index])

    def require_overlap(self, model: Identity, dataset: Dataset) -> None:
        if set(self.class_map) <= {VOID}:
            remedy = "Give them with --prompt" if model.prompted else "Choose another model"
            if self.task is Task.SEGMENTATION and not model.prompted:
                remedy = (
                    "Fit a head to them with `cpviz fit` or on the Data page, use "
                    "`--model clipseg --prompt NAME`"
                )
            raise CpvizError(
                f"No class of {dataset.name} ({', '.join(self.unmatched[:12])}) matches one of the "
                f"model's ({', '.join(self.classes[:20])}). {remedy}, or map them in a class file."
            )

    def translate(self, frame: Frame) -> Frame:
        """The frame with this task's labels only, as indices into `classes`."""
        lookup = np.array([*self.class_map, VOID], np.int16)
        bare = replace(frame, mask=None, objects=None, image_class=None)
        if self.task is Task.SEGMENTATION and frame.mask is not None:
            return replace(bare, mask=lookup[frame.mask])
        if self.task is Task.DETECTION and (objects := frame.objects) is not None:
            class_id = lookup[objects.class_id].astype(np.int64)
            return replace(bare, objects=replace(objects, class_id=class_id))
        if self.task is Task.CLASSIFICATION and frame.image_class is not None:
            return replace(bare, image_class=int(lookup[frame.image_class]))
        return bare


def imagenet_subset(model: Identity, dataset: Dataset) -> tuple[int, ...] | None:
    """ImageNet-A and -R are judged among their own 200 classes only."""
    indices = _imagenet_indices(model, dataset)
    return tuple(sorted(indices)) if 1 < len(indices) < _IMAGENET_CLASSES else None


def _imagenet_indices(model: Identity, dataset: Dataset) -> list[int]:
    """Empty unless the folders are named by WordNet ids and the model has ImageNet's classes."""
    if model.task is not Task.CLASSIFICATION or len(model.classes) != _IMAGENET_CLASSES:
        return []
    indices = [imagenet_index(name) for name in dataset.image_classes]
    return [] if None in indices else [index for index in indices if index is not None]
