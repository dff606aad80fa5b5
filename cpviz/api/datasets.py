"""Calibrating and evaluating a model on labelled data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cpviz.api.arguments import choice
from cpviz.api.predictor import Predictor
from cpviz.conformal.bounds import check_share
from cpviz.core.choices import DEFAULT_ALPHAS, DEFAULT_METHOD, Difficulty, Mode, Shift, Task
from cpviz.core.errors import CpvizError, quoted
from cpviz.core.progress import Progress, no_progress
from cpviz.data.class_file import ClassQuestion
from cpviz.data.dataset import Dataset
from cpviz.data.layouts import open_dataset
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.results import Result
from cpviz.evaluation.running import evaluate as run
from cpviz.scoring.cluster import dask_executor
from cpviz.scoring.sources import open_model
from cpviz.weather import Weather

Data = str | Path | Dataset


def open_data(data: Data, difficulty: Difficulty, class_file: str | Path | None) -> Dataset:
    if isinstance(data, Dataset):
        return data
    classes = Path(class_file) if class_file else None
    return open_dataset(data, difficulty=difficulty, class_file=classes)


def open_test_data(
    data: Data, difficulty: Difficulty, class_file: str | Path | None, borrowed: str | Path | None
) -> Dataset:
    """The calibration data's class file is `borrowed` only by test data that names no classes."""
    try:
        return open_data(data, difficulty, class_file)
    except ClassQuestion:
        if class_file or not borrowed:
            raise
        return open_data(data, difficulty, borrowed)


def experiment(
    data: Data,
    task: str,
    *,
    model: Any = None,
    prompts: Sequence[str] | None = None,
    mode: str = Mode.VANILLA,
    tiled: bool = True,
    method: str = DEFAULT_METHOD,
    shift: str | None = None,
    weather: str | None = None,
    calibration_weather: str | None = None,
    test_data: Data | None = None,
    splits: int | None = None,
    limit: int | None = None,
    confidence: float | None = None,
    vae: str = "conv",
    difficulty: str = Difficulty.MODERATE,
    class_file: str | Path | None = None,
    test_class_file: str | Path | None = None,
    seed: int = 0,
    split_seed: int | None = None,
    **unknown: Any,
) -> Experiment:
    """The options that `evaluate` and `calibrate` share with the command line."""
    if unknown:
        raise CpvizError(
            f"There is no option {quoted(min(unknown))}. `evaluate` takes alphas, `calibrate` "
            "takes alpha, and the manual lists the rest."
        )
    if test_class_file and test_data is None:
        raise CpvizError(f"{test_class_file} is a class file for test data. Give that data too.")
    level = choice(Difficulty, difficulty)
    if isinstance(prompts, str):
        raise CpvizError(f"Give the prompts as a list, such as [{quoted(prompts)}].")
    dataset = open_data(data, level, class_file)
    return Experiment(
        source=open_model(choice(Task, task), model, dataset, prompts, choice(Mode, mode), tiled),
        method=method,
        shift=None if shift is None else choice(Shift, shift),
        weather=Weather.parse(weather or "clear"),
        calibration_weather=Weather.parse(calibration_weather or "clear"),
        data=dataset,
        test_data=None
        if test_data is None
        else open_test_data(test_data, level, test_class_file, class_file),
        splits=splits,
        limit=limit,
        confidence=confidence,
        vae=vae,
        seed=seed,
        split_seed=split_seed,
    )


def evaluate(
    data: Data,
    task: str,
    *,
    alphas: Sequence[float] | float = DEFAULT_ALPHAS,
    cluster: str | int | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> list[Result]:
    """Calibrate on half of the frames and test on the rest. Options are those of `experiment`.

    >>> [result] = evaluate("generated", "detection", alphas=[0.2])  # doctest: +SKIP
    >>> print(result["coverage"], result.promise)  # doctest: +SKIP
    """
    alphas = [check_share("α", alpha) for alpha in np.ravel(alphas).tolist()]
    asked = experiment(data, task, **options)
    if asked.splits == 0:
        raise CpvizError("The number of splits must be at least 1.")
    return _run(asked, cluster, progress).results(alphas)


def calibrate(
    data: Data,
    task: str,
    *,
    alpha: float = 0.1,
    credit: str = "",
    cluster: str | int | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Predictor:
    """Calibrate on all of the frames. Options are those of `experiment`.

    >>> calibrate("generated", "detection", shift="none").save("streets.cpviz")  # doctest: +SKIP
    """
    check_share("α", alpha)
    if for_tests := options.keys() & {
        "weather",
        "test_data",
        "test_class_file",
        "splits",
        "split_seed",
    }:
        raise CpvizError(f"`calibrate` tests nothing, so give {min(for_tests)} to `evaluate`.")
    asked = experiment(data, task, **options, splits=0)
    if asked.chosen_shift is Shift.ONLINE:
        raise CpvizError("'online' needs each frame's labels, so use it with `evaluate`.")
    evaluation = _run(asked, cluster, progress)
    calibration = evaluation.calibration_with(asked.sibling_methods())
    origin, unshifted = replace(calibration.origin, credit=credit), evaluation.unshifted()
    calibration = replace(calibration, alpha=alpha, origin=origin, unshifted=unshifted)
    return Predictor(calibration, options.get("model"), evaluation.omissions.notes())


def _run(asked: Experiment, cluster: str | int | None, progress: Progress) -> Evaluation:
    with dask_executor(cluster) as workers:
        return run(asked, progress, workers)
