"""`cpviz sweep`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from cpviz.cli import options
from cpviz.cli.console import remark, shown_progress
from cpviz.core.choices import DEFAULT_ALPHAS, Difficulty, Mode, Preset, Task
from cpviz.core.errors import CpvizError

_PRESETS = (
    "modes: Liu and Mohanty's tables with the default models; paper: with their models; "
    "weather: every weather and shift method; slides: WQLCP's table."
)


def sweep(
    data: options.Data,
    preset: Annotated[Preset, Option(help=_PRESETS)] = Preset.MODES,
    out: Annotated[Path, Option(help="The folder to write to, and to resume from.")] = Path(
        "sweep"
    ),
    task: Annotated[
        list[Task] | None, Option(help="Repeatable. Default: each that DATA has labels for.")
    ] = None,
    detection_data: Annotated[str | None, Option(help="Other data for detectors.")] = None,
    model: Annotated[list[str] | None, Option(help="Repeatable. Default: the preset's.")] = None,
    mode: Annotated[list[Mode] | None, Option(help="Repeatable. Default: the preset's.")] = None,
    weather: Annotated[
        list[str] | None, Option(help="Repeatable, as in clear or fog:3. Default: the preset's.")
    ] = None,
    test_data: Annotated[list[str] | None, Option(help="Also test on this. Repeatable.")] = None,
    alphas: options.Alphas = None,
    splits: options.Splits = None,
    limit: options.Limit = None,
    difficulty: options.Level = Difficulty.MODERATE,
    class_file: options.ClassFile = None,
    seed: options.Seed = 0,
    cluster: options.Cluster = None,
) -> None:
    """Run models × modes × weather × α, and write tables and figures. Run it again to resume."""
    from cpviz.analysis.presets import SweepChoices, sweep_experiments
    from cpviz.analysis.sweep import run_sweep
    from cpviz.api.datasets import open_data, open_test_data
    from cpviz.conformal.bounds import check_share
    from cpviz.render.export.sweep_files import check_sweep_folder, write_sweep
    from cpviz.scoring.cluster import dask_executor
    from cpviz.weather import Weather

    alphas = [check_share("α", alpha) for alpha in alphas or DEFAULT_ALPHAS]
    check_sweep_folder(out)
    datasets = dict.fromkeys(Task, open_data(data, difficulty, class_file))
    if detection_data:
        datasets[Task.DETECTION] = open_test_data(detection_data, difficulty, None, class_file)
        if not datasets[Task.DETECTION].labelled(Task.DETECTION):
            raise CpvizError(f"{detection_data} has no boxes. Give --detection-data other data.")
    tasks = task or [each for each, dataset in datasets.items() if dataset.labelled(each)]
    if not tasks:
        raise CpvizError(f"{data} has no labels. A sweep needs masks, boxes or class folders.")
    choices = SweepChoices(
        data={each: datasets[each] for each in tasks},
        models=model or (),
        modes=mode or (),
        weathers=[Weather.parse(text) for text in weather or ()],
        test_data=[open_test_data(path, difficulty, None, class_file) for path in test_data or ()],
        splits=splits,
        limit=limit,
        seed=seed,
    )
    with (
        shown_progress() as progress,
        dask_executor(cluster) as workers,
    ):
        experiments = sweep_experiments(preset, choices, out / "vaes", progress)
        finished = run_sweep(experiments, alphas, out / "finished", progress, workers)
    write_sweep(preset, finished, out)
    remark(dict.fromkeys(note for each in finished for note in each.notes))
    print(f"Wrote {len(finished)} experiments to {out}. Start with {out / 'tables.md'}.")
