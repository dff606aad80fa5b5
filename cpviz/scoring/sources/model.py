"""A model that cpviz loads and runs itself, with its modes, tiles and merging."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cpviz.core.choices import Mode, Task
from cpviz.core.classes import VOID, match_classes, spelling
from cpviz.core.predictions import Prediction
from cpviz.data.dataset import Dataset, Entry, Frame
from cpviz.models.adapter import Adapter
from cpviz.models.inference.modes import predict
from cpviz.models.inference.runtime import pick_runtime
from cpviz.models.recipe import Recipe, usual_recipe
from cpviz.models.registry import MOST_PROMPTS, Weights, find_weights, task_of_model
from cpviz.scoring.hardware import loaded_adapter
from cpviz.scoring.sources.source import Identity, PredictionSource


@dataclass(frozen=True)
class ModelSource(PredictionSource):
    weights: Weights
    recipe: Recipe
    mode: Mode = Mode.VANILLA
    tiled: bool = True

    modes = tuple(Mode)
    embeds = True

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return isinstance(model, str | Path)

    @classmethod
    def task_of(cls, model: Any) -> Task:
        return task_of_model(str(model))

    @classmethod
    def open(
        cls,
        task: Task,
        model: Any,
        dataset: Dataset | None = None,
        prompts: Sequence[str] | None = None,
        mode: Mode = Mode.VANILLA,
        tiled: bool = True,
        like: Identity | None = None,
    ) -> Self:
        """May download: see `find_weights`. `like` gives the shipped head and recipe."""
        if like and model != like.model and not find_weights(task, str(model)).open_vocabulary:
            prompts = None  # They are the calibration's, which refuses this model in its own words.
        weights = find_weights(task, str(model), prompts, like.revision if like else "")
        if prompts is None and dataset and (own := _prompts_for(weights, dataset)):
            weights = find_weights(task, str(model), own)
        recipe = (like and like.recipe) or usual_recipe(weights.family)
        return cls(weights, recipe, mode, tiled and task is Task.DETECTION)

    @cached_property
    def identity(self) -> Identity:
        weights = self.weights
        return Identity(
            weights.task,
            weights.name,
            weights.revision,
            weights.classes,
            prompted=weights.open_vocabulary,
            mode=self.mode,
            tiled=self.tiled,
            recipe=self.recipe,
        )

    @property
    def fitted_on(self) -> NDArray[np.uint8]:
        return self.weights.fitted_on

    @property
    def is_fetched(self) -> bool:
        return self.weights.checkpoint.is_fetched

    def fetch(self) -> None:
        _ = self.weights.checkpoint.folder

    def has_revision(self, recorded: str) -> bool:
        return self.weights.has_revision(recorded)

    def in_mode(self, mode: Mode) -> Self:
        return replace(self, mode=mode)

    def key(self) -> object:
        runtime = pick_runtime()
        return (
            replace(self.identity, model=""),
            runtime.device.type,
            runtime.dtype,
            runtime.openvino,
        )

    def adapter(self) -> Adapter:
        """Call this only during a turn on the device."""
        return loaded_adapter(self.weights, pick_runtime(), self.recipe)

    def predict(
        self, entries: Sequence[Entry], frames: Sequence[Frame], seeds: Sequence[int]
    ) -> Sequence[Prediction]:
        images = [frame.image for frame in frames]
        return predict(
            self.adapter(), images, self.mode, seeds, self.tiled, self.recipe, reuse=True
        )


def _prompts_for(weights: Weights, dataset: Dataset) -> list[str]:
    """The data's classes, if the default prompts do not cover them. Those keep their wording."""
    renames = {spelling(name): target for name, target in dataset.renames.items()}
    wanted = (renames.get(spelling(name), name) for name in dataset.classes(weights.task))
    names = [spelling(name) for name in wanted if name and spelling(name)]
    matches = match_classes(names, weights.classes) if weights.open_vocabulary else []
    lacking = {name for name, match in zip(names, matches, strict=False) if match == VOID}
    # The defaults were chosen for KITTI, whose few trams they leave out, and for the scenes.
    if lacking <= {"tram"} or dataset.generated:
        return []
    pairs = zip(names, matches, strict=True)
    prompts = list({name if at == VOID else weights.classes[at]: 0 for name, at in pairs})
    return prompts if len(prompts) <= MOST_PROMPTS else []
