"""`cpviz predict`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cpviz
from cpviz.cli import options
from cpviz.cli.console import counted_frames, remark, shown_progress, thresholds_text
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError

_SKIPPED_SHOWN = 10


def predict(
    images: Annotated[str, Argument(help="A picture, a folder, a zip or a video.")],
    calibration: Annotated[Path | None, Option(help="A file from `cpviz calibrate`.")] = None,
    task: Annotated[
        Task | None, Option(help="Without a file: use this task's shipped KITTI calibration.")
    ] = None,
    out: Annotated[Path, Option(help="The folder to write to.")] = Path("predictions"),
    alpha: Annotated[float | None, Option(help="Default: the one saved in the file.")] = None,
    method: Annotated[str | None, Option(help="Default: the one saved in the file.")] = None,
    model: options.Model = None,
    every: Annotated[int, Option(min=1, help="Score every nth frame of a video or drive.")] = 1,
) -> None:
    """Write masks, boxes and overlays for new pictures."""
    from cpviz.data.layouts import open_pictures
    from cpviz.evaluation.selection import default_calibration
    from cpviz.render.export.prediction_files import write_predictions

    if calibration:
        predictor = cpviz.load(calibration, model)
    elif task:
        predictor = cpviz.Predictor(default_calibration(task), model)
    else:
        raise CpvizError("Give --calibration FILE, or --task for the shipped KITTI calibration.")
    if task and task is not predictor.calibration.task:
        raise CpvizError(f"{calibration} is a calibration for {predictor.calibration.task}.")
    predictor = predictor.using(method) if method else predictor
    alpha = predictor.checked_alpha(alpha)
    dataset = open_pictures(images)
    with shown_progress() as progress:
        written = write_predictions(predictor, dataset, alpha, out, progress, every)
    remark([*written.notes, *written.skipped[:_SKIPPED_SHOWN]])
    if len(written.skipped) > _SKIPPED_SHOWN:
        remark(["predictions.json lists every skipped frame."])
    skipped = f"Skipped: {len(written.skipped)}."
    print(f"Wrote {counted_frames(written.frames)} of {dataset.name} to {out}. {skipped}")
    for promise, frames in written.promises.items():
        print(f"{counted_frames(frames)}, α = {alpha:g}. {promise}")
    print(thresholds_text(predictor.thresholds(alpha)))
