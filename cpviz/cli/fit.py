"""`cpviz fit`"""

import shlex
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from cpviz.cli import options
from cpviz.cli.console import counted_frames, remark, shown_progress
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.storage import require_writable


class Part(StrEnum):
    HEAD = "head"
    CONV_VAE = "conv-vae"
    VIT_VAE = "vit-vae"


def fit(
    data: options.Data,
    part: Annotated[Part, Option(help="DINOv2's segmentation head, or a β-VAE.")] = Part.HEAD,
    out: Annotated[Path | None, Option(help="Default: PART.safetensors.")] = None,
    frames: Annotated[
        int | None,
        Option(
            "--frames",
            "--limit",
            min=1,
            help="How many frames to fit on, evenly spaced. Default: a quarter, leaving the rest "
            "to calibrate and test. A head uses at most 300.",
        ),
    ] = None,
    beta: Annotated[float, Option(help="A VAE's weight on its KL term.")] = 1.2,
    steps: Annotated[int | None, Option(min=1, help="A VAE's training steps.")] = None,
    credit: options.Credit = "",
    licence: Annotated[str, Option(help="The data's licence, to be kept in the file.")] = "",
    class_file: options.ClassFile = None,
    seed: options.Seed = 0,
) -> None:
    """Fit a segmentation head or a VAE to your data."""
    from cpviz.analysis.fitting import fit_head_on, fit_vae_on, spread_over
    from cpviz.core.pipelining import surviving
    from cpviz.data.layouts import open_dataset
    from cpviz.evaluation.results import Omissions
    from cpviz.models.training.head import save_head
    from cpviz.models.training.vae import save_vae
    from cpviz.models.training.vae_training import DEFAULT_STEPS

    out = out or Path(f"{part}.safetensors")
    if out.exists():
        # Calibrations made with the old weights would stop working.
        raise CpvizError(f"{out} exists. Remove it, or give --out another name.")
    require_writable(out)
    dataset = open_dataset(data, class_file=class_file)
    entries = dataset.labelled(Task.SEGMENTATION) if part is Part.HEAD else dataset.entries
    chosen = spread_over(dataset, entries, frames)
    loaded = (surviving(type(entry).load, entry) for entry in chosen.entries)
    skipped = tuple(str(each) for each in loaded if isinstance(each, FrameError))
    remark(Omissions(skipped=skipped, remarks=dataset.notes).notes())
    with shown_progress() as progress:
        if part is Part.HEAD:
            head = fit_head_on(chosen, seed, progress)
            save_head(replace(head, credit=credit, licence=licence), out)
            used, option = len(head.fitted_on), "--model"
        else:
            vae = fit_vae_on(
                chosen, part.removesuffix("-vae"), beta, steps or DEFAULT_STEPS, seed, progress
            )
            save_vae(replace(vae, credit=credit, licence=licence), out)
            used, option = len(vae.fitted_on), "--vae"
    print(f"Fitted on {counted_frames(used)}, which will never calibrate or test.")
    print(f"Use it as {option} {shlex.quote(str(out))}")
