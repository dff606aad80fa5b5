"""Calibrating and evaluating a model on labelled data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cpviz.api.arguments import choice
from cpviz.api.predictor import Predictor
from cpviz.conformal.bounds import check_share
from cpviz.core.choices import DEFAULT_ALPHAS, Difficulty, Method, Mode, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.core.progress import Progress, no_progress
from cpviz.data.class_file import ClassQuestion
from cpviz.data.dataset import Dataset
from cpviz.data.layouts import open_dataset
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.results import Result
from cpviz.evaluation.study import Study
from cpviz.scoring.setups import Setup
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
    model: str | None = None,
    prompts: Sequence[str] | None = None,
    mode: str = Mode.VANILLA,
    tiled: bool = True,
    method: str = Method.SETS,
    shift: str | None = None,
    weather: str | None = None,
    calibration_weather: str | None = None,
    test_data: Data | None = None,
    splits: int = 1,
    limit: int | None = None,
    confidence: float | None = None,
    vae: str = "conv",
    difficulty: str = Difficulty.MODERATE,
    class_file: str | Path | None = None,
    test_class_file: str | Path | None = None,
    seed: int = 0,
    **unknown: Any,
) -> Experiment:
    """The options that `evaluate` and `calibrate` share with the command line."""
    if unknown:
        raise CpvizError(
            f"There is no option '{min(unknown)}'. `evaluate` takes alphas, `calibrate` takes "
            "alpha, and the manual lists the rest."
        )
    if test_class_file and test_data is None:
        raise CpvizError(f"{test_class_file} is a class file for test data. Give that data too.")
    level = choice(Difficulty, difficulty)
    if isinstance(prompts, str):
        raise CpvizError(f"Give the prompts as a list, such as [{prompts!r}].")
    if seed < 0:
        raise CpvizError(f"The seed must be 0 or more; got {seed}.")
    own_prompts = None if prompts is None else tuple(prompts)
    return Experiment(
        setup=Setup(
            choice(Task, task), str(model or ""), own_prompts, choice(Mode, mode), tiled, seed
        ),
        method=choice(Method, method),
        shift=None if shift is None else choice(Shift, shift),
        weather=Weather.parse(weather or "clear"),
        calibration_weather=Weather.parse(calibration_weather or "clear"),
        data=open_data(data, level, class_file),
        test_data=None
        if test_data is None
        else open_test_data(test_data, level, test_class_file, class_file),
        splits=splits,
        limit=limit,
        confidence=confidence,
        vae=vae,
    )


def evaluate(
    data: Data,
    task: str,
    *,
    alphas: Sequence[float] | float = DEFAULT_ALPHAS,
    progress: Progress = no_progress,
    **options: Any,
) -> list[Result]:
    """Calibrate on half of the frames and test on the rest. Options are those of `experiment`."""
    alphas = [check_share("α", alpha) for alpha in np.ravel(alphas).tolist()]
    asked = experiment(data, task, **options)
    if not asked.splits:
        raise CpvizError("The number of splits must be at least 1.")
    return Study(asked, progress).run(progress).results(alphas)


def calibrate(
    data: Data,
    task: str,
    *,
    alpha: float = 0.1,
    credit: str = "",
    progress: Progress = no_progress,
    **options: Any,
) -> Predictor:
    """Calibrate on all of the frames. Options are those of `experiment`."""
    check_share("α", alpha)
    if for_tests := options.keys() & {"weather", "test_data", "test_class_file", "splits"}:
        raise CpvizError(f"`calibrate` tests nothing, so give {min(for_tests)} to `evaluate`.")
    asked = experiment(data, task, **options, splits=0)
    if asked.chosen_shift is Shift.ONLINE:
        raise CpvizError("'online' needs each frame's labels, so use it with `evaluate`.")
    findings = Study(asked, progress).run(progress)
    stored = findings.stored(asked.sibling_methods())
    source = replace(stored.source, credit=credit)
    return Predictor(replace(stored, alpha=alpha, source=source), findings.notes())
