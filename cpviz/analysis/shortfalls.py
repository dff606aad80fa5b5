"""The search for slices, and pairs of them, that fall short by more than chance allows."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from cpviz.analysis.facets import Facet, Filter, in_words
from cpviz.data.kinship import Indices

FEWEST_FRAMES = 10
"""A slice that is seen in fewer independent frames is not tried."""
FALSE_NAMING_RATE = 0.05
"""If no slice falls short, the chance that any is named is at most this."""

_MOST_NAMED = 3
_STAKES = np.array([0.03, 0.06, 0.12, 0.25, 0.5, 0.75, 0.95])


@dataclass(frozen=True)
class Shortfall:
    filter: Filter
    coverage: float
    items: int
    frames: int
    share_of_losses: float

    def sentence(self, items_are: str) -> str:
        return (
            f"“{in_words(self.filter)}” is {self.coverage:.0%} covered, over {self.items:,} "
            f"{items_are} in {self.frames:,} frames, and holds {self.share_of_losses:.0%} of all "
            "that is missed."
        )


@dataclass(frozen=True)
class Search:
    named: list[Shortfall]
    """Surest first. One whose losses lie mostly in an earlier one is passed over."""
    tried: int
    bar: float
    """The target, or the coverage of all frames if that is lower: then every slice is short."""


def search_slices(
    facets: pd.DataFrame, items: pd.DataFrame, blocks: Indices, target: float
) -> Search:
    """`items` has a "frame" and how far each is "covered"; `facets` has the same rows.

    Objects of one frame fail together, so each block of related frames gives one loss a slice.
    """
    loss, frame = 1 - items["covered"].to_numpy(float), items["frame"].to_numpy()

    def by_block(rows: Indices) -> np.ndarray:
        block = np.unique(blocks[frame[rows]], return_inverse=True)[1]
        return np.bincount(block, loss[rows]) / np.bincount(block)

    allowed = max(1 - target, by_block(np.arange(len(loss))).mean() if len(loss) else 0)
    known = [name for name in facets if facets[name].nunique() > 1]
    tried = []
    for names in (*combinations(known, 1), *combinations(known, 2)):
        for values, rows in facets.groupby([*names], observed=True).indices.items():
            if len(losses := by_block(rows)) >= FEWEST_FRAMES:
                chosen = dict(zip(map(Facet, names), np.atleast_1d(values).tolist(), strict=True))
                tried.append((_evidence(losses, allowed), chosen, rows))
    named, unexplained = list[Shortfall](), loss.copy()
    for evidence, chosen, rows in sorted(tried, key=lambda each: -each[0]):
        if evidence < np.log(len(tried) / FALSE_NAMING_RATE) or len(named) == _MOST_NAMED:
            break
        own = loss[rows]
        if own.mean() > allowed and unexplained[rows].sum() > own.sum() / 2:
            frames, unexplained[rows] = len(np.unique(frame[rows])), 0
            named.append(
                Shortfall(chosen, 1 - own.mean(), len(own), frames, own.sum() / loss.sum())
            )
    return Search(named, len(tried), 1 - allowed)


def _evidence(losses: np.ndarray, allowed: float) -> float:
    """The log of what betting on high losses wins, averaged over stakes.

    If the mean loss is allowed, the winnings have a mean of at most 1, so they reach k with a
    chance of at most 1/k. That holds for any number of frames and any losses from 0 to 1.
    """
    winnings = np.log1p(_STAKES[:, None] * (losses / allowed - 1)).sum(1)
    return float(logsumexp(winnings, b=1 / len(_STAKES)))
