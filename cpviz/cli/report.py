"""`cpviz report`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from cpviz.cli import options
from cpviz.cli.console import remark, shown_progress
from cpviz.core.choices import DEFAULT_METHOD, Difficulty, Mode, Shift, Task
from cpviz.core.errors import CpvizError, quoted
from cpviz.core.storage import home_dir


def report(
    data: options.Data,
    task: Annotated[
        Task | None, Option(help="Default: the model's, or each that DATA has labels for.")
    ] = None,
    out: Annotated[Path | None, Option(help="The file to write. Default: report.html.")] = None,
    model: options.Model = None,
    prompts: options.Prompts = None,
    mode: options.ModeOption = Mode.VANILLA,
    method: options.MethodOption = DEFAULT_METHOD,
    shift: options.ShiftOption = None,
    alpha: Annotated[float, Option(help="The slider opens at its stop nearest to this.")] = 0.1,
    weather: options.TestWeather = None,
    calibration_weather: options.CalibrationWeather = None,
    splits: options.Splits = None,
    limit: options.Limit = None,
    confidence: options.Confidence = None,
    difficulty: options.Level = Difficulty.MODERATE,
    class_file: options.ClassFile = None,
    seed: options.Seed = 0,
) -> None:
    """Write one offline HTML file, with your bookmarks."""
    from cpviz.analysis.notes import Notebook
    from cpviz.api.datasets import experiment, open_data
    from cpviz.conformal.bounds import check_share
    from cpviz.conformal.rules import rules_for
    from cpviz.evaluation.running import evaluate
    from cpviz.render.export.report import write_report
    from cpviz.render.layers import ViewState
    from cpviz.scoring.sources import kind_of

    if shift is Shift.ONLINE:
        raise CpvizError("A report draws single frames, which 'online' has no threshold for.")
    out = options.output_file(out, "report.html", data, model, class_file)
    state = ViewState(check_share("α", alpha))
    dataset = open_data(data, difficulty, class_file)
    task = task or (kind_of(model).task_of(model) if model else Task.DETECTION if prompts else None)
    labelled = [each for each in Task if dataset.labelled(each) and method in rules_for(each)]
    if not (tasks := [task] if task else labelled):
        raise CpvizError(
            f"{data} has no labels that the method {quoted(method)} can be measured on."
        )
    experiments = [
        experiment(
            dataset,
            each,
            model=model,
            prompts=prompts,
            mode=mode,
            method=method,
            shift=shift,
            weather=weather,
            calibration_weather=calibration_weather,
            splits=splits,
            limit=limit,
            confidence=confidence,
            seed=seed,
        )
        for each in tasks
    ]
    notebook = Notebook(home_dir() / "notes", dataset)
    with shown_progress() as progress:
        evaluations = [evaluate(each, progress) for each in experiments]
        write_report(out, evaluations, notebook.notes(), state, progress)
    remark(
        [*(note for each in evaluations for note in each.omissions.notes()), *notebook.problems()]
    )
    print(f"Wrote {out}.")
