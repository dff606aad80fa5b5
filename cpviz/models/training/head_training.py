"""Fitting a head to labelled frames. The shipped head comes from this same code."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from cpviz.core.classes import VOID
from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Image
from cpviz.models.adapter import Runtime
from cpviz.models.adapters.dinov2_encoder import PATCH, Dinov2Encoder
from cpviz.models.checkpoints import locate
from cpviz.models.inference.dropout import drop
from cpviz.models.training.head import DEFAULT_BACKBONE, Head
from cpviz.models.training.head_loss import GroupLoss, classes_in
from cpviz.models.training.head_network import CELLS, HeadNetwork
from cpviz.models.training.head_pasting import Mask
from cpviz.models.training.head_views import View, count_views, encode_views

_STEPS_PER_VIEW = 4
_STEPS_PER_VIEW_WITH_PEOPLE = 13
_ENCODING_COST = 8  # in steps, for a progress bar that moves evenly
_FEWEST_STEPS = 100
_CROPS_PER_STEP = 16
_CROPS_ON_PEOPLE = 3
_CROP = 8  # patches a side
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.5
_FEATURE_DROPOUT = 0.5
_PEOPLE_DISCOUNT = 1.0  # in logits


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
    growing at 38 frames; of more than 300, a random 300 are used.
    """
    if len(classes) < 2:
        raise CpvizError("A head needs at least two classes. Label the background as a class too.")
    if not len(images):
        raise CpvizError("There are no frames to fit a head on. Use data that has masks.")
    encoder = Dinov2Encoder(locate(backbone).folder, runtime)
    rng = np.random.default_rng(seed)
    n_views = count_views(len(images))
    per_view = _STEPS_PER_VIEW_WITH_PEOPLE if classes_in("people", classes) else _STEPS_PER_VIEW
    steps = max(n_views * per_view, _FEWEST_STEPS)
    encoding = n_views * _ENCODING_COST
    total = encoding + steps
    views: list[View] = []
    for view in encode_views(images, masks, classes, encoder, rng):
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
    loss_of, people = GroupLoss(classes, device), classes_in("people", classes)
    weights = torch.stack([loss_of.class_weights(view.labels) for view in views])
    spots = [_patches_with(people, view) for view in views]
    decayed = [tensor for tensor in network.parameters() if tensor.ndim > 1]
    biases = [tensor for tensor in network.parameters() if tensor.ndim == 1]
    optimiser = torch.optim.AdamW(
        [{"params": decayed, "weight_decay": _WEIGHT_DECAY}, {"params": biases, "weight_decay": 0}],
        fused=True,
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, steps, pct_start=0.1)
    rng, noise = np.random.default_rng(seed), torch.Generator(device).manual_seed(seed)

    for step in range(1, steps + 1):
        chosen, corners = zip(*_draw_crops(views, spots, rng), strict=True)
        crops = zip(*map(_crop, (views[index] for index in chosen), corners), strict=True)
        patches, pixels, labels = (torch.stack(parts).to(device) for parts in crops)
        # Whole features are dropped to their mean, which is far cheaper than a draw a patch.
        kept = drop(torch.ones_like(patches[:, :1, :1]), _FEATURE_DROPOUT, noise)
        patches = torch.lerp(network.mean, patches.float(), kept.float())
        with torch.autocast(device.type, torch.bfloat16, enabled=runtime.dtype == torch.bfloat16):
            given = network.prepare(patches, pixels.permute(0, 3, 1, 2).float())
        loss = loss_of(network(given, noise), labels.long(), weights[list(chosen)])
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        on_step(step)
    optimiser.zero_grad()
    network.cpu().requires_grad_(False)
    # Fitting made people far more common than they are. Sets do not mind, but the top class does.
    network.classify.bias[people] -= _PEOPLE_DISCOUNT
    return network


def _new_network(views: Sequence[View], n_classes: int, seed: int) -> HeadNetwork:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = HeadNetwork(views[0].patches.shape[-1], n_classes)
    sample = torch.cat([view.patches.flatten(0, 1)[::13] for view in views]).float()
    network.mean.copy_(sample.mean(0))
    network.spread.copy_(sample.std(0, correction=0).clamp_min(0.01))
    return network


def _patches_with(classes: Sequence[int], view: View) -> NDArray[np.intp]:
    """(n, 2) rows and columns."""
    cells = np.isin(view.labels.numpy(), classes)
    return np.argwhere(cells.reshape(len(view.patches), CELLS, -1, CELLS).any((1, 3)))


def _draw_crops(
    views: Sequence[View], spots: Sequence[NDArray[np.intp]], rng: np.random.Generator
) -> Iterator[tuple[int, list[int]]]:
    """One step's views and top left corners. The first few hold one of their view's `spots`."""
    spotted = np.flatnonzero([len(each) for each in spots])
    for number in range(_CROPS_PER_STEP):
        on_spot = number < _CROPS_ON_PEOPLE and len(spotted)
        index = int(rng.choice(spotted) if on_spot else rng.integers(len(views)))
        last = np.maximum(np.array(views[index].patches.shape[:2]) - _CROP, 0)
        if on_spot:
            corner = rng.choice(spots[index]) - rng.integers(1, _CROP - 1, 2)
        else:
            # Draws beyond the border are moved onto it, or the outer patches would hardly be seen.
            corner = rng.integers(-2, last + 3)
        yield index, corner.clip(0, last).tolist()


def _crop(view: View, corner: Sequence[int]) -> View:
    """A square, padded with unjudged patches where the view is smaller."""
    top, left = corner

    def cut(tensor: Tensor, unit: int, fill: int) -> Tensor:
        side = _CROP * unit
        part = tensor[top * unit :, left * unit :][:side, :side]
        padding = (0, 0) * (part.ndim - 2) + (0, side - part.shape[1], 0, side - part.shape[0])
        return F.pad(part, padding, value=fill) if any(padding) else part

    return View(cut(view.patches, 1, 0), cut(view.pixels, PATCH, 0), cut(view.labels, CELLS, VOID))
