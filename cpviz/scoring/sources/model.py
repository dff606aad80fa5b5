"""A model that cpviz loads and runs itself, with its modes, tiles and merging."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cpviz.core.choices import Mode, Task
from cpviz.core.predictions import Prediction
from cpviz.data.dataset import Dataset, Entry, Frame
from cpviz.models.adapter import Adapter
from cpviz.models.inference.modes import predict
from cpviz.models.inference.runtime import pick_runtime
from cpviz.models.recipe import Recipe, usual_recipe
from cpviz.models.registry import Weights, find_weights, task_of_model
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
        """Downloads the model if it is not on disk. `like` gives the shipped head and recipe."""
        weights = find_weights(task, str(model), prompts, like.revision if like else "")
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
        return predict(self.adapter(), images, self.mode, seeds, self.tiled, self.recipe)
