"""Comparing two models, or two modes of one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cpviz.analysis.comparison import Comparison, compare_sides
from cpviz.analysis.sides import evaluate_together
from cpviz.api.arguments import choice
from cpviz.api.datasets import Data, experiment
from cpviz.conformal.bounds import check_share
from cpviz.core.choices import DEFAULT_ALPHAS, Mode
from cpviz.core.errors import CpvizError
from cpviz.core.progress import Progress, no_progress
from cpviz.scoring.cluster import dask_executor
from cpviz.scoring.sources import open_model


def compare(
    data: Data,
    task: str,
    models: Sequence[Any] = (),
    *,
    modes: Sequence[str] = (),
    alphas: Sequence[float] | float = DEFAULT_ALPHAS,
    prompts: Sequence[str] | None = None,
    cluster: str | int | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> list[Comparison]:
    """The second model or mode against the first, at each α. Options are those of `evaluate`.

    >>> [found] = compare("kitti", "detection", ["owlvit", "b.json"], alphas=0.2)  # doctest: +SKIP
    >>> print(found.verdict(), found.differences["coverage"].interval)  # doctest: +SKIP
    """
    alphas = [check_share("α", alpha) for alpha in np.ravel(alphas).tolist()]
    models, modes = _listed(models, None), _listed(modes, Mode.VANILLA)
    if max(len(models), len(modes)) != 2 or options.keys() & {"model", "mode"}:
        raise CpvizError("Give two models, or two modes, to compare.")
    if isinstance(prompts, str):
        raise CpvizError("Give the prompts as a list.")
    first = experiment(data, task, model=models[0], mode=modes[0], **options)
    if first.splits == 0:
        raise CpvizError("The number of splits must be at least 1.")

    def source(at: int, own: Sequence[str] | None = None) -> Any:
        mode, tiled = choice(Mode, modes[at]), options.get("tiled", True)
        return open_model(first.task, models[at], first.data, own, mode, tiled)

    sources = {0: first.source, -1: source(-1)}
    if prompts is not None:
        # If neither takes prompts, the first says so.
        for at in [at for at, each in sources.items() if each.identity.prompted] or [0]:
            sources[at] = source(at, prompts)
    with dask_executor(cluster) as workers:
        asked = [replace(first, source=each) for each in sources.values()]
        a, b = evaluate_together(asked, progress, workers)
    return compare_sides(a, b, alphas)


def _listed(given: Any, default: Any) -> list[Any]:
    return [given] if isinstance(given, str | Path) else list(given or [default])
