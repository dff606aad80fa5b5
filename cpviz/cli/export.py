"""`cpviz export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cpviz
from cpviz.cli import options
from cpviz.cli.console import remark


def export(
    calibration: Annotated[
        Path, Argument(help="A file from `cpviz calibrate`.", show_default=False)
    ],
    alpha: Annotated[float | None, Option(help="Default: the one saved in the file.")] = None,
    method: Annotated[str | None, Option(help="Default: the one saved in the file.")] = None,
    out: Annotated[Path | None, Option(help="The file to write. Default: thresholds.json.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Write the thresholds as plain JSON, for use without cpviz."""
    from cpviz.api.export import json_text

    if out or not as_json:
        out = options.output_file(out, "thresholds.json", calibration)
    predictor = cpviz.load(calibration)
    content = (predictor.using(method) if method else predictor).export(out, alpha)
    if as_json:
        return print(json_text(content), end="")
    remark(f"It presumes: {each}" for each in content["presumes"])
    return print("Saved {}.\nα = {alpha:g}. {text}".format(out, **content["promise"]))
