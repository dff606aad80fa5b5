"""From the summed losses of calibration frames to thresholds at any α, for many splits at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from cpviz.conformal.bounds import (
    allowed_loss,
    check_share,
    tightest_level,
    units_needed,
    units_needed_for_confidence,
)
from cpviz.conformal.grid import LOOSEST
from cpviz.conformal.rules.rule import Constraint, Losses, Rule
from cpviz.conformal.shift.methods import SHIFT_METHODS, ShiftMethod, Signals, State
from cpviz.core.choices import Shift

PROOF_CONFIDENCE = 0.9
"""A rule with a ceiling has no guarantee on average, so it needs a confidence to promise any."""
_LEAST_BUDGET_FOR_PROOF = 10
_BUDGET_OVER_FLOOR = 1.5
"""Unasked, a proof is bought only while it leaves this much loss. Less would cost many boxes."""


@dataclass(frozen=True)
class Reach:
    """What the calibration frames can certify at one α, in the first split unless stated."""

    unmet: tuple[Constraint, ...]
    """Those that are not certified, and so take the trivial threshold."""
    trivial: bool
    """Whether the thresholds rule nothing out."""
    ceiling: float
    """The frames' coverage at the loosest threshold."""
    frames: int
    """How many count towards the constraint that is shortest of them."""
    frames_needed: int | None
    """For what is unmet. None if the ceiling leaves no room."""
    condition: int = 0
    """The one in which they are unmet."""
    trivial_splits: float = 0.0
    """The share of all splits that rule nothing out."""
    fallback: tuple[Constraint, ...] = ()
    """In any split: classes or groups that cannot get a guarantee of their own."""
    unmet_conditions: tuple[int, ...] = ()
    """In any split."""
    unproven: tuple[tuple[Constraint, ...], ...] = ((),)
    """For each condition, in any split: those that lack the proof that a ceiling calls for."""
    coverage: tuple[float, ...] = ()
    """Of the calibration frames themselves, in each condition."""


@dataclass(frozen=True)
class Thresholds:
    rule: Rule
    shift: Shift
    total_loss: Tensor
    """(splits, conditions, constraints, steps) summed over units."""
    units: Tensor
    """(splits, conditions, constraints) how many units, or how much weight, that sum holds."""
    states: tuple[State, ...]
    """The shift method's, for each split."""
    confidence: float | None = None
    upper_loss: Tensor | None = None
    """As `total_loss`: a bound on the mean loss, at `confidence` or else at PROOF_CONFIDENCE."""

    @property
    def _method(self) -> ShiftMethod:
        return SHIFT_METHODS[self.shift]

    @cached_property
    def first(self) -> "Thresholds":
        return self.of_splits(slice(1))

    def of_splits(self, splits: slice) -> "Thresholds":
        return self._mapped(lambda each: each[splits], self.states[splits])

    def cpu(self) -> "Thresholds":
        states = tuple({name: value.cpu() for name, value in each.items()} for each in self.states)
        return self._mapped(lambda each: each.cpu(), states)

    def _mapped(self, change: Callable[[Tensor], Tensor], states: Sequence[State]) -> "Thresholds":
        upper = None if self.upper_loss is None else change(self.upper_loss)
        losses, units = change(self.total_loss), change(self.units)
        return Thresholds(self.rule, self.shift, losses, units, (*states,), self.confidence, upper)

    def levels(self, alphas: Sequence[float], signals: Signals) -> Tensor:
        """(splits, alphas, frames, constraints) the threshold of each frame."""
        alpha = _as_column(alphas)
        return self.steered_levels(alpha, alpha, signals)

    def fixed_levels(self, alpha: float) -> Tensor:
        """(constraints,) the first split's, where they are the same for every frame."""
        return self.first.levels([alpha], Signals(torch.zeros(1)))[0, 0, 0]

    def steered_levels(self, working: Tensor, target: Tensor, signals: Signals) -> Tensor:
        """As `levels`, at (alphas, 1 or constraints) values. `target` decides what falls back."""
        rule, method = self.rule, self._method
        shape = (len(working), len(signals), len(rule.constraints))
        if rule.published:
            pooled = zip(self.total_loss, self.units, strict=True)
            each = [rule.published_levels(Losses(*losses), working[:, 0]) for losses in pooled]
            return torch.stack(each).clamp(max=LOOSEST)[..., None, None].expand(-1, *shape)
        masses = torch.stack([method.test_mass(state, signals).cpu() for state in self.states])
        chosen = self._chosen(self._needed(working, masses), self._dropped(target))
        follows, by_split = follows_shift(rule, chosen.device), []
        for state, steps in zip(self.states, chosen, strict=True):
            steps = steps.permute(2, 0, 1).expand(shape[1], shape[2], -1)
            own = climb(rule, method, state, signals, steps).permute(2, 0, 1)
            loosened = method.loosen(state, own, working[:, 0], signals)
            by_split.append(own if loosened is own else torch.where(follows, loosened, own))
        levels = torch.stack(by_split)
        for index, constraint in enumerate(rule.constraints):
            if constraint.within is not None:
                levels[..., index].clamp_(min=levels[..., constraint.within])
        return levels

    def _shares(self, alpha: Tensor) -> Tensor:
        """(1, 1, constraints, alphas, 1) what each constraint may lose."""
        shares = torch.tensor([each.alpha_share for each in self.rule.constraints]).double()
        return (alpha * shares).T[None, None, :, :, None]

    def _needed(self, alpha: Tensor, masses: Tensor | None = None) -> Tensor:
        """(splits, conditions, constraints, alphas, masses) the first step within the budget."""
        if self.confidence is not None:
            return self._proven_from(alpha)
        mass = self._method.usual_test_mass if masses is None else masses[:, None, None, None]
        units = self.units.cpu().double()[..., None, None]
        allowed = allowed_loss(self._shares(alpha), units, mass)
        needed = tightest_level(self.total_loss, allowed.flatten(3)).view(allowed.shape)
        if self.upper_loss is None:
            return needed
        least = (_BUDGET_OVER_FLOOR * self.total_loss[..., -1:]).clamp(min=_LEAST_BUDGET_FOR_PROOF)
        affordable = tightest_level(self.total_loss, least)[..., None]
        return needed.maximum(self._proven_from(alpha).minimum(affordable))

    def _proven_from(self, alpha: Tensor) -> Tensor:
        assert self.upper_loss is not None
        shares = self._shares(alpha)[..., 0].expand(*self.units.shape, -1)
        return tightest_level(self.upper_loss, shares)[..., None]

    def _dropped(self, alpha: Tensor) -> Tensor:
        """Constraints that rely on a wider one: rare classes and groups, and those never seen."""
        flags = [(each.optional, each.within is not None) for each in self.rule.constraints]
        optional, nested = torch.tensor(flags, device=self.units.device).T[..., None, None]
        units = self.units[..., None, None]
        budget = allowed_loss(self._shares(alpha), units.cpu().double()).to(units.device)
        unmet = self._needed(alpha) == self.total_loss.shape[-1]
        return (optional & (unmet | (budget < self.rule.least_budget))) | (nested & (units == 0))

    def _chosen(self, needed: Tensor, dropped: Tensor) -> Tensor:
        """(splits, constraints, alphas, masses) one step for all conditions, as far as allowed."""
        needed = needed.masked_fill(dropped, 0)
        chosen = needed.amax(1)
        if self.shift is Shift.ADAPTIVE and (most := self.rule.most_for_weather) is not None:
            chosen = chosen.minimum(needed[:, 0] + most)
        return chosen.clamp(max=self.total_loss.shape[-1] - 1)

    @cached_property
    def _reaches(self) -> dict[float, Reach]:
        return {}

    def reach(self, alpha: float) -> Reach:
        if alpha not in self._reaches:
            self._reaches[alpha] = self._reach(alpha)
        return self._reaches[alpha]

    def _reach(self, alpha: float) -> Reach:
        rule, units = self.rule, self.units[0].cpu()
        losses = self.total_loss[0].cpu() / units.clamp(min=1e-9)[..., None]
        ceiling, frames = 1 - float(losses[0, 0, -1]), round(float(units[0, 0]))
        if rule.published:
            return Reach((), bool(self.fixed_levels(alpha) == LOOSEST), ceiling, frames, None)
        column = _as_column([alpha])
        needed, dropped = self._needed(column), self._dropped(column)
        chosen = self._chosen(needed, dropped)[:, None]
        proven = torch.ones_like(dropped)
        if rule.has_ceiling and self.confidence is None:
            proven = ~proven if self.upper_loss is None else self._proven_from(column) <= chosen
        unmet, unproven, dropped, chosen = (
            each[..., 0, 0].cpu()
            for each in ((needed > chosen) & ~dropped, ~proven & ~dropped, dropped, chosen)
        )
        is_class = torch.tensor([each.is_class for each in rule.constraints])
        trivial = ((chosen[:, 0] == losses.shape[-1] - 1) & ~is_class).any(1)
        # Weathered copies may fall short without harm to clear frames; real conditions may not.
        worst = int(unmet[0].any(1).int().argmax()) if self.shift is Shift.CONDITIONS else 0
        short = unmet[0, worst].nonzero()[:, 0].tolist()
        needs = [self._frames_needed(alpha, at, float(losses[worst, at, -1])) for at in short]
        if self.shift is Shift.CONDITIONS:
            ceiling, frames = 1 - float(losses[:, 0, -1].max()), round(float(units[:, 0].sum()))
            unproven = unproven.any(1, keepdim=True)
        apart = [each.within is None for each in rule.constraints]
        at_chosen = losses.gather(2, chosen[0, ..., None].expand(len(losses), -1, 1))[..., 0]

        def among(flags: Tensor) -> tuple[Constraint, ...]:
            return tuple(rule.constraints[index] for index in flags.nonzero()[:, 0])

        return Reach(
            unmet=among(unmet[0, worst]),
            trivial=bool(trivial[0]),
            condition=worst,
            ceiling=ceiling,
            frames=round(float(units[worst, short].min())) if short else frames,
            frames_needed=None if None in needs else max(filter(None, needs), default=None),
            trivial_splits=float(trivial.float().mean()),
            fallback=among(dropped[~trivial].any(1).any(0)),
            unmet_conditions=tuple(unmet.any(2).any(0).nonzero()[:, 0].tolist()),
            unproven=tuple(map(among, unproven.any(0))),
            coverage=tuple((1 - at_chosen[:, apart].sum(1)).tolist()),
        )

    def fewest_frames(self, alpha: float) -> int:
        """What even a perfect model would need."""
        return max(self._frames_needed(alpha, at, 0) or 0 for at in (0, -1))

    def _frames_needed(self, alpha: float, constraint: int, floor: float) -> int | None:
        share = alpha * self.rule.constraints[constraint].alpha_share
        if self.confidence is None:
            return units_needed(share, floor)
        failure = float(failure_of(self.units[:1], self.confidence))
        return units_needed_for_confidence(share, floor, failure)


def failure_of(units: Tensor, confidence: float) -> Tensor:
    """(splits, 1, 1, 1) the chance left to each constraint, so that all hold together."""
    return (1 - confidence) / (units > 0).sum((1, 2)).clamp(min=1)[:, None, None, None]


def follows_shift(rule: Rule, device: torch.device) -> Tensor:
    return torch.tensor([each.follows_shift for each in rule.constraints], device=device)


def climb(rule: Rule, method: ShiftMethod, state: State, signals: Signals, steps: Tensor) -> Tensor:
    """The levels at (frames, constraints, m) steps of each frame's ladder."""
    levels = method.ladder(state, signals, steps)
    if all(each.follows_shift for each in rule.constraints):
        return levels
    return levels.where(follows_shift(rule, steps.device)[:, None], steps.clamp(max=LOOSEST))


def _as_column(alphas: Sequence[float]) -> Tensor:
    return torch.tensor([[check_share("α", each)] for each in alphas], dtype=torch.float64)
