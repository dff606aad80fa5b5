"""`cpviz report`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from cpviz.cli import options
from cpviz.cli.console import remark, shown_progress
from cpviz.core.choices import METHODS, Difficulty, Method, Mode, Shift, Task
from cpviz.core.errors import CpvizError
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
    method: options.MethodOption = Method.SETS,
    shift: options.ShiftOption = None,
    alpha: Annotated[float, Option(help="The slider opens at its stop nearest to this.")] = 0.1,
    weather: options.TestWeather = None,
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
    from cpviz.evaluation.study import Study
    from cpviz.models.registry import task_of_model
    from cpviz.render.export.report import write_report
    from cpviz.render.layers import ViewState

    if shift is Shift.ONLINE:
        raise CpvizError("A report draws single frames, which 'online' has no threshold for.")
    out = options.output_file(out, "report.html")
    state = ViewState(check_share("α", alpha))
    dataset = open_data(data, difficulty, class_file)
    task = task or (task_of_model(model) if model else Task.DETECTION if prompts else None)
    labelled = [each for each in Task if dataset.labelled(each) and method in METHODS[each]]
    if not (tasks := [task] if task else labelled):
        raise CpvizError(f"{data} has no labels that the method '{method}' can be measured on.")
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
            limit=limit,
            confidence=confidence,
            seed=seed,
        )
        for each in tasks
    ]
    notebook = Notebook(home_dir() / "notes", dataset)
    with shown_progress() as progress:
        findings = [Study(each, progress).run(progress) for each in experiments]
        write_report(out, findings, notebook.notes(), state, progress)
    remark([*(note for each in findings for note in each.notes()), *notebook.problems()])
    print(f"Wrote {out}.")
