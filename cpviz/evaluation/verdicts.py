"""What may honestly be promised, in plain words. Every interface shows these sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from cpviz.conformal.metrics import percent, wilson_interval
from cpviz.conformal.rules.rule import Constraint
from cpviz.conformal.shift.methods import SHIFT_METHODS
from cpviz.conformal.thresholds import PROOF_CONFIDENCE, Reach, Thresholds
from cpviz.core.choices import Shift
from cpviz.evaluation.aims import Aims, listed
from cpviz.weather import Weather

_FRAMES_TO_JUDGE_A_CEILING = 20


class Standing(StrEnum):
    GUARANTEED = "Guaranteed"
    MIX = "Guaranteed for the weather mix"
    UNPROVEN = "Calibrated, not proven"
    BORROWED = "Not checked for these frames"
    NO_GUARANTEE = "No guarantee"
    WITHDRAWN = "Guarantee withdrawn"
    TRIVIAL = "Rules nothing out"
    TOO_FEW = "Too few frames"
    UNREACHABLE = "Unreachable"

    @property
    def is_guarantee(self) -> bool:
        return self in (Standing.GUARANTEED, Standing.MIX)

    @property
    def tone(self) -> str:
        """Never "error": that is for a promise that was measured to be broken."""
        if self.is_guarantee:
            return "good"
        if self in (Standing.UNPROVEN, Standing.BORROWED, Standing.NO_GUARANTEE):
            return "info"
        return "warning"


MARKS = {Standing.UNREACHABLE: "†", Standing.TOO_FEW: "‡", Standing.TRIVIAL: "‡"}
_HEADLINES = {
    Standing.GUARANTEED: "{Does}, on average.",
    Standing.MIX: "{Does}, on average over a mix of simulated weather.",
    Standing.UNPROVEN: "Aims to {do}, but a proof takes more frames.",
    Standing.BORROWED: "Aims to {do}, but that is not checked here.",
    Standing.NO_GUARANTEE: "Aims to {do}, but cannot promise it here.",
    Standing.WITHDRAWN: "Cannot promise to {do} in so unfamiliar a frame.",
    Standing.TRIVIAL: "Rules nothing out in trying to {do}.",
    Standing.TOO_FEW: "Has too few labelled frames to promise to {do}.",
    Standing.UNREACHABLE: "Cannot promise to {do}, even by keeping every box.",
}
UNFAMILIAR = "This frame is unlike the frames that calibrated."


@dataclass(frozen=True)
class Origin:
    """Where a calibration's frames came from."""

    dataset: str
    frames: int
    weather: str | None = None
    bank: tuple[str, ...] = ()
    """The kinds of simulated weather that each frame was also calibrated in."""
    independent: bool = True
    """False if the frames include neighbours in a sequence."""
    vae: str = "conv"
    credit: str = ""
    unjudged: tuple[str, ...] = ()
    """Classes of the data that the model lacks."""
    unlabelled: tuple[str, ...] = ()
    """Classes of the model that the data lacks."""
    conditions: tuple[str, ...] = ()
    """The real conditions that it holds for one by one."""

    def __str__(self) -> str:
        weather = f" in {self.weather}" if self.weather else ""
        bank = f", also in simulated {', '.join(self.bank)}" if self.bank else ""
        return f"{self.frames} frames of {self.dataset}{weather}{bank}"


@dataclass(frozen=True)
class Situation:
    """What a calibration is being applied to."""

    same_pool: bool
    """Whether the frames are drawn as those that calibrated were."""
    weather: Weather | None = None
    alarm: bool = False
    ceiling: float | None = None
    """The coverage of such frames if every box is kept, where their labels tell."""


@dataclass(frozen=True)
class Promise:
    standing: Standing
    headline: str
    """One sentence without jargon. It reads as a promise only where one is made."""
    aim: str
    """What the rule aims for, whether or not it is guaranteed."""
    reason: str
    """The guarantee's conditions, or why there is none."""
    limits: str = ""
    """The classes that the aim does not cover."""
    rules_nothing_out: bool = False
    fallback: tuple[str, ...] = ()
    """Classes and groups without a threshold of their own."""
    fallback_in_words: tuple[str, ...] = ()
    """Those of them that some label judges."""
    uncovered: tuple[str, ...] = ()
    """The fallback, and the groups whose own threshold is not proven."""

    @property
    def holds(self) -> bool:
        return self.standing is Standing.GUARANTEED

    @property
    def details(self) -> str:
        """All that follows the standing."""
        if self.holds:
            return f"{self.aim}. {self.reason} {self.limits}".rstrip()
        return f"{self.reason} The aim: {self.aim}. {self.limits}".rstrip()

    def __str__(self) -> str:
        return f"{self.standing}{':' if self.holds else '.'} {self.details}"


def promise(thresholds: Thresholds, origin: Origin, alpha: float, situation: Situation) -> Promise:
    reach, weather = thresholds.reach(alpha), situation.weather
    shifted = (weather and str(weather)) != origin.weather
    severity = int(weather.severity) if weather and shifted and origin.bank else 0
    unproven = reach.unproven[min(severity, len(reach.unproven) - 1)]
    aims = Aims(thresholds.rule, origin.unjudged, origin.unlabelled)
    standing, reason = (
        _shortfall(thresholds, origin, alpha, situation, reach, aims)
        or _broken_assumption(thresholds, origin, situation, reach, shifted)
        or _doubt(reach, unproven, severity)
        or _conditions(thresholds, origin, reach, weather if shifted else None)
    )
    if situation.alarm and standing.is_guarantee:
        standing, reason = Standing.WITHDRAWN, UNFAMILIAR
    elif situation.alarm:
        reason += f" {UNFAMILIAR}"
    lacking = (*reach.fallback, *(unproven if standing.is_guarantee else ()))
    verb, rest = (goal := aims.goal(alpha)).split(" ", 1)
    headline = _HEADLINES[standing].format(do=goal, Does=f"{verb.capitalize()}s {rest}")
    # People are few and matter most, so an average can hide that they fare far worse.
    if standing.is_guarantee and "people" in aims.names(lacking):
        headline = f"{headline[:-1]}, but people may fare worse."
    return Promise(
        standing,
        headline,
        aims.exactly(alpha, lacking) + _in_each(origin.conditions),
        reason,
        aims.limits(lacking),
        reach.trivial or reach.trivial_splits > 0.5,
        tuple(each.name for each in reach.fallback),
        tuple(aims.names(reach.fallback)),
        tuple(each.name for each in lacking),
    )


def _in_each(conditions: Sequence[str]) -> str:
    return f", in each of {listed(conditions)}" if conditions else ""


def _shortfall(
    thresholds: Thresholds,
    origin: Origin,
    alpha: float,
    situation: Situation,
    reach: Reach,
    aims: Aims,
) -> tuple[Standing, str] | None:
    rule = thresholds.rule
    ceiling = reach.ceiling if situation.ceiling is None else situation.ceiling
    room = alpha * rule.constraints[0].alpha_share
    no_room = reach.trivial_splits == 1 and reach.unmet and reach.frames_needed is None
    # A miss or two in a handful of frames says little about the detector.
    few = reach.frames < _FRAMES_TO_JUDGE_A_CEILING
    doubtful = reach.unmet and few and (1 - ceiling) * reach.frames <= 2
    if rule.has_ceiling and reach.frames and (ceiling < 1 - room or no_room) and not doubtful:
        fewest, ceiling = (
            thresholds.fewest_frames(alpha),
            min(ceiling, reach.ceiling if no_room else 1),
        )
        seen = "calibration" if ceiling == reach.ceiling else "measured"
        return Standing.UNREACHABLE, (
            f"Even keeping every box covers {ceiling:.1%} of objects in the {seen} frames, where "
            f"this α needs over {percent(1 - room)}. Raise α, or use a detector that boxes more "
            "of them."
            + f" This α also needs at least {fewest} frames, and has {reach.frames}."
            * (reach.frames < fewest)
        )
    if reach.unmet:
        holding = " with objects" * rule.has_ceiling
        if reach.unmet[0].within is not None:
            holding = f" with {aims.name(reach.unmet[-1])}"
        if origin.conditions:
            holding += f" in {origin.conditions[reach.condition]}"
        enough = reach.frames_needed and reach.frames_needed > reach.frames
        needed = f"at least {reach.frames_needed}" if enough else "more"
        where = f" in {reach.trivial_splits:.0%} of the splits" * (0 < reach.trivial_splits < 1)
        return Standing.TOO_FEW, (
            f"Calibration cannot certify α = {alpha:g}, so nothing is ruled out{where}. It needs "
            f"{needed} distinct labelled frames{holding}, and has {reach.frames}. Add frames or "
            "raise α."
        )
    if reach.trivial:
        return Standing.TRIVIAL, (
            "The model gives the truth so little weight that only the loosest threshold reaches "
            "this α. Check the classes, or raise α."
        )
    return None


def _broken_assumption(
    thresholds: Thresholds, origin: Origin, situation: Situation, reach: Reach, shifted: bool
) -> tuple[Standing, str] | None:
    weather = situation.weather
    if thresholds.rule.published:
        reason = "This rule runs as published, and does not bound the errors on a new frame."
    elif thresholds.shift is Shift.ONLINE:
        reason = "The threshold follows each frame's labels, which meets α in the long run only."
    elif not SHIFT_METHODS[thresholds.shift].guaranteed:
        reason = f"As '{thresholds.shift}' estimates the shift, its coverage is only measured."
    elif not origin.independent:
        reason = (
            "Neighbouring frames of a sequence are not independent, so coverage is only measured."
        )
    elif not situation.same_pool:
        return Standing.BORROWED, (
            f"The calibration comes from {origin}. It serves these frames only if they are drawn "
            "like those."
        )
    elif shifted and not (weather and weather.kind in origin.bank):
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


def _doubt(
    reach: Reach, unproven: Sequence[Constraint], condition: int
) -> tuple[Standing, str] | None:
    if reach.trivial_splits:
        cause = f"In {reach.trivial_splits:.1%} of the splits, the frames cannot certify this α."
    elif any(each.within is None for each in unproven):
        cause = "Some objects may get no box at any threshold, so a proof takes more frames."
    else:
        return None
    low, high = wilson_interval(max(0, reach.coverage[condition]), reach.frames)
    return Standing.UNPROVEN, (
        f"The {reach.frames} frames that count put the coverage between {low:.0%} and {high:.0%} "
        f"(95% interval). {cause}"
    )


def _conditions(
    thresholds: Thresholds, origin: Origin, reach: Reach, weather: Weather | None
) -> tuple[Standing, str]:
    chance = thresholds.confidence or PROOF_CONFIDENCE * thresholds.rule.has_ceiling
    luck = f"with {percent(chance)} confidence over" if chance else "averaged over"
    holding = " with objects" * thresholds.rule.has_ceiling
    text = (
        f"This is for new frames like the {reach.frames}{holding} that calibrated, "
        f"{luck} their draw"
    )
    if weather:
        return Standing.MIX, (
            f"{text}, in an even mix of simulated {', '.join(origin.bank)} at severity "
            f"{weather.severity:g}. One kind alone is only measured."
        )
    return Standing.GUARANTEED, f"{text}."
