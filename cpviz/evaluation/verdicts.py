"""What may honestly be promised, in plain words. Every interface shows these sentences."""

import math
from dataclasses import dataclass
from enum import StrEnum

from cpviz.conformal.bounds import units_needed
from cpviz.conformal.rules.box_sets import BoxSets
from cpviz.conformal.shift.methods import SHIFT_METHODS
from cpviz.conformal.thresholds import Calibration, Reach
from cpviz.core.choices import Method, Shift, Task
from cpviz.evaluation.scope import Source
from cpviz.weather import Weather


class Standing(StrEnum):
    GUARANTEED = "Guaranteed"
    MIX = "Guaranteed for the weather mix"
    BORROWED = "Not checked for these frames"
    NO_GUARANTEE = "No guarantee"
    WITHDRAWN = "Guarantee withdrawn"
    TOO_FEW = "Too few frames"
    UNREACHABLE = "Unreachable"


MARKS = {Standing.UNREACHABLE: "†", Standing.TOO_FEW: "‡"}
_CEILING_ERRORS = 1.645
"""The ceiling must clear 1 − α by this many standard errors, or it may be above it by luck."""


@dataclass(frozen=True)
class Ceiling:
    """The coverage if every box is kept."""

    tested: float
    """Of the test frames."""
    scored: float
    """Of all frames that are scored in their weather, whichever side of the split they are on."""
    frames: int
    """How many independent frames with objects those are."""


@dataclass(frozen=True)
class Situation:
    """What the calibration is being applied to."""

    own_frames: bool
    """Whether the frames come from the same pool as the calibration frames."""
    weather: Weather | None = None
    alarm: bool = False
    ceiling: Ceiling | None = None
    """Of these frames, where labels tell."""
    uncertified_splits: float = 1.0
    """Among many splits, the share whose calibration frames could not certify α."""

    @staticmethod
    def like(source: Source) -> "Situation":
        """New frames drawn as the calibration frames were."""
        return Situation(True, Weather.parse(source.weather or "clear"))


@dataclass(frozen=True)
class Promise:
    standing: Standing
    aim: str
    """What the rule aims for, whether or not it is guaranteed."""
    reason: str
    """The guarantee's conditions, or why there is none."""

    @property
    def holds(self) -> bool:
        return self.standing is Standing.GUARANTEED

    def __str__(self) -> str:
        if self.holds:
            return f"Guaranteed: {self.aim}. {self.reason}"
        return f"{self.standing}. {self.reason} The aim: {self.aim}."


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def promise(
    task: Task,
    method: Method,
    calibration: Calibration,
    source: Source,
    alpha: float,
    situation: Situation,
    reach: Reach | None = None,
) -> Promise:
    reach = reach or calibration.reach(alpha)
    ceiling = situation.ceiling or Ceiling(reach.ceiling, reach.ceiling, reach.frames)
    broken = _broken_assumption(calibration, source, situation, reach)
    # More frames are no remedy where there is no guarantee to be had.
    hopeless = broken and broken[0] is Standing.NO_GUARANTEE
    standing, reason = (
        _shortfall(calibration, alpha, ceiling.tested, situation, reach)
        or (None if hopeless else _doubt(alpha, ceiling))
        or broken
        or _conditions(calibration, source, situation)
    )
    return Promise(standing, _aim(task, method, calibration, alpha, reach), reason)


def _aim(task: Task, method: Method, calibration: Calibration, alpha: float, reach: Reach) -> str:
    most, items = percent(1 - alpha), "images" if task is Task.CLASSIFICATION else "pixels"
    if method is Method.ENTROPY:
        return f"about {most} of {items} keep their class, be it right or wrong"
    if method is Method.ABSTAIN:
        return f"on average at most {percent(alpha)} of {items} are kept and wrong"
    if task is Task.DETECTION:
        outer = ", and lie inside its outer box" if method is Method.MARGINS else ""
        return (
            f"on average at least {most} of a frame's judged objects get a box with their class "
            f"at IoU ≥ 0.5{outer}"
        )
    names = {each.name for each in calibration.rule.constraints} - set(reach.fallback)
    each = ", on static and dynamic classes alike" if {"static", "dynamic"} <= names else ""
    if method is Method.CLASS_SETS:
        each += ", and for each class that is not too rare"
    return f"on average the true class is in the set for at least {most} of {items}{each}"


def _shortfall(
    calibration: Calibration, alpha: float, ceiling: float, situation: Situation, reach: Reach
) -> tuple[Standing, str] | None:
    if ceiling < 1 - alpha or (reach.unreachable and situation.uncertified_splits == 1):
        raise_it = "Raise α, add prompts for what is missed, or try TTA or a stronger detector."
        if ceiling >= 1 - alpha:
            ceiling = reach.ceiling
        if reach.frames < (fewest := units_needed(alpha) or 0):
            raise_it += f" This α also needs at least {fewest} frames, and has {reach.frames}."
        return Standing.UNREACHABLE, (
            f"Even keeping every box covers {ceiling:.1%} of objects, which leaves no room for "
            f"this α. {raise_it}"
        )
    if reach.certified or not calibration.rule.guaranteed:
        return None
    groups = [name for name in reach.unmet if name in ("static", "dynamic")]
    holding = " with objects" if isinstance(calibration.rule, BoxSets) else ""
    if groups and "overall" not in reach.unmet:
        holding = f" with {groups[-1]} classes"
    needed = f"at least {reach.frames_needed}" if reach.frames_needed else "more"
    share = situation.uncertified_splits
    where = f"In {share:.0%} of the splits, calibration" if share < 1 else "Calibration"
    return Standing.TOO_FEW, (
        f"{where} cannot certify α = {alpha:g}, so nothing is ruled out. It needs {needed} "
        f"distinct labelled frames{holding}, and has {reach.frames}. Add frames or raise α."
    )


def _doubt(alpha: float, ceiling: Ceiling) -> tuple[Standing, str] | None:
    share = ceiling.scored
    error = math.sqrt(max(share * (1 - share), 0) / max(ceiling.frames, 1))
    if share - _CEILING_ERRORS * error >= 1 - alpha:
        return None
    return Standing.TOO_FEW, (
        f"Even keeping every box covers only {share:.1%} of objects, too near the aim for "
        f"{ceiling.frames} frames to show that it can be reached. Add frames or raise α."
    )


def _broken_assumption(
    calibration: Calibration, source: Source, situation: Situation, reach: Reach
) -> tuple[Standing, str] | None:
    weather = situation.weather
    shifted = (weather and str(weather)) != source.weather
    if not calibration.rule.guaranteed:
        reason = "This rule runs as published, and does not bound the errors on a new frame."
    elif calibration.shift is Shift.ONLINE:
        reason = "The threshold follows each frame's labels, which meets α in the long run only."
    elif not SHIFT_METHODS[calibration.shift].guaranteed:
        reason = f"'{calibration.shift}' estimates the shift, so its coverage is only measured."
    elif situation.alarm:
        return Standing.WITHDRAWN, "This frame is unlike every frame that calibrated."
    elif not source.independent:
        reason = (
            "Neighbouring frames of a sequence are not independent, so coverage is only measured."
        )
    elif not situation.own_frames:
        return Standing.BORROWED, (
            f"The calibration comes from {source}. Its guarantee extends to these frames only if "
            "they are drawn like those."
        )
    elif shifted and not (weather and weather.kind in source.bank):
        reason = f"The calibration did not include this weather ({weather or 'clear'})."
    elif shifted and weather and not weather.severity.is_integer():
        reason = "The calibration includes whole severities only."
    elif shifted and weather and weather.severity in reach.unmet_conditions:
        reason = (
            f"At severity {weather.severity:g}, the calibration frames lose too many objects to "
            "certify this α. Raise α, or calibrate in this weather."
        )
    else:
        return None
    return Standing.NO_GUARANTEE, reason


def _conditions(
    calibration: Calibration, source: Source, situation: Situation
) -> tuple[Standing, str]:
    chance = calibration.confidence
    luck = f"with probability {percent(chance)} over" if chance else "averaged over"
    text = f"This is for new frames like the {source.frames} that calibrated, {luck} their draw"
    if situation.weather and str(situation.weather) != source.weather:
        return Standing.MIX, (
            f"{text}, in an even mix of simulated {', '.join(source.bank)} at severity "
            f"{situation.weather.severity:g}. One kind alone is only measured."
        )
    return Standing.GUARANTEED, f"{text}."
