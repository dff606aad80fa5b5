"""What a model says about one frame."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import interpolate


@dataclass(frozen=True)
class PixelPrediction:
    """Class probabilities on a grid that spans the frame. A classifier's grid is one pixel."""

    probabilities: Tensor
    """(classes, h, w) float32, at the model's own resolution."""
    embedding: Tensor
    """(d,) the encoder's view of the whole frame, for telling when the scene is unfamiliar."""

    def at(self, size_hw: tuple[int, ...]) -> Tensor:
        """The probabilities at the frame's resolution."""
        if self.probabilities.shape[1:] == size_hw:
            return self.probabilities
        return interpolate(self.probabilities[None], size_hw, mode="bilinear")[0]


@dataclass(frozen=True)
class BoxPrediction:
    """Candidate boxes, merged and sorted by falling best score."""

    xyxy: Tensor
    """(boxes, 4) float32, in the frame's pixels."""
    scores: Tensor
    """(boxes, classes) float32 in [0, 1]; a row need not sum to one."""
    embedding: Tensor
    """(d,) as in PixelPrediction."""


Prediction = PixelPrediction | BoxPrediction
