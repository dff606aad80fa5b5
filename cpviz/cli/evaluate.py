"""`cpviz evaluate`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import cpviz
from cpviz.cli import options
from cpviz.cli.console import remark, shown_progress
from cpviz.core.choices import DEFAULT_ALPHAS, DEFAULT_METHOD, Difficulty, Mode

if TYPE_CHECKING:
    from cpviz.evaluation.results import Result


def evaluate(
    data: options.Data,
    task: options.TaskOption,
    model: options.Model = None,
    prompts: options.Prompts = None,
    mode: options.ModeOption = Mode.VANILLA,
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
    vae: options.Vae = "conv",
    difficulty: options.Level = Difficulty.MODERATE,
    class_file: options.ClassFile = None,
    test_class_file: Annotated[
        Path | None, Option("--test-classes", help="A class file for the test data, if it differs.")
    ] = None,
    seed: options.Seed = 0,
    split_seed: Annotated[int | None, Option(min=0, help="For splits alone.")] = None,
    cluster: options.Cluster = None,
    as_json: options.AsJson = False,
) -> None:
    """Calibrate on half of the frames, and test on the rest."""
    alphas = alphas or list(DEFAULT_ALPHAS)
    asked = {name: value for name, value in locals().items() if name != "as_json"}
    with shown_progress() as progress:
        results = cpviz.evaluate(**asked, progress=progress)
    remark(dict.fromkeys(note for result in results for note in result.notes()))
    print(json.dumps([each.row() for each in results], indent=1) if as_json else _as_text(results))


def _as_text(results: list["Result"]) -> str:
    from tabulate import tabulate

    def cell(result: "Result", name: str) -> str:
        if (figure := result.figures.get(name)) is None:
            return ""
        interval = " [{:.3f}, {:.3f}]".format(*figure.interval) if figure.interval else ""
        return f"{figure.value:.3f}{interval}"

    names = dict.fromkeys(name for result in results for name in result.figures)
    table = [[name, *(cell(result, name) for result in results)] for name in names]
    table += [
        [f"coverage in {name}", *(f"{each.coverage_by_condition[name]:.3f}" for each in results)]
        for name in results[0].coverage_by_condition
    ]
    row = results[0].row()
    heading = (
        "{model}, {mode}, method {method}, shift {shift}: {n_calibration} calibration frames, "
        "{n_test} test frames of {tested} in {weather} weather, {n_skipped} skipped. "
        "Splits: {splits}. AURC {aurc:.3f}. Brackets are 95% intervals."
    )
    return "\n\n".join(
        [
            heading.format(**row, tested=row["test_data"] or row["data"]),
            tabulate(
                table, ["", *(f"α = {each.alpha:g}" for each in results)], disable_numparse=True
            ),
            "\n".join(
                f"α = {each.alpha:g}. {each.promise} {each.gap()}".strip() for each in results
            ),
        ]
    )
