"""Cutting people out of labelled frames and pasting them into others.

A few dozen frames show about twenty people. Pasted copies show them at every distance, in front
of every background, and half hidden.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from scipy import ndimage

from cpviz.data.dataset import Image

Mask = NDArray[np.int16]

_LOWEST = 0.03  # of a frame's height: about half a patch
_HIGHEST = 0.3
_MOST_ENLARGEMENT = 1.1
_MOST_STORED_PIXELS = 128  # a side


class Cutout(NamedTuple):
    image: Image
    mask: Mask
    inside: NDArray[np.bool_]
    top: float
    height: float
    """Both are shares of its frame's height."""


def cut_out(image: Image, mask: Mask, classes: Sequence[int]) -> list[Cutout]:
    """Each connected area of these classes, unless it is tiny or the frame's side cuts it off."""
    areas, _ = ndimage.label(np.isin(mask, classes), np.ones((3, 3)))
    cutouts = []
    for number, box in enumerate(ndimage.find_objects(areas), 1):
        rows, columns = box
        top, height = rows.start / len(mask), (rows.stop - rows.start) / len(mask)
        if height >= _LOWEST and columns.start > 0 and columns.stop < mask.shape[1]:
            step = -(-max(areas[box].shape) // _MOST_STORED_PIXELS)
            parts = (image[box], mask[box], areas[box] == number)
            picture, labels, inside = (part[::step, ::step].copy() for part in parts)
            if inside.any():
                cutouts.append(Cutout(picture, labels, inside, top, height))
    return cutouts


def paste(
    image: Image,
    mask: Mask,
    cutouts: Sequence[Cutout],
    count: int,
    occluders: Sequence[int],
    rng: np.random.Generator,
) -> tuple[Image, Mask]:
    """A copy of the frame with `count` random cutouts in it, most behind the `occluders`."""
    if not cutouts:
        return image, mask
    image, mask = image.copy(), mask.copy()
    # Large ones have the cleanest outlines, and can be shown at more sizes.
    chances = np.array([cutout.height for cutout in cutouts])
    for index in rng.choice(len(cutouts), count, p=chances / chances.sum()):
        _paste_one(image, mask, cutouts[index], occluders if rng.random() < 0.7 else (), rng)
    return image, mask


def _paste_one(
    image: Image, mask: Mask, cutout: Cutout, occluders: Sequence[int], rng: np.random.Generator
) -> None:
    colours, opacity, labels = _varied(cutout, mask.shape, rng)
    # From a car, heads stay near the horizon at any distance.
    top = round((cutout.top + rng.normal(0.01, 0.025)) * len(mask))
    top = int(np.clip(top, 0, len(mask) - len(labels)))
    left = rng.integers(mask.shape[1] - labels.shape[1] + 1)
    window = np.s_[top : top + labels.shape[0], left : left + labels.shape[1]]
    opacity = opacity * ~np.isin(mask[window], occluders)
    mask[window] = np.where(opacity > 0.5, labels, mask[window])

    # Some take on the light around them and fade into it, as people in shade or far away do.
    behind = image[window]
    light = ((behind.mean() + 10) / (colours.mean() + 10)) ** rng.uniform(0, 0.8)
    colours = colours * light * rng.uniform(0.7, 1.2) * rng.uniform(0.85, 1.15, 3)
    opacity = opacity[..., None] * rng.uniform(0.75, 1)
    image[window] = (behind + opacity * (colours.clip(0, 255) - behind)).round()


def _varied(
    cutout: Cutout, frame_hw: tuple[int, ...], rng: np.random.Generator
) -> tuple[NDArray[np.floating], NDArray[np.floating], Mask]:
    """Colours, opacity and labels at a random size that fits the frame."""
    inside = cutout.inside.copy()
    if rng.random() < 0.3:
        # A bicycle without its rider stands in for a parked one.
        inside &= cutout.mask == rng.choice(np.unique(cutout.mask[inside]))
    if rng.random() < 0.2:
        inside[round(len(inside) * rng.uniform(0.4, 0.8)) :] = False
    channels = rng.permutation(3) if rng.random() < 0.5 else np.arange(3)
    picture = np.dstack([cutout.image[..., channels], inside * np.uint8(255)])
    nearest = ndimage.distance_transform_edt(~cutout.inside, return_indices=True)[1]
    labels = cutout.mask[tuple(nearest)].astype(np.int32)

    largest = min(cutout.height * _MOST_ENLARGEMENT, _HIGHEST)
    height = rng.uniform(_LOWEST, largest) * frame_hw[0]
    width = height * inside.shape[1] / len(inside) * rng.uniform(0.8, 1.25)
    size = int(np.clip(width, 1, frame_hw[1])), max(int(height), 1)
    step = rng.choice([-1, 1])
    scaled = PIL.Image.fromarray(picture).resize(size, PIL.Image.Resampling.BILINEAR)
    resized = np.array(scaled, np.float32)
    labels = np.array(PIL.Image.fromarray(labels).resize(size, PIL.Image.Resampling.NEAREST))
    return resized[:, ::step, :3], resized[:, ::step, 3] / 255, labels[:, ::step].astype(np.int16)
