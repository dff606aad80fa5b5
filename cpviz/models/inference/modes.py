"""The inference modes, written once for every adapter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cpviz.core.choices import Mode
from cpviz.core.predictions import BoxPrediction, PixelPrediction, Prediction
from cpviz.models.adapter import Adapter, BoxAdapter, Encoding
from cpviz.models.inference.batching import in_batches
from cpviz.models.inference.dropout import PictureStreams
from cpviz.models.inference.merging import discount_doubtful, merge_boxes
from cpviz.models.inference.polishing import merge_polished
from cpviz.models.inference.tiling import Window, from_tiles, tile_windows
from cpviz.models.inference.warps import Flip, Rotation, Warp
from cpviz.models.recipe import PLAIN, Recipe


@dataclass(frozen=True)
class Plan:
    views: tuple[Warp, ...]
    """The plain view comes first."""
    dropout_passes: int = 0
    """For each view."""


PLANS = {
    Mode.VANILLA: Plan((Warp(),)),
    Mode.MC_DROPOUT: Plan((Warp(),), dropout_passes=10),
    Mode.TTA: Plan((Warp(), Flip(), *map(Rotation, (-6, -4, -2, 2, 4, 6)))),
    Mode.HYBRID: Plan((Warp(), Flip()), dropout_passes=5),
}


@dataclass(frozen=True)
class _Piece:
    """One tile of one view of one frame: what the adapter sees as a picture."""

    frame: Tensor
    view: Warp
    window: Window
    seed: int

    def picture(self) -> Tensor:
        return self.window.crop(self.view.apply(self.frame[None] / 255))


@dataclass(frozen=True)
class _Reading:
    """What the adapter made of a piece, averaged over dropout passes."""

    embedding: Tensor
    outputs: tuple[Tensor, ...]
    """Probabilities; or boxes and scores."""


@torch.inference_mode()
def predict(
    adapter: Adapter,
    images: Sequence[NDArray[np.uint8]],
    mode: Mode,
    seeds: Sequence[int],
    tiled: bool = True,
    recipe: Recipe = PLAIN,
) -> list[Prediction]:
    """A prediction for each (h, w, 3) RGB image, on the adapter's device.

    An image's dropout noise comes from its own seed. `tiled` concerns detectors only.
    """
    by_size: dict[tuple[int, int], list[tuple[int, Tensor, int]]] = {}
    for index, (image, seed) in enumerate(zip(images, seeds, strict=True)):
        frame = _on_device(image, adapter.runtime.device)
        by_size.setdefault((image.shape[0], image.shape[1]), []).append((index, frame, seed))
    predictions: dict[int, Prediction] = {}
    for size_hw, group in by_size.items():
        indices, frames, own_seeds = zip(*group, strict=True)
        made = _predict_one_size(adapter, frames, own_seeds, size_hw, PLANS[mode], tiled, recipe)
        predictions.update(zip(indices, made, strict=True))
    return [predictions[index] for index in range(len(images))]


def _on_device(image: NDArray[np.uint8], device: torch.device) -> Tensor:
    """(3, h, w), still uint8: a quarter of the bytes to copy and to hold."""
    pixels = torch.from_numpy(np.require(image, requirements=["C", "W"]))
    return pixels.to(device).permute(2, 0, 1).contiguous()


def _predict_one_size(
    adapter: Adapter,
    frames: Sequence[Tensor],
    seeds: Sequence[int],
    size_hw: tuple[int, int],
    plan: Plan,
    tiled: bool,
    recipe: Recipe,
) -> Iterator[Prediction]:
    detects = isinstance(adapter, BoxAdapter)
    windows = tile_windows(size_hw) if detects and tiled else [Window(0, 0, *size_hw[::-1])]
    parts = [(view, window) for view in plan.views for window in windows]
    pieces = [
        _Piece(frame, view, window, int(own_seed))
        for frame, seed in zip(frames, seeds, strict=True)
        for (view, window), own_seed in zip(parts, _spread(seed, len(parts)), strict=True)
    ]
    readings = in_batches(adapter, pieces, partial(_read, adapter, plan.dropout_passes))
    for _ in frames:
        views = ((view, list(islice(readings, len(windows)))) for view in plan.views)
        yield (
            _join_boxes(views, windows, size_hw, recipe)
            if detects
            else _join_pixels(views, size_hw)
        )


def _spread(seed: int, count: int) -> NDArray[Any]:
    return np.random.SeedSequence(int(seed) % 2**64).generate_state(count)


def _read(adapter: Adapter, dropout_passes: int, pieces: Sequence[_Piece]) -> list[_Reading]:
    encoding = adapter.encode(torch.cat([piece.picture() for piece in pieces]))
    decode = partial(_decode, adapter, encoding)
    if dropout_passes:
        noise = PictureStreams.seeded([piece.seed for piece in pieces], adapter.runtime.device)
        # Passes share the encoding, so a detector's queries line up and can be averaged too.
        totals = [output.clone() for output in decode(noise)]
        for _ in range(dropout_passes - 1):
            for total, output in zip(totals, decode(noise), strict=True):
                total += output
        outputs = tuple(total.div_(dropout_passes) for total in totals)
    else:
        outputs = decode(None)
    return [
        _Reading(embedding, tuple(rows))
        for embedding, *rows in zip(encoding.embedding, *outputs, strict=True)
    ]


def _decode(adapter: Any, encoding: Encoding, noise: torch.Generator | None) -> tuple[Tensor, ...]:
    output = adapter.decode(encoding, noise)
    return output if isinstance(adapter, BoxAdapter) else (output.softmax(1),)


def _join_pixels(
    views: Iterator[tuple[Warp, list[_Reading]]], size_hw: tuple[int, int]
) -> PixelPrediction:
    _, (plain,) = next(views)
    total = plain.outputs[0].clone()  # Not a view, which would keep its whole batch in memory.
    weight: Tensor | float = 1.0
    for view, (reading,) in views:
        maps, seen = view.restore_maps(reading.outputs[0], size_hw)
        total += maps
        weight = weight + seen
    return PixelPrediction(total.div_(weight), plain.embedding.clone())


def _join_boxes(
    views: Iterator[tuple[Warp, list[_Reading]]],
    windows: Sequence[Window],
    size_hw: tuple[int, int],
    recipe: Recipe,
) -> BoxPrediction:
    embeddings, all_xyxy, all_scores = [], [], []
    for view, tiles in views:
        xyxy, scores = map(torch.stack, zip(*(tile.outputs for tile in tiles), strict=True))
        xyxy, scores = from_tiles(xyxy, scores, windows)
        all_xyxy.append(view.restore_boxes(xyxy, size_hw))
        all_scores.append(scores)
        embeddings.append([tile.embedding for tile in tiles])
    xyxy, scores = torch.cat(all_xyxy), torch.cat(all_scores)
    xyxy[:, 0::2].clamp_(0, size_hw[1])
    xyxy[:, 1::2].clamp_(0, size_hw[0])
    in_picture = (xyxy[:, 2:] > xyxy[:, :2]).all(1).nonzero()[:, 0]
    if recipe.polished:
        merged = merge_polished(xyxy[in_picture], scores[in_picture], size_hw)
    else:
        merged = discount_doubtful(*merge_boxes(xyxy[in_picture], scores[in_picture]))
    return BoxPrediction(*merged, torch.stack(embeddings[0]).mean(0))
