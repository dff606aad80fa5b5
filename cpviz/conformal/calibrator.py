"""Summing the losses of calibration frames, a batch at a time and for all splits together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

from cpviz.conformal.bounds import bets_for, betting_bound, binomial_bound, check_share
from cpviz.conformal.rules.rule import Losses, Rule
from cpviz.conformal.shift.methods import SHIFT_METHODS, Signals
from cpviz.conformal.thresholds import PROOF_CONFIDENCE, Thresholds, climb, failure_of
from cpviz.core.choices import Shift, Task
from cpviz.core.errors import CpvizError


@dataclass(frozen=True)
class Evidence:
    """The pictures that may calibrate. Each field has a row for each."""

    losses: Iterable[Losses]
    """In batches, which are read once."""
    signals: Signals
    unit: Tensor
    """Related frames and the weathered copies of one frame share a unit, and count once."""
    condition: Tensor
    """The guarantee is made separately for each condition. 0 is the frames as they are."""

    @staticmethod
    def of_frames(losses: Losses | list[Losses], signals: Signals | None = None) -> "Evidence":
        batches = losses if isinstance(losses, list) else [losses]
        frames = sum(len(each.totals) for each in batches)
        unit = torch.arange(frames, device=batches[0].totals.device)
        return Evidence(batches, signals or Signals(unit * 0.0), unit, torch.zeros_like(unit))


def check_shift(rule: type[Rule], shift: Shift, confidence: float | None) -> None:
    method = SHIFT_METHODS[shift]
    if rule.published and (shift is not Shift.NONE or confidence is not None):
        raise CpvizError(
            "A published rule runs as published, without a shift method or a confidence. "
            "Leave those out, or choose the method 'sets'."
        )
    if method.scales_probability and not rule.thresholds_probability:
        raise CpvizError(f"'{shift}' scales probabilities, so it needs a method such as 'sets'.")
    if confidence is not None:
        check_share("The confidence", confidence, "0.9 for 90%")
        if not method.guaranteed:
            raise CpvizError(f"'{shift}' has no guarantee to give with a confidence.")


def calibrate(
    rule: Rule,
    evidence: Evidence,
    shift: Shift = Shift.NONE,
    confidence: float | None = None,
    splits: Tensor | None = None,
    tests: Sequence[Signals | None] = (),
) -> Thresholds:
    """`splits` is (splits, rows): which rows calibrate. By default there is one, of all rows.

    `tests` gives each split's test frames to the shift methods that study them.
    """
    check_shift(type(rule), shift, confidence)
    method, signals = SHIFT_METHODS[shift], evidence.signals
    splits = torch.ones_like(evidence.unit, dtype=torch.bool)[None] if splits is None else splits
    sides = list(zip(splits, tests or [None] * len(splits), strict=True))
    states = tuple(method.fit(signals[rows], test) for rows, test in sides)
    weight = splits * (1.0 if rule.published else _unit_shares(evidence))
    for own, state in zip(weight, states, strict=True):
        if (frame_weight := method.weights(state, signals)) is not None:
            own *= frame_weight
    conditions = torch.arange(int(evidence.condition.max()) + 1, device=splits.device)
    weight = weight[:, None] * (evidence.condition == conditions[:, None])
    proves = rule.has_ceiling and method.guaranteed and not rule.published
    bounded = confidence is not None or proves
    binary = rule.task is Task.CLASSIFICATION
    bets = bets_for(float(weight[0, 0].sum())) if bounded and not binary else []

    def summed(rows: slice, losses: Losses, which: slice) -> Tensor:
        """(1 + bets, splits, conditions, constraints, steps) losses, then winnings."""
        shares = losses.counts if rule.published else _shares(losses)
        if method.steps:
            steps = torch.arange(method.steps, device=shares.device)[None, None]
            levels = climb(rule, method, states[which][0], signals[rows], steps)
            shares = shares.gather(2, levels.expand(*shares.shape[:2], -1))
        terms = chain([shares], ((-bet * shares).log1p() for bet in bets))
        return torch.stack([torch.tensordot(weight[which, :, rows], each, 1) for each in terms])

    own_ladders = method.steps and states[0]
    parts = [slice(at, at + 1) for at in range(len(states))] if own_ladders else [slice(None)]
    sums = units = torch.zeros((), device=splits.device)
    start = 0
    for losses in evidence.losses:
        rows = slice(start, start := start + len(losses.totals))
        sums = sums + torch.cat([summed(rows, losses, which) for which in parts], 1)
        counted = losses.totals if rule.published else (losses.totals > 0).float()
        units = units + weight[..., rows] @ counted
    total_loss, upper = _never_rising(sums[0]), None
    if bounded:
        failure = failure_of(units, confidence or PROOF_CONFIDENCE)
        upper = _never_rising(
            binomial_bound(total_loss, units[..., None], failure)
            if binary
            else betting_bound(sums[1:], bets, units[..., None], failure)
        )
    return Thresholds(rule, shift, total_loss, units, states, confidence, upper)


def _shares(losses: Losses) -> Tensor:
    return losses.counts / losses.totals.clamp(min=1)[..., None]


def _never_rising(losses: Tensor) -> Tensor:
    """Rounding in a sum must not make a loss rise with the level."""
    return losses.flip(-1).cummax(-1).values.flip(-1)


def _unit_shares(evidence: Evidence) -> Tensor:
    """(rows,) weights that add up to one for each unit in each condition."""
    cell = evidence.unit * (evidence.condition.max() + 1) + evidence.condition
    return 1 / torch.bincount(cell)[cell]
