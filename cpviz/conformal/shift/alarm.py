"""The shift alarm: whether a frame is unlike those that calibrated.

A frame is strange if its embedding lies farther from the calibration's than all but 2% of those lie
from each other. Another street in the same weather often does too, so a frame that has kept its
contrast must exceed that limit by a margin. It is a warning with measured rates, and no guarantee.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import normalize

_BEYOND_THE_LIMIT = 0.02
_FEWEST_UNITS = 19
_MOST_UNITS = 400
_MARGIN = 2.0
_FADED = 0.65
"""The share of the calibration's usual edges below which a frame has lost contrast."""
_LEAST_SPREAD = 0.5
"""Of the median feature's, so that a feature that hardly varied cannot decide alone."""
_RUN, _HOLD = 3, 10
MEMORY = _RUN + _HOLD - 1
"""How many frames of a sequence decide the alarm on the last of them."""


@dataclass(frozen=True)
class Alarm:
    """The defaults are those of format versions 1 and 2: cosine distance, and no margin."""

    embeddings: Tensor
    """(pictures, d) unit vectors of the calibration frames, in all their weather."""
    strangeness: Tensor
    """(units,) each unit's distance from all the others, taking its strangest picture."""
    spread: Tensor = field(default_factory=lambda: torch.tensor(1.0))
    """(d,) Weather moves features that scenes leave still, so each counts by its own spread."""
    faded_below: Tensor = field(default_factory=lambda: torch.tensor(0.0))
    margin: Tensor = field(default_factory=lambda: torch.tensor(1.0))

    @staticmethod
    def sample(unit: Tensor) -> Tensor:
        """Which rows to fit on, so that a large calibration's alarm stays small."""
        names, unit = unit.unique(return_inverse=True)
        return unit % -(-len(names) // _MOST_UNITS) == 0

    @staticmethod
    def fit(embeddings: Tensor, edges: Tensor, unit: Tensor, independent: bool = True) -> "Alarm":
        """Unless frames are `independent`, their distances say nothing of how far another scene
        lies, and only a faded frame can be strange.
        """
        names, unit = unit.unique(return_inverse=True)

        def largest_by_unit(values: Tensor) -> Tensor:
            return values.new_zeros(len(names)).scatter_reduce_(0, unit, values, "amax")

        known = _directions(embeddings)
        spread = (known - known.mean(0)).square_().mean(0).sqrt_()
        spread = spread.clamp(min=max(_LEAST_SPREAD * float(spread.median()), 1e-6))
        spread *= math.sqrt(len(spread))
        apart = _distances(known, known, spread).masked_fill_(unit[:, None] == unit, math.inf)
        return Alarm(
            known.half(),
            largest_by_unit(apart.amin(1)),
            spread,
            _FADED * largest_by_unit(edges).median(),
            torch.tensor(_MARGIN if independent else math.inf),
        )

    def distances(self, embeddings: Tensor) -> Tensor:
        """(frames,) to the nearest calibration picture."""
        known, spread = (each.to(embeddings.device) for each in (self.embeddings, self.spread))
        return _distances(_directions(embeddings), known.float(), spread).amin(1)

    def fires(self, embeddings: Tensor, edges: Tensor) -> Tensor:
        """(frames,) whether each is strange. With fewer than 19 units, none is."""
        units = len(self.strangeness)
        rank = max(1, int(_BEYOND_THE_LIMIT * (units + 1)))
        limit = float(self.strangeness.topk(rank)[0][-1]) if units >= _FEWEST_UNITS else math.inf
        faded = edges.to(embeddings.device) < float(self.faded_below)
        return self.distances(embeddings) > limit * torch.where(faded, 1.0, float(self.margin))


def fires_after(strange: Sequence[bool]) -> bool:
    """On the last of a sequence's frames so far. Three strange ones in a row raise the alarm for
    ten frames, and a sequence that starts strange has it from the start.

    >>> fires_after([False, True, True]), fires_after([False, True, True, True, False])
    (False, True)
    """
    recent = list(strange)[-MEMORY:]
    return any(all(recent[at : at + _RUN]) for at in range(max(1, len(recent) - _RUN + 1)))


def _directions(embeddings: Tensor) -> Tensor:
    """Rounded as they are stored, so that calibration frames and new ones are treated alike."""
    return normalize(embeddings.float(), dim=1).half().float()


def _distances(frames: Tensor, known: Tensor, spread: Tensor) -> Tensor:
    """(frames, known) half the squared distance. Centring only saves precision."""
    centre = known.mean(0)
    return torch.cdist((frames - centre) / spread, (known - centre) / spread).square_() / 2
