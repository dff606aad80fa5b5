"""Scoring ahead of a demo."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from cpviz.analysis.preparing import Estimate, Preparation
from cpviz.api.arguments import choice
from cpviz.api.datasets import Data, experiment, open_data
from cpviz.core.choices import Difficulty, Mode, Task
from cpviz.core.errors import CpvizError, quoted
from cpviz.core.progress import Progress, no_progress
from cpviz.evaluation.experiment import Experiment
from cpviz.scoring.sources import kind_of


def prepare(
    data: Data,
    task: str | None = None,
    *,
    crossed: bool = False,
    progress: Progress = no_progress,
    announce: Callable[[Estimate], object] = lambda estimate: None,
    **options: Any,
) -> list[str]:
    """Score all that the dashboard and a report need, and say which frames could not be.

    That is every weather in one mode and every mode in clear weather; `crossed` takes every pair.
    `announce` gets the estimate first. Options are those of `evaluate`: model, prompts, mode,
    limit, difficulty and class_file.

    >>> prepare("kitti_semantics", limit=40, announce=print)  # doctest: +SKIP
    """
    preparation = Preparation.of(dashboard_experiments(data, task, **options), crossed, progress)
    announce(preparation.estimate(progress))
    return preparation.run(progress)


def dashboard_experiments(
    data: Data,
    task: str | None = None,
    *,
    model: Any = None,
    prompts: Sequence[str] | None = None,
    mode: str = Mode.VANILLA,
    limit: int | None = None,
    difficulty: str = Difficulty.MODERATE,
    class_file: str | Path | None = None,
    **unknown: Any,
) -> list[Experiment]:
    """For the task, or else the model's, or else both that the dashboard opens with."""
    if unknown:
        raise CpvizError(f"`prepare` has no option {quoted(min(unknown))}.")
    dataset = open_data(data, choice(Difficulty, difficulty), class_file)
    task = task or (kind_of(model).task_of(model) if model else Task.DETECTION if prompts else None)
    return [
        experiment(dataset, each, model=model, prompts=prompts, mode=mode, limit=limit)
        for each in ([task] if task else (Task.SEGMENTATION, Task.DETECTION))
    ]
