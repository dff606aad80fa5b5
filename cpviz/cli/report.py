"""`cpviz report`"""

import os
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cpviz.cli import options
from cpviz.cli.console import remark, shown_progress
from cpviz.core.choices import DEFAULT_METHOD, Difficulty, Mode, Shift, Task
from cpviz.core.errors import CpvizError, quoted
from cpviz.core.links import CALIBRATION_SUFFIX, MODEL_NAMES, UPLOAD
from cpviz.core.storage import home_dir

if TYPE_CHECKING:
    from cpviz.data.dataset import Dataset
    from cpviz.evaluation.calibration import Calibration
    from cpviz.evaluation.setting import Setting


def report(
    data: options.Data,
    task: Annotated[
        Task | None, Option(help="Default: the model's, or each that DATA has labels for.")
    ] = None,
    out: Annotated[
        str | None,
        Option(help="FILE.html, or DIR/ for a static site. Default: report.html."),
    ] = None,
    calibration: Annotated[
        Path | None,
        Option(help="Draw with this file. Its task, model, mode, method and α are the defaults."),
    ] = None,
    switch: Annotated[
        list[str] | None,
        Option(help="Also offer this weather or mode, as in fog:3 or tta, or all. Repeatable."),
    ] = None,
    tour: Annotated[bool, Option(help="Include the Tour, which scores frames in weather.")] = True,
    model: options.Model = None,
    prompts: options.Prompts = None,
    mode: Annotated[Mode | None, Option(help="How the model is run. Default: vanilla.")] = None,
    method: Annotated[str | None, Option(help="The conformal rule. Default: sets.")] = None,
    shift: options.ShiftOption = None,
    alpha: Annotated[
        float | None, Option(help="The slider opens at its stop nearest to this.")
    ] = None,
    weather: options.TestWeather = None,
    calibration_weather: options.CalibrationWeather = None,
    splits: options.Splits = None,
    limit: options.Limit = None,
    confidence: options.Confidence = None,
    difficulty: options.Level = Difficulty.MODERATE,
    class_file: options.ClassFile = None,
    seed: options.Seed = 0,
) -> None:
    """Write the verdict, the Tour and your bookmarks as one offline file, or as a static site."""
    from cpviz.analysis.noted import Bookmark, Places
    from cpviz.analysis.notes import Notebook
    from cpviz.analysis.switches import parse_switch
    from cpviz.api.datasets import open_data
    from cpviz.conformal.bounds import check_share
    from cpviz.data.layouts import open_dataset
    from cpviz.data.scenes.datasets import OPENING_ALPHA
    from cpviz.evaluation.calibration_file import load_calibration
    from cpviz.evaluation.running import evaluate
    from cpviz.evaluation.setting import Setting, Settled
    from cpviz.render.export.report import Contents, Report
    from cpviz.render.layers import ViewState
    from cpviz.weather import Weather

    if shift is Shift.ONLINE:
        raise CpvizError("A report draws single frames, which 'online' has no threshold for.")
    path, site = _destination(out, data, model, class_file, calibration)
    wanted = [each for text in switch or () for each in parse_switch(text)]
    data_at = cache(partial(open_data, data, class_file=class_file))
    dataset, file = data_at(difficulty), calibration and load_calibration(calibration)
    if file:
        if task not in (None, file.task):
            raise CpvizError(f"{calibration} is a calibration for {file.task}.")
        # It says best what keeps it from serving this model.
        file.scorer(dataset, model)
        task, model, mode = file.task, model or file.identity.model, mode or file.identity.mode
        method, alpha = method or file.method, file.alpha if alpha is None else alpha
    if alpha is None and data == "generated":
        alpha = OPENING_ALPHA
    state = ViewState() if alpha is None else ViewState(check_share("α", alpha))
    method = method or DEFAULT_METHOD
    asked = Setting(
        dataset,
        Task.SEGMENTATION,
        model,
        tuple(prompts) if prompts else None,
        mode or Mode.VANILLA,
        method,
        Weather.parse(weather or "clear"),
        shift,
        Weather.parse(calibration_weather or "clear"),
        confidence,
        limit,
        splits,
        file or None,
        seed,
    )
    tasks = [task] if task else _tasks(asked)
    settings = [_as_typed(replace(asked, task=each)) for each in tasks]
    notebook, scenes = Notebook(home_dir() / "notes", dataset), open_dataset("generated")
    places = Places(data_at, _noted_model, _noted_calibration)
    bookmarks = [Bookmark.of(*each, settings, places) for each in notebook.notes()]
    with shown_progress() as progress:
        run = partial(evaluate, progress=progress)
        opening = [Settled.of(each, state.alpha, scenes, run) for each in settings]
        if tour and not file and dataset.has_labels:
            remark(["The Tour comes next, and may score frames in weather. --no-tour skips it."])
        made = Report(Contents(opening, scenes, state, bookmarks, wanted, tour), site, progress)
        made.write(path)
    for each in opening:
        remark(each.measured.omissions.notes() if each.measured else [each.origin])
    remark([*notebook.problems(), *made.remarks])
    print(f"Wrote {path / 'index.html' if site else path}.")


def _destination(out: str | None, *inputs: str | Path | None) -> tuple[Path, bool]:
    """And whether it is a site's folder."""
    from cpviz.render.export.report_assets import require_site_folder

    if out and (out.endswith(("/", os.sep)) or Path(out).is_dir()):
        require_site_folder(Path(out))
        return Path(out), True
    return options.output_file(Path(out) if out else None, "report.html", *inputs), False


def _tasks(asked: "Setting") -> list[Task]:
    from cpviz.conformal.rules import rules_for
    from cpviz.scoring.sources import kind_of

    data = asked.data
    if task := kind_of(asked.model).task_of(asked.model) if asked.model else None:
        return [task]
    if asked.prompts and not asked.model:
        return [Task.DETECTION]
    tasks = [each for each in Task if data.labelled(each)] or list(MODEL_NAMES)
    if not (tasks := [each for each in tasks if asked.method in rules_for(each)]):
        raise CpvizError(f"The method {quoted(asked.method)} suits no task of {data.name}.")
    return tasks


def _as_typed(setting: "Setting") -> "Setting":
    """Here, unlike in the dashboard, --weather alone leaves the calibration frames clear."""
    if not setting.data.labelled(setting.task):
        if setting.data.question and not setting.calibrate_on:
            raise setting.data.question
        return setting
    # It raises if the options contradict each other.
    typed = replace(
        setting.experiment(),
        shift=setting.shift,
        calibration_weather=setting.calibration_weather,
        confidence=setting.confidence,
    )
    as_it_is = typed.one_pool or setting.calibrate_on
    return setting if as_it_is else replace(setting, shift=typed.chosen_shift)


def _noted_model(task: Task, name: str) -> str:
    if name.startswith(UPLOAD):
        raise CpvizError("Only the dashboard opens its uploaded models.")
    return name


def _noted_calibration(name: str, difficulty: Difficulty) -> "Calibration | Dataset":
    from cpviz.data.layouts import open_dataset
    from cpviz.evaluation.calibration_file import load_calibration

    if not name.endswith(CALIBRATION_SUFFIX):
        return open_dataset(name, difficulty=difficulty)
    uploaded = home_dir() / "uploads" / name.removeprefix(UPLOAD)
    return load_calibration(uploaded if name.startswith(UPLOAD) else Path(name).expanduser())
