"""`cpviz compare`"""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Option

import cpviz
from cpviz.cli import options
from cpviz.cli.console import remark, shown_progress
from cpviz.core.choices import DEFAULT_ALPHAS, DEFAULT_METHOD, Difficulty, Mode

if TYPE_CHECKING:
    from cpviz.analysis.comparison import Comparison


def compare(
    data: options.Data,
    task: options.TaskOption,
    models: Annotated[
        list[str] | None, Option("--model", help="A, then B: each as `evaluate` takes it.")
    ] = None,
    modes: Annotated[
        list[Mode] | None, Option("--mode", help="For both, or one for A and then one for B.")
    ] = None,
    prompts: options.Prompts = None,
    tiled: options.Tiles = True,
    method: options.MethodOption = DEFAULT_METHOD,
    shift: options.ShiftOption = None,
    alphas: options.Alphas = None,
    weather: options.TestWeather = None,
    calibration_weather: options.CalibrationWeather = None,
    test_data: options.TestData = None,
    splits: options.Splits = None,
    limit: options.Limit = None,
    confidence: options.Confidence = None,
    difficulty: options.Level = Difficulty.MODERATE,
    class_file: options.ClassFile = None,
    seed: options.Seed = 0,
    cluster: options.Cluster = None,
    as_json: options.AsJson = False,
) -> None:
    """Judge two models or modes on the same frames, objects and splits."""
    alphas = alphas or list(DEFAULT_ALPHAS)
    asked = {name: value for name, value in locals().items() if name != "as_json"}
    with shown_progress() as progress:
        found = cpviz.compare(**asked, progress=progress)
    remark(found[0].notes())
    print(json.dumps([each.row() for each in found], indent=1) if as_json else _as_text(found))


def _as_text(comparisons: list["Comparison"]) -> str:
    from tabulate import tabulate

    first = comparisons[0].results[0]
    parts = [
        f"{first.n_calibration} calibration frames and {first.n_test} test frames, the same for "
        f"both. Splits: {first.splits}."
    ]
    for each in comparisons:
        table = tabulate(each.text_table(), "keys", showindex=False, disable_numparse=True)
        parts += [f"α = {each.alpha:g}. {each.verdict()}", table]
    return "\n\n".join(parts)
