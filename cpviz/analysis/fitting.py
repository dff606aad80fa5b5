"""Fitting a segmentation head or a VAE on a dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.progress import Progress
from cpviz.data.dataset import Dataset, Entry, Frame
from cpviz.data.signature import image_signature
from cpviz.models.inference.runtime import pick_runtime
from cpviz.models.training.head import Head
from cpviz.models.training.head_training import fit_head
from cpviz.models.training.vae import Vae, patches
from cpviz.models.training.vae_training import fit_vae

_MOST_HEAD_FRAMES = 300
"""Fitting draws no more than this many views, so further frames would be spent for nothing."""
_VAE_VIEWS = 4000
"""At least so many sets of patches are drawn, so that a VAE cannot learn few frames by heart."""


def spread_over(dataset: Dataset, entries: Sequence[Entry], count: int | None = None) -> Dataset:
    """`count` of the entries, or a quarter, evenly spaced, so that every drive and class is seen.

    Of sequences it takes the first ones instead: frames between fitted ones could never be tested.
    """
    count = count or -(-len(entries) // 4)
    if any(entry.sequence for entry in entries):
        return replace(dataset, entries=tuple(entries[:count]))
    count = min(count, len(entries))
    return replace(
        dataset, entries=tuple(entries[at * len(entries) // count] for at in range(count))
    )


def fit_head_on(dataset: Dataset, seed: int, progress: Progress) -> Head:
    labelled = dataset.labelled(Task.SEGMENTATION)
    if not labelled:
        raise CpvizError(f"{dataset.name} has no masks to fit a head on.")
    labelled = spread_over(dataset, labelled, _MOST_HEAD_FRAMES).entries
    frames = list(_readable(labelled, progress))
    return fit_head(
        [frame.image for frame in frames],
        [frame.mask for frame in frames if frame.mask is not None],
        dataset.mask_classes,
        [image_signature(frame.image) for frame in frames],
        pick_runtime(),
        seed=seed,
        on_progress=lambda done, total: progress("Fitting the head", done, total),
    )


def fit_vae_on(
    dataset: Dataset, form: str, beta: float, steps: int, seed: int, progress: Progress
) -> Vae:
    rng, views, signatures = np.random.default_rng(seed), list[torch.Tensor](), []
    for frame in _readable(dataset.entries, progress):
        views += [patches(frame.image, rng) for _ in range(-(-_VAE_VIEWS // len(dataset)))]
        signatures.append(image_signature(frame.image))
    return fit_vae(
        torch.stack(views),
        form,
        fitted_on=np.stack(signatures),
        beta=beta,
        steps=steps,
        seed=seed,
        device=pick_runtime().device,
        on_progress=lambda done, total: progress(f"Fitting the {form} VAE", done, total),
    )


def _readable(entries: Sequence[Entry], progress: Progress) -> Iterator[Frame]:
    errors = []
    for done, entry in enumerate(entries, 1):
        try:
            yield entry.load()
        except FrameError as error:
            errors.append(error)
        progress("Reading frames", done, len(entries))
    if len(errors) == len(entries):
        raise CpvizError(f"No frame can be read. {errors[0] if errors else ''}")
