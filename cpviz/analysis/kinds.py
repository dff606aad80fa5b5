"""Failures that are alike: in how their frames look, and in what they are."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, normalize

from cpviz.analysis.facets import Facet, Filter
from cpviz.scoring.records import Record

_MOST_KINDS = 6
_FAILURES_A_KIND = 4
_AXES = 16
_MOST_FRAMES_FOR_AXES = 500
_TRIES = 5
_TYPICAL_SHARE = 0.7
_WEIGHTS = {Facet.CLASS: 0.8, Facet.OUTCOME: 0.6}
_OTHER_WEIGHT = 0.35
"""Of each facet, beside 1 for the look of the frame."""


def look_of(record: Record) -> tuple[Tensor, bool]:
    """One picture's embedding and True, or else its colours on a coarse grid and False."""
    if record.embedding.numel():
        return normalize(record.embedding.float())[0], True
    return adaptive_avg_pool2d(record.thumbnail.float(), 8).flatten(), False


@dataclass(frozen=True)
class Looks:
    by_frame: Mapping[int, Tensor]
    embedded: bool

    def place(self, looks: Tensor) -> np.ndarray:
        """Unit vectors that leave out what all the frames share."""
        centre, axes = self._space
        return normalize((looks - centre) @ axes.T).numpy()

    @cached_property
    def places(self) -> pd.DataFrame:
        frames = sorted(self.by_frame)
        return pd.DataFrame(self.place(torch.stack([self.by_frame[at] for at in frames])), frames)

    def like(self, look: Tensor) -> pd.Series:
        """Each frame's cosine similarity, highest first."""
        return (self.places @ self.place(look[None])[0]).sort_values(ascending=False, kind="stable")

    @cached_property
    def _space(self) -> tuple[Tensor, Tensor]:
        frames = sorted(self.by_frame)[:: -(-len(self.by_frame) // _MOST_FRAMES_FOR_AXES)]
        looks = torch.stack([self.by_frame[at] for at in frames])
        return looks.mean(0), torch.linalg.svd(looks - looks.mean(0), False).Vh[:_AXES]


@dataclass(frozen=True)
class Kind:
    rows: pd.DataFrame
    """The most typical first, and one from each frame before any frame's second."""
    share: float
    """Of all the failures that were grouped."""
    traits: Filter
    """What most of them have in common."""


def group_failures(rows: pd.DataFrame, facets: pd.DataFrame, looks: Looks) -> list[Kind]:
    """By k-means, largest first. `facets` describes the `rows`."""
    # Here, as it takes a fifth of a second that the Failures page would wait for.
    from scipy.cluster.vq import kmeans2

    if rows.empty:
        return []
    points = _points(rows, facets, looks)
    count = min(_MOST_KINDS, -(-len(rows) // _FAILURES_A_KIND), len(np.unique(points, axis=0)))
    with warnings.catch_warnings(action="ignore"):
        # It warns of a group that ends up empty, which is simply not shown.
        tries = [kmeans2(points, count, minit="++", seed=seed) for seed in range(_TRIES)]
    spreads = [np.square(points - centres[group]).sum(1) for centres, group in tries]
    best = int(np.argmin(np.sum(spreads, 1)))
    kinds = []
    for group in np.unique(tries[best][1]):
        members = np.flatnonzero(tries[best][1] == group)
        own = rows.iloc[members[spreads[best][members].argsort(kind="stable")]]
        own = own.iloc[own.groupby("frame").cumcount().to_numpy().argsort(kind="stable")]
        kinds.append(Kind(own, len(own) / len(rows), _traits(facets.iloc[members])))
    return sorted(kinds, key=lambda kind: -kind.share)


def nearest_failures(rows: pd.DataFrame, facets: pd.DataFrame, looks: Looks) -> pd.DataFrame:
    """The rows by how like the first they are."""
    points = _points(rows, facets, looks)
    return rows.iloc[np.square(points - points[0]).sum(1).argsort(kind="stable")]


def _points(rows: pd.DataFrame, facets: pd.DataFrame, looks: Looks) -> np.ndarray:
    described = (
        pd.get_dummies(facets[name], dtype=float).to_numpy(float)
        * _WEIGHTS.get(name, _OTHER_WEIGHT)
        for name in facets
    )
    return np.hstack([looks.places.loc[rows["frame"]].to_numpy(float), *described])


def _traits(facets: pd.DataFrame) -> Filter:
    counts = {Facet(name): facets[name].value_counts() for name in facets}
    return {
        facet: str(each.index[0])
        for facet, each in counts.items()
        if len(each) and each.iloc[0] >= _TYPICAL_SHARE * len(facets)
    }
