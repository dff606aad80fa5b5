"""`cpviz predict`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cpviz
from cpviz.cli.console import counted_frames, remark, shown_progress
from cpviz.core.choices import Method, Task
from cpviz.core.errors import CpvizError


def predict(
    images: Annotated[Path, Argument(help="A picture, a folder, a zip or a video.")],
    calibration: Annotated[Path | None, Option(help="A file from `cpviz calibrate`.")] = None,
    task: Annotated[
        Task | None, Option(help="Without a file: use this task's shipped KITTI calibration.")
    ] = None,
    out: Annotated[Path, Option(help="The folder to write to.")] = Path("predictions"),
    alpha: Annotated[float | None, Option(help="Default: the one saved in the file.")] = None,
    method: Annotated[Method | None, Option(help="Default: the one saved in the file.")] = None,
) -> None:
    """Write masks, boxes and overlays for new pictures."""
    from cpviz.cli.prediction_files import write_predictions
    from cpviz.conformal.bounds import check_share
    from cpviz.data.layouts import open_pictures
    from cpviz.evaluation.references import default_reference

    if calibration:
        predictor = cpviz.load(calibration)
    elif task:
        predictor = cpviz.Predictor(default_reference(task))
    else:
        raise CpvizError("Give --calibration FILE, or --task for the shipped KITTI calibration.")
    if task and task is not predictor.stored.scope.task:
        raise CpvizError(f"{calibration} is a calibration for {predictor.stored.scope.task}.")
    predictor = predictor.using(method) if method else predictor
    alpha = check_share("α", predictor.stored.alpha if alpha is None else alpha)
    dataset = open_pictures(images)
    with shown_progress() as progress:
        written = write_predictions(predictor, dataset, alpha, out, progress)
    remark(written.skipped)
    skipped = f"Skipped: {len(written.skipped)}."
    print(f"Wrote {counted_frames(written.frames)} of {dataset.name} to {out}. {skipped}")
    for promise, frames in written.promises.items():
        print(f"{counted_frames(frames)}, α = {alpha:g}. {promise}")
