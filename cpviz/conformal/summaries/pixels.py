"""Summaries of class probabilities. A classified image is a frame of one pixel.

The tables "right" and "wrong" count labelled pixels by true class and entropy level. "confusion"
counts the wrong ones by true and top class, and a table named after a score counts them by true
class and the level at which that class enters the set. Guarantees rest on these exact counts.

What a pixel's whole set looks like depends on several thresholds at once, which no such count
captures, so "probe" keeps every class's level for an even lattice of pixels.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cpviz.conformal.grid import LEVELS, entropy_level, probability_level
from cpviz.conformal.summaries.scores import Score, class_levels, pixel_entropy, top_class
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.classes import VOID
from cpviz.core.predictions import bands

PROBE_PIXELS = 2048
_FEWEST_PROBE_PIXELS = 512
_MOST_PROBE_VALUES = 32 * PROBE_PIXELS
_GOLDEN_RATIO = 0.6180339887498949


class Tally(NamedTuple):
    """The rows of one table of counts."""

    frame: Tensor
    true_class: Tensor
    value: Tensor
    pixels: Tensor


def summarise_pixels(
    probabilities: Tensor,
    truth: Tensor,
    scores: Sequence[Score] = (Score.LAC,),
    *,
    probe_pixels: int = PROBE_PIXELS,
    with_entropy: bool = True,
) -> Summary:
    """Summarise (frames, classes, h, w) probabilities against (frames, H, W) classes or VOID.

    Calibrating sets needs neither the probe nor the entropy, and is quicker without them.
    """
    (frames, height, width), classes = truth.shape, probabilities.shape[1]
    probe_pixels = min(probe_pixels, max(_FEWEST_PROBE_PIXELS, _MOST_PROBE_VALUES // classes))
    lattice = _lattice(height, width, probe_pixels)
    top, level, of_truth, entropy, probed = _read_pixels(
        probabilities, truth, lattice, with_entropy
    )
    truth, lattice = truth.flatten(1), lattice.to(truth.device)
    every_frame = torch.arange(frames, device=truth.device)[:, None]
    wrong = top != truth
    frame, pixel = (wrong & (truth != VOID)).nonzero(as_tuple=True)
    true_class = truth[frame, pixel].long()

    def tally(table: str, *index: Tensor) -> dict[str, Tensor]:
        return _tally(table, frames, classes, *index)

    columns = {
        **tally("right", every_frame, top.masked_fill(wrong, classes), level),
        **tally("wrong", frame, true_class, level[frame, pixel]),
        **tally("confusion", frame, true_class, top[frame, pixel]),
        "frame.entropy": entropy.sum(1) / (height * width),
    }
    columns["probe.rows"] = torch.full((frames,), len(lattice), device=truth.device)
    columns["probe.truth"] = truth[:, lattice].flatten().short()
    columns["probe.entropy"] = level[:, lattice].flatten().short()
    for score in scores:
        if score is Score.LAC:
            entry = probability_level(of_truth[frame, pixel]).clamp_(min=1)
            # As `class_levels`, with the top class that is already known.
            levels = probability_level(probed, torch.int16).clamp_(min=1)
            levels = levels.scatter_(1, top[:, None, lattice].long(), 0).mT
        else:
            # Ranked scores serve classified images, which are never enlarged.
            entry = class_levels(probabilities.flatten(2)[frame, :, pixel], score)
            entry = entry.gather(1, true_class[:, None])[:, 0]
            levels = class_levels(probed.mT.contiguous(), score).short()
        columns |= tally(score, frame, true_class, entry)
        columns[f"probe.{score}"] = levels.flatten(0, 1)
    return Summary(frames, classes, columns)


class _Pixels(NamedTuple):
    """What is read off the enlarged maps. The first three are (frames, pixels)."""

    top: Tensor
    entropy_level: Tensor
    of_truth: Tensor
    """The probability of the true class."""
    entropy: Tensor
    """(frames, rows) summed along each row."""
    probed: Tensor
    """(frames, classes, probe pixels) probabilities."""


def _read_pixels(maps: Tensor, truth: Tensor, lattice: Tensor, with_entropy: bool) -> _Pixels:
    (frames, height, width), classes = truth.shape, maps.shape[1]
    # Made at the start: small parts that outlive each band would keep its memory from being reused.
    top, level = maps.new_empty((2, frames, height * width), dtype=torch.int16)
    of_truth = maps.new_empty(top.shape, dtype=torch.float32)
    by_row = of_truth.new_empty(frames, height)
    probed = of_truth.new_empty(frames, classes, len(lattice))
    for rows, band in bands(maps, (height, width)):
        pixels = slice(rows.start * width, rows.stop * width)
        flat, true_class = band.flatten(2), truth[:, rows].flatten(1).clamp(min=0).long()
        entropy = pixel_entropy(flat) if with_entropy else flat.new_zeros(true_class.shape)
        top[:, pixels] = top_class(flat, torch.int16)
        level[:, pixels] = entropy_level(entropy, classes, torch.int16)
        of_truth[:, pixels] = flat.gather(1, true_class[:, None])[:, 0]
        by_row[:, rows] = entropy.view(frames, -1, width).sum(2)
        # The lattice runs down the rows.
        probes = slice(*(int((lattice < end).sum()) for end in (pixels.start, pixels.stop)))
        own = (lattice[probes] - pixels.start).to(truth.device)
        probed[..., probes] = flat.gather(2, own.expand(frames, classes, -1))
    return _Pixels(top, level, of_truth, by_row, probed)


def read_tally(summary: Summary, table: str) -> Tally:
    code, width = summary[f"{table}.code"], _code_width(summary.classes)
    return Tally(summary.frame_of(table), code // width, code % width, summary[f"{table}.pixels"])


def _code_width(classes: int) -> int:
    return max(LEVELS, classes)


def _tally(
    table: str, frames: int, classes: int, frame: Tensor, true_class: Tensor, value: Tensor
) -> dict[str, Tensor]:
    """Count equal (frame, class, value) triples. The class `classes` marks a pixel to leave out."""
    width = _code_width(classes)
    span = (classes + 1) * width
    kind = torch.int32 if frames * span < 1 << 31 else torch.int64
    codes = true_class.to(kind) * width
    codes = codes.add_(value.to(kind)).add_(frame.to(kind) * span).flatten()
    # Counting into bins wins for many pixels, and sorting for many classes.
    if frames * span < 32 * len(codes):
        counts = torch.bincount(codes)
        codes = counts.nonzero()[:, 0]
        counts = counts[codes]
    else:
        codes, counts = codes.unique(return_counts=True)
    counted = (codes % span < classes * width).nonzero()[:, 0]
    codes, counts = codes[counted], counts[counted]
    return {
        f"{table}.rows": torch.bincount(codes // span, minlength=frames),
        f"{table}.code": (codes % span).int(),
        f"{table}.pixels": counts.int(),
    }


@functools.lru_cache(maxsize=16)
def _lattice(height: int, width: int, count: int) -> Tensor:
    """Flat indices of `count` evenly spread pixels that share no row or column pattern."""
    if height * width <= count:
        return torch.arange(height * width)
    step = torch.arange(count, dtype=torch.float64) + 0.5
    return (step / count * height).long() * width + (step * _GOLDEN_RATIO % 1 * width).long()
