"""The shift alarm: a conformal p-value for "this frame is like those that calibrated"."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

FALSE_ALARM_RATE = 0.02
_FEWEST_UNITS = 19
_MOST_UNITS = 400


@dataclass(frozen=True)
class Alarm:
    embeddings: Tensor
    """(pictures, d) unit vectors of the calibration frames, in all their weather."""
    strangeness: Tensor
    """(units,) each unit's distance from all the others, taking its strangest picture."""

    @staticmethod
    def sample(unit: Tensor) -> Tensor:
        """Which rows to fit on, so that a large calibration's alarm stays small."""
        names, unit = unit.unique(return_inverse=True)
        return unit % -(-len(names) // _MOST_UNITS) == 0

    @staticmethod
    def fit(embeddings: Tensor, unit: Tensor) -> "Alarm":
        embeddings = normalize(embeddings.float(), dim=1).half()
        unit = unit.unique(return_inverse=True)[1]
        similarity = embeddings.float() @ embeddings.float().T
        distance = 1 - similarity.masked_fill_(unit[:, None] == unit, -1).amax(1)
        strangeness = distance.new_zeros(int(unit.max()) + 1)
        return Alarm(embeddings, strangeness.scatter_reduce_(0, unit, distance, "amax"))

    def distances(self, embeddings: Tensor) -> Tensor:
        """(frames,) cosine distance to the nearest calibration picture."""
        known = self.embeddings.to(embeddings.device).float()
        return 1 - (normalize(embeddings.float(), dim=1) @ known.T).amax(1)

    def p_values(self, embeddings: Tensor) -> Tensor:
        stranger = self.strangeness.to(embeddings.device) >= self.distances(embeddings)[:, None]
        return (1 + stranger.sum(1)) / (len(self.strangeness) + 1)

    def fires(self, embeddings: Tensor) -> Tensor:
        """On frames like the calibration's, at most 2% (5% with 19 units, and never with fewer)."""
        units = len(self.strangeness)
        limit = max(FALSE_ALARM_RATE, 1 / (units + 1)) if units >= _FEWEST_UNITS else 0
        return self.p_values(embeddings) <= torch.tensor(limit + 1e-6)
