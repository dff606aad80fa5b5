"""Ways to keep coverage when test frames differ from calibration frames.

A method may give each frame its own *ladder* from the calibrated step to a level, weigh the
calibration frames, or loosen the threshold afterwards. The calibrator itself never changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor

from cpviz.conformal.grid import LEVELS, LOOSEST, probability_cutoff, probability_level
from cpviz.conformal.shift.density_ratio import density_ratio, fit_density_ratio
from cpviz.core.choices import Shift
from cpviz.core.errors import CpvizError

State = dict[str, Tensor]


@dataclass(frozen=True)
class Signals:
    """What is known about frames without their labels. Each field has a row per frame."""

    difficulty: Tensor
    """(frames,), or a column for each constraint."""
    embedding: Tensor | None = None
    reconstruction: Tensor | None = None
    """A VAE's reconstruction loss."""
    of_patches: Tensor | None = None
    """Whether that VAE sees patches. Otherwise it sees thumbnails."""

    def __len__(self) -> int:
        return len(self.difficulty)

    def __getitem__(self, frames: Tensor | slice) -> "Signals":
        values = (getattr(self, field.name) for field in fields(self))
        return Signals(*(None if value is None else value[frames] for value in values))  # type: ignore[arg-type]

    @staticmethod
    def join(parts: Sequence["Signals"]) -> "Signals":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Signals(*(None if each[0] is None else torch.cat(each) for each in columns))  # type: ignore[arg-type]

    def required(self, name: str) -> Tensor:
        value: Tensor | None = getattr(self, name)
        if value is None:
            raise CpvizError(f"This shift method needs each frame's {name}.")
        return value


class ShiftMethod:
    """Plain split conformal prediction, which the others modify."""

    guaranteed = True
    scales_probability = False
    uses_vae = False
    uses_embedding = False
    steps: int | None = None
    """The length of the ladder; None if steps are simply levels."""
    usual_test_mass = 1.0

    def fit(self, calibration: Signals, test: Signals | None) -> State:
        return {}

    def ladder(self, state: State, signals: Signals, steps: Tensor) -> Tensor:
        """The levels at (frames, constraints, m) steps. They rise, and end at LOOSEST."""
        return steps

    def weights(self, state: State, signals: Signals) -> Tensor | None:
        """(frames,) the weights of calibration frames."""
        return None

    def test_mass(self, state: State, signals: Signals) -> Tensor:
        """The weight of each test frame, or one weight for all."""
        return torch.tensor([self.usual_test_mass])

    def loosen(self, state: State, levels: Tensor, alphas: Tensor, signals: Signals) -> Tensor:
        """Adjust (alphas, frames, constraints) levels."""
        return levels


class Adaptive(ShiftMethod):
    """A threshold that loosens with the frame's difficulty."""

    steps = 2 * LEVELS
    """Twice the grid's length, so that easy and hard frames both reach either end."""

    def ladder(self, state: State, signals: Signals, steps: Tensor) -> Tensor:
        offset = signals.difficulty.round().long().reshape(len(signals), -1, 1) - LEVELS // 2
        return (steps + offset).clamp_(0, LOOSEST).masked_fill_(steps == self.steps - 1, LOOSEST)


class Online(ShiftMethod):
    """Starts from the plain calibration; `online.py` then follows the labels."""

    guaranteed = False


class Rlscp(ShiftMethod):
    """Alijani and Najjaran: scale scores by max(1, RL), the test batch's VAE loss."""

    guaranteed = False
    scales_probability = True
    uses_vae = True

    def fit(self, calibration: Signals, test: Signals | None) -> State:
        state = {"calibration_losses": calibration.required("reconstruction")}
        if calibration.of_patches is not None and calibration.of_patches.all():
            state["unit"] = state["calibration_losses"].new_ones(1)
        return state | ({} if test is None else {"test_losses": test.required("reconstruction")})

    def test_loss(self, state: State, alphas: Tensor, signals: Signals) -> Tensor:
        """(alphas,) RL: the 1 − α quantile of the test frames' summed squared errors.

        VAEs on thumbnails were saved for a reading that takes the calibration's as the unit.
        """
        test = state.get("test_losses", signals.required("reconstruction"))
        shares = (1 - alphas).to(test)
        unit = state.get("unit", state["calibration_losses"].quantile(shares))
        return test.quantile(shares) / unit

    def loosen(self, state: State, levels: Tensor, alphas: Tensor, signals: Signals) -> Tensor:
        scale = self.test_loss(state, alphas, signals).clamp(min=1)
        return probability_level(probability_cutoff(levels) / scale[:, None, None])


class Wqlcp(Rlscp):
    """RLSCP with a weighted quantile. The test loss in the weights' denominator cancels."""

    usual_test_mass = 0.0

    def weights(self, state: State, signals: Signals) -> Tensor:
        return signals.required("reconstruction") / state["calibration_losses"].mean()


class Sscp(ShiftMethod):
    """Seedat et al., 2023: divide the score −log p by the frame's self-supervised error."""

    scales_probability = True
    uses_vae = True
    steps = LEVELS

    def fit(self, calibration: Signals, test: Signals | None) -> State:
        return {"typical_loss": calibration.required("reconstruction").median()}

    def ladder(self, state: State, signals: Signals, steps: Tensor) -> Tensor:
        error = (signals.required("reconstruction") / state["typical_loss"]).clamp(min=1e-3)
        return probability_level(probability_cutoff(steps) ** error[:, None, None])


class Weighted(ShiftMethod):
    """Tibshirani et al., 2019, with a density ratio from a domain classifier."""

    guaranteed = False
    uses_embedding = True

    def fit(self, calibration: Signals, test: Signals | None) -> State:
        if test is None:
            raise CpvizError(
                "The 'weighted' method is fitted to a batch of test frames, so it cannot be "
                "calibrated ahead. Use it with `cpviz evaluate`, or choose 'adaptive'."
            )
        return fit_density_ratio(calibration.required("embedding"), test.required("embedding"))

    def weights(self, state: State, signals: Signals) -> Tensor:
        return density_ratio(state, signals.required("embedding"))

    def test_mass(self, state: State, signals: Signals) -> Tensor:
        return self.weights(state, signals)


SHIFT_METHODS = {
    Shift.NONE: ShiftMethod(),
    Shift.ADAPTIVE: Adaptive(),
    Shift.RLSCP: Rlscp(),
    Shift.WQLCP: Wqlcp(),
    Shift.WEIGHTED: Weighted(),
    Shift.SSCP: Sscp(),
    Shift.ONLINE: Online(),
    Shift.CONDITIONS: ShiftMethod(),
}
