"""The colours of classes, states and chart series, in light and dark.

Neighbours differ in lightness as well as hue, so they stay apart for colour-blind viewers. Red is
kept for errors, and abstention is a pattern rather than a colour.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cpviz.core.classes import CITYSCAPES, VOID, match_classes
from cpviz.evaluation.verdicts import Standing


@dataclass(frozen=True)
class Theme:
    background: str
    surface: str
    """Panels and cards."""
    text: str
    muted: str
    """Secondary text, axes and reference lines."""
    line: str
    """Borders and grid lines."""
    accent: str
    good: str
    warning: str
    bad: str
    series: tuple[str, ...]
    """For the lines and bars of a chart, in order."""

    def standing(self, standing: Standing) -> str:
        tones = {"good": self.good, "info": self.accent, "warning": self.warning, "error": self.bad}
        return tones[standing.tone]


LIGHT = Theme(
    background="#FFFFFF",
    surface="#F4F6F9",
    text="#18202B",
    muted="#5B6676",
    line="#DCE1E8",
    accent="#0B66C3",
    good="#00756A",
    warning="#946200",
    bad="#C4321A",
    series=("#0B66C3", "#E08E00", "#009E73", "#CC79A7", "#56B4E9", "#8A3B00", "#4B3A96", "#7A8594"),
)
DARK = Theme(
    background="#0F141B",
    surface="#1A212B",
    text="#E8ECF2",
    muted="#9AA6B6",
    line="#2D3745",
    accent="#5AA9F8",
    good="#3FD0BE",
    warning="#F2C14E",
    bad="#FF7F66",
    series=("#4D9DF0", "#F5A623", "#2FC79B", "#E394C0", "#B5E3FF", "#C8682C", "#9C8CF0", "#9AA6B6"),
)
THEMES = {"light": LIGHT, "dark": DARK}

# What is drawn on a picture looks the same in both themes.
ERROR = "#FF3B1F"
"""Silent errors and missed objects."""
INK = "#10141A"
PAPER = "#FFFFFF"
"""With INK, the stripes of abstention, and labels."""
HATCH_PERIOD, HATCH_STRIPE = 7, 2
"""In pixels: the distance between stripes, and the width of one."""
DROPPED = "#B8C0CC"
RAMP = ("#440154", "#414487", "#2A788E", "#22A884", "#7AD151", "#FDE725")
"""Viridis, from low to high: entropy, and heat maps."""
SET_SIZES = ("#1B3A8C", "#3FA7D6", "#F2A541", "#FFF3B0")
"""Sets of one, two, three, and four or more classes."""

_STREET = {
    "road": "#5B3FA8",
    "sidewalk": "#CE8FD0",
    "building": "#9A9188",
    "wall": "#5E4B33",
    "fence": "#D9BF8F",
    "pole": "#FAF6E6",
    "traffic light": "#D99A00",
    "traffic sign": "#FFF04D",
    "vegetation": "#0B6B4F",
    "terrain": "#B4DE6E",
    "sky": "#A8E6FF",
    "person": "#FFB02E",
    "rider": "#FFC4E6",
    "car": "#1E9BFF",
    "truck": "#12B8A0",
    "bus": "#0B2F7A",
    "train": "#4E8791",
    "motorcycle": "#A8478F",
    "bicycle": "#FFE0B8",
}
_SPARE = (
    "car", "person", "truck", "rider", "traffic sign", "road", "vegetation", "sky", "motorcycle",
    "terrain", "sidewalk", "bus", "bicycle", "wall", "train", "fence", "traffic light", "building",
    "pole",
)  # fmt: skip


def class_colours(classes: Sequence[str]) -> list[str]:
    """A street class has one colour in every model and task; others take the colours left over.

    >>> class_colours(["Pedestrian", "crate"]) == [_STREET["person"], _STREET["car"]]
    True
    """
    own: dict[int, str] = {}
    for index, match in enumerate(match_classes(classes, CITYSCAPES)):
        if match != VOID and CITYSCAPES[match] not in own.values():
            own[index] = CITYSCAPES[match]
    spare = [name for name in _SPARE if name not in own.values()] or list(_SPARE)
    others = (index for index in range(len(classes)) if index not in own)
    own |= {index: spare[turn % len(spare)] for turn, index in enumerate(others)}
    return [_STREET[own[index]] for index in range(len(classes))]


def rgb(colour: str) -> tuple[int, int, int]:
    red, green, blue = bytes.fromhex(colour.removeprefix("#"))
    return red, green, blue


@functools.cache
def ramp() -> tuple[str, ...]:
    """RAMP in 256 shades."""
    stops, shades = np.linspace(0, 255, len(RAMP)), np.arange(256)
    channels = [np.interp(shades, stops, each) for each in zip(*map(rgb, RAMP), strict=True)]
    return tuple(f"#{shade.tobytes().hex()}" for shade in np.stack(channels, 1).astype(np.uint8))


def translucent(colour: str, opacity: float) -> str:
    """A CSS and Plotly colour.

    >>> translucent("#FF0080", 0.2)
    'rgba(255, 0, 128, 0.2)'
    """
    return f"rgba{(*rgb(colour), opacity)}"


def text_on(colour: str) -> str:
    """INK or PAPER, whichever reads better on a colour."""
    red, green, blue = rgb(colour)
    return INK if 0.299 * red + 0.587 * green + 0.114 * blue > 120 else PAPER
