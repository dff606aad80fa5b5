"""`cpviz calibrate`"""

from pathlib import Path
from typing import Annotated

from typer import Option

import cpviz
from cpviz.cli import options
from cpviz.cli.console import remark, shown_progress, thresholds_text
from cpviz.core.choices import DEFAULT_METHOD, Difficulty, Mode, Shift


def calibrate(
    data: options.Data,
    task: options.TaskOption,
    out: Annotated[
        Path | None, Option(help="The file to write. Default: calibration.cpviz.")
    ] = None,
    model: options.Model = None,
    prompts: options.Prompts = None,
    mode: options.ModeOption = Mode.VANILLA,
    tiled: options.Tiles = True,
    method: options.MethodOption = DEFAULT_METHOD,
    shift: Annotated[
        Shift | None,
        Option(help="Default: adaptive, which also scores five weathered copies of each frame."),
    ] = None,
    alpha: Annotated[float, Option(help="The default for `predict`. The file serves any α.")] = 0.1,
    calibration_weather: options.CalibrationWeather = None,
    limit: options.Limit = None,
    confidence: options.Confidence = None,
    vae: options.Vae = "conv",
    difficulty: options.Level = Difficulty.MODERATE,
    class_file: options.ClassFile = None,
    credit: options.Credit = "",
    seed: options.Seed = 0,
    cluster: options.Cluster = None,
) -> None:
    """Calibrate on all frames, and save a file for `predict`."""
    asked = {name: value for name, value in locals().items() if name != "out"}
    out = options.output_file(out, "calibration.cpviz", data, model, class_file, vae)
    with shown_progress() as progress:
        predictor = cpviz.calibrate(**asked, progress=progress)
    predictor.save(out)
    remark(predictor.notes)
    print(f"Saved {out}: {predictor.calibration.origin}.\nα = {alpha:g}. {predictor.promise()}")
    print(thresholds_text(predictor.thresholds()))
