"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cpviz.core.choices import MOST_SPLITS, Difficulty, Mode, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.core.storage import require_writable

Data = Annotated[
    str, Argument(help="A dataset's folder, zip or COCO file, or generated.", show_default=False)
]
TaskOption = Annotated[Task, Option("--task", help="What the model does.")]
Model = Annotated[
    str | None,
    Option(
        "--model",
        help="dinov2, clipseg, owlvit, grounding-dino, a hub name, a model's folder, a fitted "
        "head, an ONNX file, a COCO results file or a folder of predictions.",
    ),
]
Prompts = Annotated[
    list[str] | None,
    Option("--prompt", help="A class for an open-vocabulary model. Repeat it for each."),
]
ModeOption = Annotated[Mode, Option("--mode", help="How the model is run.")]
Tiles = Annotated[bool, Option("--tiles/--no-tiles", help="Give a detector overlapping tiles.")]
MethodOption = Annotated[
    str,
    Option("--method", help="The conformal rule, such as sets, class-sets, abstain or margins."),
]
ShiftOption = Annotated[
    Shift | None,
    Option("--shift", help="Default: none if all frames come from one pool, else adaptive."),
]
Alphas = Annotated[
    list[float] | None,
    Option("--alpha", help="The share that may be missed. Repeatable. Default: 0.2, 0.1, 0.05."),
]
TestWeather = Annotated[
    str | None,
    Option(
        "--weather",
        help="For test frames only: fog, rain, snow, night, drawing or noise, as in fog:3.",
    ),
]
CalibrationWeather = Annotated[
    str | None, Option("--calibration-weather", help="For calibration frames only.")
]
TestData = Annotated[str | None, Option(help="Calibrate on all of DATA; test on this.")]
Splits = Annotated[
    int | None,
    Option(
        "--splits",
        min=1,
        max=MOST_SPLITS,
        help="Average over this many half splits. Default: up to 200 in one pool, else 1.",
    ),
]
Cluster = Annotated[
    str | None,
    Option(
        "--cluster", help="Score on Dask: local, a number of workers, or a scheduler's address."
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print the results as JSON.")]
Limit = Annotated[int | None, Option("--limit", min=1, help="Use only the first N usable frames.")]
Confidence = Annotated[
    float | None,
    Option("--confidence", help="Hold with this probability over calibration sets, as in 0.9."),
]
Vae = Annotated[
    str, Option("--vae", help="For rlscp, wqlcp and sscp: conv, vit or a file from `cpviz fit`.")
]
Level = Annotated[Difficulty, Option("--difficulty", help="Which KITTI objects are judged.")]
ClassFile = Annotated[
    Path | None, Option("--classes", help="A class file, where the data does not name its classes.")
]
Seed = Annotated[int, Option("--seed", min=0, help="Decides splits, weather and dropout.")]
Credit = Annotated[str, Option("--credit", help="Whose data this is, to be kept in the file.")]


def output_file(out: Path | None, default: str, *inputs: str | Path | None) -> Path:
    """Only a file that --out names is replaced, and never one of the command's inputs."""
    if out is None and Path(default).exists():
        raise CpvizError(f"{default} exists. Give --out another name, or that one to replace it.")
    require_output(path := out or Path(default), *inputs)
    return path


def require_output(path: Path, *inputs: str | Path | None) -> None:
    require_writable(path)
    if path.exists() and any(path.resolve() == Path(each).resolve() for each in inputs if each):
        raise CpvizError(f"{path} is read by this command. Write to another file.")
