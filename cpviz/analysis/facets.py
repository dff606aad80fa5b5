"""The ways to slice objects, boxes and regions."""

from collections.abc import Mapping
from enum import StrEnum
from math import inf

import pandas as pd

from cpviz.analysis.causes import OUTCOMES
from cpviz.core.choices import Task


class Facet(StrEnum):
    CLASS = "class"
    SIZE = "size"
    OCCLUSION = "occlusion"
    DISTANCE = "distance"
    OUTCOME = "outcome"
    CONDITION = "condition"
    """The frame's real weather or light."""


Filter = Mapping[Facet, str]

BANDS: dict[Task, dict[Facet, dict[str, float]]] = {
    Task.DETECTION: {
        Facet.SIZE: {
            "under 40 px tall": 40,
            "40 to 80 px tall": 80,
            "80 to 160 px tall": 160,
            "over 160 px tall": inf,
        },
        Facet.OCCLUSION: {"fully visible": 1, "partly hidden": 2, "largely hidden": 3},
        Facet.DISTANCE: {
            "within 15 m": 15,
            "15 to 30 m away": 30,
            "30 to 50 m away": 50,
            "over 50 m away": inf,
        },
    },
    Task.SEGMENTATION: {
        Facet.SIZE: {
            "under 0.5% of the frame": 0.005,
            "0.5 to 2% of the frame": 0.02,
            "2 to 10% of the frame": 0.1,
            "over 10% of the frame": inf,
        }
    },
    Task.CLASSIFICATION: {},
}
"""Each band, and the value at which the next begins. The first begins at 0."""


def banded(values: pd.Series, bands: Mapping[str, float]) -> pd.Series:
    return pd.cut(values.astype(float), [0, *bands.values()], right=False, labels=[*bands])


def in_words(chosen: Filter) -> str:
    """
    >>> in_words({Facet.CLASS: "car", Facet.OUTCOME: "bus", Facet.CONDITION: "rain"})
    'car, taken for bus, in rain'
    """

    def spell(facet: Facet, name: str) -> str:
        if facet == Facet.OUTCOME:
            return name.lower() if name in OUTCOMES else f"taken for {name}"
        return f"in {name}" if facet == Facet.CONDITION else name

    return ", ".join(spell(*each) for each in chosen.items())
