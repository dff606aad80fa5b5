"""Checking a class list against the labels, and asking where it does not explain them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from cpviz.core.classes import VOID
from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.class_file import ClassQuestion
from cpviz.data.fingerprints import file_stamp
from cpviz.data.masks import (
    CITYSCAPES_IDS,
    CITYSCAPES_TRAIN_IDS,
    ENCODINGS,
    Legend,
    read_values,
    spell_value,
)

_MASKS_GLANCED_AT = 8
_MASKS_CHECKED = 32
_MASKS_ASKED_ABOUT = 200
_WHITE = 255
_CAMVID_VOID = 11
_VALUES_SHOWN = 40
_LOSSLESS_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".gif", ".pgm")
_MOST_MASK_VALUES = 64
_MOST_EDGE_SHARE = 0.2


def legend_for_masks(masks: Sequence[Path], legend: Legend | None, folder: Path) -> Legend:
    """The legend, once a sample of the masks bears it out."""
    checked = spread(masks, _MASKS_CHECKED)
    if legend:
        found, colours = _values_in(checked, colours=legend.colours)
        if found == {0, _WHITE} and (_WHITE, VOID) in legend.class_of_value:
            # In a black and white mask, white is a class rather than void.
            kept = tuple(pair for pair in legend.class_of_value if pair[0] != _WHITE)
            legend = replace(legend, class_of_value=kept)
        if legend.lists(found, colours=colours):
            return legend
    # A wider sample, so that the answer also covers the rare classes.
    wider = {*checked, *spread(masks, _MASKS_ASKED_ABOUT)}
    found, colours = _values_in(sorted(wider), colours=bool(legend and legend.colours))
    fitting = [name for name, known in ENCODINGS.items() if known.lists(found, colours=colours)]
    raise _question(f"The masks in {folder}", found, colours, legend, fitting)


def ask_if_train_ids(masks: Sequence[Path], folder: Path) -> None:
    """Masks that were converted in place would pass for ids, with every class wrong."""
    try:
        found, colours = _values_in(spread(masks, _MASKS_GLANCED_AT), colours=False)
    except CpvizError:
        return
    if _WHITE in found and CITYSCAPES_TRAIN_IDS.lists(found, colours=colours):
        subject = f"The masks in {folder}"
        raise _question(subject, found, colours, CITYSCAPES_IDS, ["cityscapes-train-ids"])


def spread(masks: Sequence[Path], count: int) -> Sequence[Path]:
    return masks[:: math.ceil(len(masks) / count) or 1]


def _values_in(masks: Sequence[Path], *, colours: bool) -> tuple[set[int], bool]:
    """The values in the masks that can be read, and whether they are colours."""
    found: dict[bool, set[int]] = {False: set(), True: set()}
    errors = []
    for path in masks:
        try:
            values, in_colour = _values_of(path, file_stamp(path), colours)
        except FrameError as error:
            errors.append(error)
            continue
        found[in_colour].update(values.tolist())
    if found[True]:
        # A colour mask that happens to be all grey was read as ids.
        return found[True] | {grey * 0x010101 for grey in found[False] if grey <= _WHITE}, True
    if errors and not found[False]:
        raise CpvizError(str(errors[0]))
    return found[False], False


@lru_cache(maxsize=256)
def _values_of(path: Path, stamp: tuple[int, ...], colours: bool) -> tuple[np.ndarray, bool]:
    """Remembered, as the dashboard opens its data again at each click."""
    values, in_colour = read_values(path, colours=colours)
    # A value that is there starts a run, and runs are far fewer than pixels.
    flat = values.ravel()
    return np.unique(flat[np.diff(flat, prepend=-1) != 0]), in_colour


def looks_like_a_mask(path: Path) -> bool:
    """A few values in flat patches, which no camera gives."""
    try:
        return path.suffix.lower() in _LOSSLESS_SUFFIXES and _is_flat(path, file_stamp(path))
    except FrameError:
        return False


@lru_cache(maxsize=64)
def _is_flat(path: Path, stamp: tuple[int, ...]) -> bool:
    values, _ = read_values(path, colours=False)
    edges = values[:, 1:][values[:, 1:] != values[:, :-1]]
    return (
        len(edges) < _MOST_EDGE_SHARE * values.size and len(np.unique(edges)) <= _MOST_MASK_VALUES
    )


def legend_for_boxes(ids: Collection[int], legend: Legend | None, folder: Path) -> Legend:
    if legend and legend.lists(ids, colours=False):
        return legend
    if not ids:
        return Legend((), ())
    raise _question(f"The YOLO labels in {folder}", ids, False, legend, [])


def _question(
    subject: str, found: Collection[int], colours: bool, legend: Legend | None, fitting: list[str]
) -> ClassQuestion:
    listed = dict(legend.class_of_value) if legend and legend.colours == colours else {}
    values = tuple(spell_value(value, colours=colours) for value in sorted(found))
    strays = [str(spell_value(v, colours=colours)) for v in sorted(found) if v not in listed]
    shown = ", ".join(strays[:_VALUES_SHOWN]) + (" and more" if strays[_VALUES_SHOWN:] else "")
    cause = "which the class list lacks" if legend else "and no class list says what they mean"
    remedy = (
        'a classes.toml with lines such as road = "#804080" under [classes]'
        if colours
        else "a classes.txt with one name a line, from id 0, or a classes.toml with lines such as "
        "car = 3 under [classes]"
    )
    if fitting:
        choices = " or ".join(f'encoding = "{name}"' for name in fitting)
        remedy += f" (if they follow Cityscapes, its only line is {choices})"
    like_camvid = (
        subject.startswith("The masks") and not legend and max(found, default=0) == _CAMVID_VOID
    )
    return ClassQuestion(
        f"{subject} hold the {'colours' if colours else 'ids'} {shown}, {cause}. Write {remedy}. "
        "Put it in the dataset's folder, or name it with --classes."
        + " For CamVid's 11 classes, give --classes camvid."
        * like_camvid,
        values,
        tuple(fitting),
    )
