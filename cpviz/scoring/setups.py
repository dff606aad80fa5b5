"""The choices that decide a model's output."""

from dataclasses import dataclass

from cpviz.core.choices import DEFAULT_MODELS, Mode, Task
from cpviz.models.registry import Weights, find_weights

PIPELINE_VERSION = 1
"""Raise it when the same model and picture would give other scores, summary or difficulty."""


@dataclass(frozen=True)
class Setup:
    task: Task
    model: str = ""
    """Empty for the task's default."""
    prompts: tuple[str, ...] | None = None
    mode: Mode = Mode.VANILLA
    tiled: bool = True
    seed: int = 0
    """Decides splits, weather and dropout."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", self.model or DEFAULT_MODELS[self.task])
        object.__setattr__(self, "tiled", self.tiled or self.task is not Task.DETECTION)

    def card(self) -> Weights:
        """Downloads the model if it is not on disk."""
        return find_weights(self.task, self.model, self.prompts)
