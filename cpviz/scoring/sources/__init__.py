"""Where predictions come from. A new kind of source is a file in this folder."""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Sequence
from typing import Any

from cpviz.core.choices import DEFAULT_MODELS, Mode, Task
from cpviz.core.errors import CpvizError, quoted
from cpviz.data.dataset import Dataset
from cpviz.scoring.sources.model import ModelSource
from cpviz.scoring.sources.source import Identity, PredictionSource


def open_model(
    task: Task,
    model: Any,
    dataset: Dataset,
    prompts: Sequence[str] | None = None,
    mode: Mode = Mode.VANILLA,
    tiled: bool = True,
    like: Identity | None = None,
) -> PredictionSource:
    """The source for whatever `--model` or `model=` was given; with none, the task's default.

    A calibration's identity, as `like`, has scores made as they were for it.
    """
    model = DEFAULT_MODELS[task] if model is None or model == "" else model
    if (kind := kind_of(model)) is ModelSource:
        return ModelSource.open(task, model, dataset, prompts, mode, tiled, like)
    if like:
        # The prompts and the mode are the calibration's, and it says itself what differs.
        return kind.reopen(like, model, dataset)
    source = kind.open(task, model, dataset)
    name = source.identity.model
    if prompts is not None:
        raise CpvizError(f"{name} has fixed classes and takes no prompts. Leave them out.")
    if mode not in source.modes:
        raise CpvizError(f"The mode '{mode}' does not apply. {why_one_mode(source)}")
    return source


def why_one_mode(source: PredictionSource) -> str:
    return source.fixed or "cpviz uses this model's outputs as they are, so it has one mode."


def kind_of(model: Any) -> type[PredictionSource]:
    _import_all()
    kinds = [each for each in _below(PredictionSource) if each is not ModelSource]
    kinds.append(ModelSource)
    for kind in kinds:
        if not inspect.isabstract(kind) and kind.accepts(model):
            return kind
    raise CpvizError(f"{quoted(model)} is no model. Give a name, a path or a function.")


def _below(kind: Any) -> list[type[PredictionSource]]:
    return [each for child in kind.__subclasses__() for each in (child, *_below(child))]


@functools.cache
def _import_all() -> None:
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        importlib.import_module(module.name)
