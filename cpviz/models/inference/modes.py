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
from xxhash import xxh3_128_digest

from cpviz.core.choices import Mode
from cpviz.core.predictions import BoxPrediction, PixelPrediction, Prediction
from cpviz.models.adapter import Adapter, BoxAdapter, Encoding
from cpviz.models.inference.batching import in_batches
from cpviz.models.inference.dropout import PictureStreams
from cpviz.models.inference.merging import discount_doubtful, merge_boxes
from cpviz.models.inference.polishing import merge_polished
from cpviz.models.inference.recent import recent_encoding
from cpviz.models.inference.tiling import Window, from_tiles, tile_windows
from cpviz.models.inference.warps import Flip, Rotation, Warp
from cpviz.models.recipe import PLAIN, Recipe


@dataclass(frozen=True)
class Schedule:
    views: tuple[Warp, ...]
    """The plain view comes first."""
    dropout_passes: int = 0
    """For each view."""


_PLAIN = Warp()
SCHEDULES = {
    Mode.VANILLA: Schedule((_PLAIN,)),
    Mode.MC_DROPOUT: Schedule((_PLAIN,), dropout_passes=10),
    Mode.TTA: Schedule((_PLAIN, Flip(), *map(Rotation, (-6, -4, -2, 2, 4, 6)))),
    Mode.HYBRID: Schedule((_PLAIN, Flip()), dropout_passes=5),
}


@dataclass(frozen=True)
class _Frame:
    pixels: Tensor
    seed: int
    digest: bytes | None
    """Of its pixels, if its encoding may be reused."""


@dataclass(frozen=True)
class _Piece:
    """One tile of one view of one frame: what the adapter sees as a picture."""

    frame: _Frame
    view: Warp
    window: Window
    seed: int

    def picture(self) -> Tensor:
        return self.window.crop(self.view.apply(self.frame.pixels[None].float().div_(255)))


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
    reuse: bool = False,
) -> list[Prediction]:
    """A prediction for each (h, w, 3) RGB image, on the adapter's device.

    An image's dropout noise comes from its own seed. `tiled` concerns detectors only. With `reuse`,
    calls that follow closely on the same images share their plain view's encoding, in any mode.
    """
    by_size: dict[tuple[int, int], dict[int, _Frame]] = {}
    for index, (image, seed) in enumerate(zip(images, seeds, strict=True)):
        image = np.require(image, requirements=["C", "W"])
        digest = xxh3_128_digest(repr(image.shape).encode() + image.data) if reuse else None
        frame = _Frame(_on_device(image, adapter.runtime.device), seed, digest)
        by_size.setdefault((image.shape[0], image.shape[1]), {})[index] = frame
    predictions: dict[int, Prediction] = {}
    for size_hw, group in by_size.items():
        made = _predict_one_size(
            adapter, list(group.values()), size_hw, SCHEDULES[mode], tiled, recipe
        )
        predictions.update(zip(group, made, strict=True))
    return [predictions[index] for index in range(len(images))]


def _on_device(image: NDArray[np.uint8], device: torch.device) -> Tensor:
    """(3, h, w), still uint8: a quarter of the bytes to copy and to hold."""
    return torch.from_numpy(image).to(device).permute(2, 0, 1).contiguous()


def _predict_one_size(
    adapter: Adapter,
    frames: Sequence[_Frame],
    size_hw: tuple[int, int],
    schedule: Schedule,
    tiled: bool,
    recipe: Recipe,
) -> Iterator[Prediction]:
    detects = isinstance(adapter, BoxAdapter)
    windows = tile_windows(size_hw) if detects and tiled else [Window(0, 0, *size_hw[::-1])]
    parts = [(view, window) for view in schedule.views for window in windows]
    plain: list[_Piece] = []
    warped: list[_Piece] = []
    for frame in frames:
        seeds = _spread(frame.seed, len(parts))
        pieces = [_Piece(frame, *part, int(seed)) for part, seed in zip(parts, seeds, strict=True)]
        plain += pieces[: len(windows)]
        warped += pieces[len(windows) :]
    # Plain views have batches of their own, which are then the same in every mode.
    read = partial(_read, adapter, schedule.dropout_passes)
    first, later = in_batches(adapter, plain, read), in_batches(adapter, warped, read)
    for _ in frames:
        views = (
            (view, list(islice(later if index else first, len(windows))))
            for index, view in enumerate(schedule.views)
        )
        yield (
            _join_boxes(views, windows, size_hw, recipe)
            if detects
            else _join_pixels(views, size_hw)
        )


def _spread(seed: int, count: int) -> NDArray[Any]:
    return np.random.SeedSequence(int(seed) % 2**64).generate_state(count)


def _encode(adapter: Adapter, pieces: Sequence[_Piece]) -> Encoding:
    def encode() -> Encoding:
        pictures = [piece.picture() for piece in pieces]
        return adapter.encode(torch.cat(pictures) if len(pictures) > 1 else pictures[0])

    if pieces[0].view is not _PLAIN or pieces[0].frame.digest is None:
        return encode()
    return recent_encoding(adapter, tuple((p.frame.digest, p.window) for p in pieces), encode)


def _read(adapter: Adapter, dropout_passes: int, pieces: Sequence[_Piece]) -> list[_Reading]:
    encoding = _encode(adapter, pieces)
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
