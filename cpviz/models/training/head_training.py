"""Fitting a head to labelled frames. The shipped head comes from this same code."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from cpviz.core.classes import VOID, is_dynamic
from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Image
from cpviz.models.adapter import Runtime
from cpviz.models.adapters.dinov2_encoder import PATCH, Dinov2Encoder
from cpviz.models.checkpoints import locate
from cpviz.models.inference.dropout import drop
from cpviz.models.training.head import DEFAULT_BACKBONE, Head
from cpviz.models.training.head_network import CELLS, HeadNetwork
from cpviz.models.training.head_views import Mask, View, count_views, encode_views

_STEPS_PER_VIEW = 5
_ENCODING_COST = 15  # in steps, for a progress bar that moves evenly
_FEWEST_STEPS = 100
_CROPS_PER_STEP = 8
_CROP = 10  # patches a side
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.1
_FEATURE_DROPOUT = 0.3
_BALANCE = 0.3
_SMOOTHING = 0.03
_FLOOR = 1e-8


def fit_head(
    images: Sequence[Image],
    masks: Sequence[Mask],
    classes: Sequence[str],
    signatures: Sequence[NDArray[np.uint8]] | NDArray[np.uint8],
    runtime: Runtime,
    *,
    seed: int = 0,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    backbone: str = DEFAULT_BACKBONE,
) -> Head:
    """Fit a head to frames of any sizes. A mask holds indices into `classes`, or VOID.

    Frames are read one at a time, so the sequences may load them on demand. Time and memory stop
    growing at 60 frames; of more than 300, a random 300 are used.
    """
    if len(classes) < 2:
        raise CpvizError("A head needs at least two classes. Label the background as a class too.")
    if not len(images):
        raise CpvizError("There are no frames to fit a head on. Use data that has masks.")
    encoder = Dinov2Encoder(locate(backbone).folder, runtime)
    rng = np.random.default_rng(seed)
    n_views = count_views(len(images))
    steps = max(n_views * _STEPS_PER_VIEW, _FEWEST_STEPS)
    encoding = n_views * _ENCODING_COST
    total = encoding + steps
    views: list[View] = []
    for view in encode_views(images, masks, encoder, rng):
        views.append(view)
        on_progress(len(views) * _ENCODING_COST, total)
    network = train_network(
        views, classes, runtime, steps, seed, lambda done: on_progress(encoding + done, total)
    )
    return Head(network, tuple(classes), np.array(signatures, np.uint8), backbone)


def train_network(
    views: Sequence[View],
    classes: Sequence[str],
    runtime: Runtime,
    steps: int,
    seed: int,
    on_step: Callable[[int], None],
) -> HeadNetwork:
    views = [view for view in views if (view.labels != VOID).any()]
    if not views:
        raise CpvizError("No pixel of these masks has a class. Check the masks and the class list.")
    device = runtime.device
    network = _new_network(views, len(classes), seed).to(device)
    dynamic = torch.tensor([is_dynamic(name) for name in classes], device=device)
    weights = torch.stack([_class_weights(view.labels.to(device), dynamic) for view in views])
    decayed = [tensor for tensor in network.parameters() if tensor.ndim > 1]
    biases = [tensor for tensor in network.parameters() if tensor.ndim == 1]
    optimiser = torch.optim.AdamW(
        [{"params": decayed, "weight_decay": _WEIGHT_DECAY}, {"params": biases, "weight_decay": 0}],
        fused=True,
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, steps, pct_start=0.1)
    rng, noise = np.random.default_rng(seed), torch.Generator(device).manual_seed(seed)

    for step in range(1, steps + 1):
        chosen = rng.integers(len(views), size=_CROPS_PER_STEP).tolist()
        crops = zip(*(_crop(views[index], rng) for index in chosen), strict=True)
        patches, pixels, labels = (torch.stack(parts).to(device) for parts in crops)
        # Whole features are dropped to their mean, which is far cheaper than a draw a patch.
        kept = drop(torch.ones_like(patches[:, :1, :1]), _FEATURE_DROPOUT, noise)
        patches = torch.lerp(network.mean, patches.float(), kept.float())
        with torch.autocast(device.type, torch.bfloat16, enabled=runtime.dtype == torch.bfloat16):
            given = network.prepare(patches, pixels.permute(0, 3, 1, 2).float())
        loss = _loss(network(given, noise), labels.long(), weights[chosen], dynamic)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        on_step(step)
    optimiser.zero_grad()
    return network.cpu().requires_grad_(False)


def _new_network(views: Sequence[View], n_classes: int, seed: int) -> HeadNetwork:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = HeadNetwork(views[0].patches.shape[-1], n_classes)
    sample = torch.cat([view.patches.flatten(0, 1)[::13] for view in views]).float()
    network.mean.copy_(sample.mean(0))
    network.spread.copy_(sample.std(0, correction=0).clamp_min(0.01))
    return network


def _class_weights(labels: Tensor, dynamic: Tensor) -> Tensor:
    """Coverage is judged frame by frame and group by group, so a lone far car must weigh more."""
    share = dynamic[labels[labels != VOID].long()].float().mean()
    return torch.where(dynamic, share, 1 - share).clamp_min(1e-3) ** -_BALANCE


def _crop(view: View, rng: np.random.Generator) -> View:
    """A random square, padded with unjudged patches where the view is smaller."""
    # Draws beyond the border are moved onto it, or the outer patches would hardly be seen.
    top, left = (
        int(np.clip(rng.integers(-2, max(side - _CROP, 0) + 3), 0, max(side - _CROP, 0)))
        for side in view.patches.shape[:2]
    )

    def cut(tensor: Tensor, unit: int, fill: int) -> Tensor:
        side = _CROP * unit
        part = tensor[top * unit :, left * unit :][:side, :side]
        padding = (0, 0) * (part.ndim - 2) + (0, side - part.shape[1], 0, side - part.shape[0])
        return F.pad(part, padding, value=fill) if any(padding) else part

    return View(cut(view.patches, 1, 0), cut(view.pixels, PATCH, 0), cut(view.labels, CELLS, VOID))


def _loss(probabilities: Tensor, labels: Tensor, class_weights: Tensor, dynamic: Tensor) -> Tensor:
    """Weighted cross-entropy, with labels smoothed among the road users.

    A few dozen frames show hardly any trucks or riders. Smoothing keeps such classes plausible on
    any road user, so prediction sets reach them without a threshold so low that it floods the rest.
    """
    probabilities, truth = probabilities.flatten(2), labels.clamp_min(0).flatten(1)
    losses = -(probabilities.gather(1, truth[:, None])[:, 0] + _FLOOR).log()
    if dynamic.any():
        losses -= _SMOOTHING * dynamic[truth] * (probabilities[:, dynamic] + _FLOOR).log().mean(1)
    return (losses * class_weights.gather(1, truth) * (labels != VOID).flatten(1)).mean()
