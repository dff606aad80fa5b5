"""Augmented views of labelled frames, encoded once so that fitting never reruns DINOv2."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cpviz.data.dataset import Image
from cpviz.models.adapters.dinov2_encoder import Dinov2Encoder, patch_grid, to_pixels
from cpviz.models.training.head_loss import classes_in
from cpviz.models.training.head_network import CELLS
from cpviz.models.training.head_pasting import Mask, cut_out, paste
from cpviz.weather import BANK, Weather, apply_weather

# Zoom and mirroring. Zooming out teaches far objects; zooming in teaches edges.
_VARIANTS = ((1.0, False), (1.05, True), (0.7, True), (1.4, False), (0.8, False))
# People pasted for each square of the frame, and weather. Plain views keep empty streets known.
_PLAIN, _CROWDED, _IN_WEATHER = (0, False), (12, False), (5, True)
_TREATMENTS = (_PLAIN, _CROWDED, _IN_WEATHER, _PLAIN, _CROWDED, _PLAIN, _IN_WEATHER, _CROWDED)
_SEVERITIES = (1, 4)
_MOST_VIEWS = 300  # About 1.3 GB with DINOv2-small.
_JITTER = 0.2


class View(NamedTuple):
    """Each tensor starts with a height and a width, and is kept on the CPU."""

    patches: Tensor
    pixels: Tensor
    labels: Tensor


def count_views(n_frames: int) -> int:
    return min(n_frames * len(_TREATMENTS), _MOST_VIEWS)


def encode_views(
    images: Sequence[Image],
    masks: Sequence[Mask],
    classes: Sequence[str],
    encoder: Dinov2Encoder,
    rng: np.random.Generator,
) -> Iterator[View]:
    """Every frame gives one view before any gives a second."""
    order = rng.permutation(len(images))[:_MOST_VIEWS].tolist()
    people = classes_in("people", classes)
    road_users = people + classes_in("vehicles", classes)
    cutouts = [each for frame in order for each in cut_out(images[frame], masks[frame], people)]
    for number in range(count_views(len(images))):
        lap, place = divmod(number, len(images))
        zoom, mirrored = _VARIANTS[(lap + place) % len(_VARIANTS)]
        density, in_weather = _TREATMENTS[(lap + place) % len(_TREATMENTS)]
        image, mask = images[order[place]], masks[order[place]]
        count = round(density * mask.shape[1] / mask.shape[0])
        image, mask = paste(image, mask, cutouts, count, road_users, rng)
        if in_weather:
            weather = Weather(BANK[rng.integers(len(BANK))], rng.uniform(*_SEVERITIES))
            image = apply_weather(image, weather, int(rng.integers(2**32)))
        yield _encode_view(image, mask, zoom, mirrored, encoder, rng)


def _encode_view(
    image: Image,
    mask: Mask,
    zoom: float,
    mirrored: bool,
    encoder: Dinov2Encoder,
    rng: np.random.Generator,
) -> View:
    rows, columns = (max(round(n * min(zoom, 1)), 1) for n in patch_grid(*mask.shape))
    height, width = (max(round(n / max(zoom, 1)), 1) for n in mask.shape)
    top, left = rng.integers(mask.shape[0] - height + 1), rng.integers(mask.shape[1] - width + 1)
    window = np.s_[top : top + height, left : left + width]
    step = -1 if mirrored else 1
    picture = torch.from_numpy(image[window][:, ::step].copy()).to(encoder.runtime.device)
    labels = torch.from_numpy(mask[window][:, ::step].astype(np.float32))

    gains = 1 + rng.uniform(-_JITTER, _JITTER) + rng.uniform(-_JITTER, _JITTER, 3) / 4
    picture = (picture * torch.tensor(gains / 255).float().to(picture.device)).clamp_(0, 1)
    pixels = to_pixels(picture.permute(2, 0, 1)[None], (rows, columns))
    labels = F.interpolate(
        labels[None, None], (rows * CELLS, columns * CELLS), mode="nearest-exact"
    )
    return View(
        encoder(pixels)[1][0].to("cpu", torch.bfloat16),
        pixels[0].permute(1, 2, 0).to("cpu", torch.bfloat16).contiguous(),
        labels[0, 0].short(),
    )
