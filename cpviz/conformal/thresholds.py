"""From the losses of calibration frames to thresholds at any α."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cpviz.conformal.bounds import (
    allowed_loss,
    allowed_loss_with_confidence,
    check_share,
    tightest_level,
    units_needed,
)
from cpviz.conformal.grid import LOOSEST
from cpviz.conformal.rules.rule import Losses, Rule
from cpviz.conformal.shift.methods import SHIFT_METHODS, ShiftMethod, Signals, State
from cpviz.core.choices import Shift
from cpviz.core.errors import CpvizError

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Evidence:
    """Calibration frames as a rule sees them. Each field has a row per scored picture."""

    losses: Losses
    signals: Signals
    unit: Tensor
    """Duplicates and weathered copies of one frame share a unit, and count once."""
    condition: Tensor
    """The guarantee is made separately for each condition. 0 is the frames as they are."""

    @staticmethod
    def of_frames(losses: Losses, signals: Signals) -> "Evidence":
        unit = torch.arange(len(signals), device=losses.totals.device)
        return Evidence(losses, signals, unit, torch.zeros_like(unit))

    def __getitem__(self, rows: Tensor) -> "Evidence":
        losses = Losses(self.losses.counts[rows], self.losses.totals[rows])
        return Evidence(losses, self.signals[rows], self.unit[rows], self.condition[rows])


@dataclass(frozen=True)
class Reach:
    """Whether the calibration frames can certify one α."""

    certified: bool
    ceiling: float
    """Their coverage at the loosest threshold."""
    frames: int
    """How many count towards the constraint that is shortest of them."""
    frames_needed: int | None
    """If not certified, how many frames would do; None if the ceiling is below 1 − α."""
    unmet: tuple[str, ...]
    """The constraints that are not certified, and so take the trivial threshold."""
    fallback: tuple[str, ...]
    """Classes or groups seen too rarely to get a guarantee of their own."""
    unmet_conditions: tuple[int, ...] = ()

    @property
    def unreachable(self) -> bool:
        return not self.certified and self.frames_needed is None


@dataclass(frozen=True)
class Calibration:
    rule: Rule
    shift: Shift
    total_loss: Tensor
    """(conditions, constraints, steps) summed over units."""
    units: Tensor
    """(conditions, constraints) how many units, or how much weight, that sum holds."""
    state: State
    confidence: float | None = None

    @property
    def _method(self) -> ShiftMethod:
        return SHIFT_METHODS[self.shift]

    @property
    def _failure(self) -> float | None:
        """The chance left to each constraint, so that all hold together."""
        return None if self.confidence is None else (1 - self.confidence) / self.units.numel()

    def cpu(self) -> "Calibration":
        state = {name: value.cpu() for name, value in self.state.items()}
        return replace(self, total_loss=self.total_loss.cpu(), units=self.units.cpu(), state=state)

    def levels(self, alphas: Sequence[float], signals: Signals) -> Tensor:
        """(alphas, frames, constraints) the threshold of each frame."""
        alpha = torch.tensor([check_share("α", each) for each in alphas], dtype=torch.float64)
        return self.settle(self.own_levels(alpha[:, None], signals))

    def own_levels(self, alpha: Tensor, signals: Signals) -> Tensor:
        """The level that each constraint asks for, at (alphas, 1 or constraints) values of α."""
        shape = (len(alpha), len(signals), len(self.rule.constraints))
        if not self.rule.guaranteed:
            pooled = self.rule.published_levels(Losses(self.total_loss, self.units), alpha[:, 0])
            return pooled.clamp(max=LOOSEST)[:, None, None].expand(shape)
        needed = self._steps(alpha, self._method.test_mass(self.state, signals))
        steps = self._chosen(needed).permute(2, 0, 1).expand(shape[1], shape[2], -1)
        levels = _climb(self.rule, self._method, self.state, signals, steps).permute(2, 0, 1)
        loosened = self._method.loosen(self.state, levels, alpha[:, 0], signals)
        return torch.where(_follows_shift(self.rule, levels.device), loosened, levels)

    def settle(self, own_levels: Tensor) -> Tensor:
        """Make each threshold satisfy the constraints that it lies within."""
        levels = own_levels.clone()
        for index, constraint in enumerate(self.rule.constraints):
            if constraint.within is not None:
                levels[..., index].clamp_(min=levels[..., constraint.within])
        return levels

    def _steps(self, alpha: Tensor, test_mass: Tensor) -> Tensor:
        """(conditions, constraints, alphas, masses) the first step that is within the budget."""
        shares = torch.tensor([each.alpha_share for each in self.rule.constraints])
        alpha = (alpha * shares).T[None, :, :, None]
        units = self.units.cpu().double()[:, :, None, None]
        if (failure := self._failure) is None:
            allowed = allowed_loss(alpha, units, test_mass.cpu().double())
        else:
            alpha, units = torch.broadcast_tensors(alpha, units)
            allowed = alpha.clone().map_(
                units, lambda each, n: allowed_loss_with_confidence(each, round(n), failure)
            )
        return tightest_level(self.total_loss, allowed.flatten(2)).view(allowed.shape)

    def _chosen(self, needed: Tensor) -> Tensor:
        """(constraints, alphas, masses) one step that serves all conditions, as far as allowed."""
        needed = needed.masked_fill(self._dropped(needed), 0)
        chosen = needed.amax(0)
        if (most := self.rule.most_for_weather) is not None:
            chosen = chosen.minimum(needed[0] + most)
        return chosen.clamp(max=self.total_loss.shape[-1] - 1)

    def _dropped(self, steps: Tensor) -> Tensor:
        """Constraints that rely on a wider one: rare classes, and groups that were never seen."""
        optional, nested = torch.tensor(
            [(each.optional, each.within is not None) for each in self.rule.constraints],
            device=steps.device,
        ).T
        unmet = steps == self.total_loss.shape[-1]
        return unmet & (optional | (nested & (self.units == 0)))[:, :, None, None]

    def reach(self, alpha: float) -> Reach:
        floors = (self.total_loss[..., -1] / self.units.clamp(min=1e-9)).cpu()
        ceiling = 1 - float(floors[0, 0])
        if not self.rule.guaranteed:
            return Reach(
                ceiling >= 1 - alpha, ceiling, round(float(self.units[0, 0])), None, (), ()
            )
        mass = torch.tensor([self._method.usual_test_mass])
        steps = self._steps(torch.tensor([[alpha]], dtype=torch.float64), mass)
        dropped = self._dropped(steps)[..., 0, 0].cpu()
        unmet = (steps > self._chosen(steps))[..., 0, 0].cpu() & ~dropped
        constraints = self.rule.constraints
        needs = [
            units_needed(
                alpha * constraints[index].alpha_share, float(floors[0, index]), self._failure
            )
            for index in unmet[0].nonzero()[:, 0].tolist()
        ]
        units = self.units[0].cpu()
        names = [each.name for each in constraints]
        return Reach(
            certified=not needs,
            ceiling=ceiling,
            frames=round(float(units[unmet[0]].min() if needs else units[0])),
            frames_needed=None if None in needs else max(filter(None, needs), default=None),
            unmet=tuple(names[index] for index in unmet[0].nonzero()[:, 0]),
            fallback=tuple(names[index] for index in dropped.any(0).nonzero()[:, 0]),
            unmet_conditions=tuple(unmet.any(1).nonzero()[:, 0].tolist()),
        )


def check_shift(rule: Rule, shift: Shift, confidence: float | None) -> None:
    method = SHIFT_METHODS[shift]
    if not rule.guaranteed and (shift is not Shift.NONE or confidence is not None):
        raise CpvizError(
            "A published rule runs as published, without a shift method or a confidence. "
            "Leave those out, or choose the method 'sets'."
        )
    if method.scales_probability and not rule.thresholds_probability:
        raise CpvizError(f"'{shift}' scales probabilities, so it needs a method such as 'sets'.")
    if confidence is not None:
        check_share("The confidence", confidence)
        if not method.guaranteed:
            raise CpvizError(f"'{shift}' has no guarantee to give with a confidence.")


def calibrate(
    rule: Rule,
    evidence: Evidence,
    shift: Shift = Shift.NONE,
    confidence: float | None = None,
    test: Signals | None = None,
) -> Calibration:
    """Sum the losses of the calibration frames. `test` is for methods that study the test batch."""
    check_shift(rule, shift, confidence)
    counts, totals = evidence.losses
    if not rule.guaranteed:
        return calibrate_pooled(rule, evidence.losses)

    method = SHIFT_METHODS[shift]
    state = method.fit(evidence.signals, test)
    weight = _unit_shares(evidence)
    if (frame_weight := method.weights(state, evidence.signals)) is not None:
        weight = weight * frame_weight[:, None]
    conditions = torch.arange(int(evidence.condition.max()) + 1, device=totals.device)
    weight = (evidence.condition == conditions[:, None])[:, :, None] * weight
    scale = weight / totals.clamp(min=1)

    def summed(rows: slice) -> Tensor:
        losses = counts[rows]
        if method.steps:
            steps = torch.arange(method.steps, device=totals.device)[None, None]
            levels = _climb(rule, method, state, evidence.signals[rows], steps)
            losses = losses.gather(2, levels.expand(*losses.shape[:2], -1))
        return torch.einsum("crk,rks->cks", scale[:, rows], losses)

    total_loss = summed(slice(_ROWS_AT_ONCE))
    for start in range(_ROWS_AT_ONCE, len(counts), _ROWS_AT_ONCE):
        total_loss += summed(slice(start, start + _ROWS_AT_ONCE))
    # Rounding in the sum must not make the loss rise anywhere.
    total_loss = total_loss.flip(-1).cummax(-1).values.flip(-1)
    return Calibration(rule, shift, total_loss, weight.sum(1), state, confidence)


def calibrate_pooled(rule: Rule, losses: Losses, confidence: float | None = None) -> Calibration:
    """Count each pixel or object as a unit, which is sound only if they are independent."""
    check_shift(rule, Shift.NONE, confidence)
    counts, totals = (part.sum(0, keepdim=True) for part in losses)
    return Calibration(rule, Shift.NONE, counts, totals, {}, confidence)


def _unit_shares(evidence: Evidence) -> Tensor:
    """(rows, constraints) weights that add up to one for each unit in each condition."""
    present = (evidence.losses.totals > 0).float()
    cell = evidence.unit * (evidence.condition.max() + 1) + evidence.condition
    sharing = present.new_zeros(int(cell.max()) + 1, present.shape[1]).index_add_(0, cell, present)
    return present / sharing[cell].clamp(min=1)


def _follows_shift(rule: Rule, device: torch.device) -> Tensor:
    return torch.tensor([each.follows_shift for each in rule.constraints], device=device)


def _climb(
    rule: Rule, method: ShiftMethod, state: State, signals: Signals, steps: Tensor
) -> Tensor:
    """The levels at (frames, constraints, m) steps of each frame's ladder."""
    levels, follows = method.ladder(state, signals, steps), _follows_shift(rule, steps.device)
    return levels if follows.all() else levels.where(follows[:, None], steps.clamp(max=LOOSEST))
