"""Choosing the frames of a report."""

from collections.abc import Sequence
from dataclasses import dataclass

from cpviz.analysis.switches import Position
from cpviz.analysis.tour import Tour
from cpviz.data.scenes.datasets import OPENING_SCENE
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.setting import Settled
from cpviz.scoring.scorer import Shot

_WORST_FRAMES = 4
"""Shared between the tasks."""
_SPREAD_FRAMES = 6


@dataclass(frozen=True)
class Pick:
    shot: Shot
    reason: str
    note: str = ""


def telling_frames(evaluations: Sequence[Evaluation], alpha: float) -> list[Pick]:
    """For each task, a test frame of median coverage, and then those of the lowest."""
    picks: dict[str, Pick] = {}
    for evaluation in evaluations:
        experiment, ranked = evaluation.experiment, evaluation.frame_coverage(alpha)
        hard = ranked[: _WORST_FRAMES // len(evaluations)]
        for kind, pairs in (("Typical", ranked[len(ranked) // 2 :][:1]), ("Hard", hard)):
            for entry, share in pairs:
                words = f"{kind} for {experiment.task}", f"{share:.0%} covered at α = {alpha:g}"
                picks.setdefault(entry.name, Pick(Shot(entry, experiment.weather), *words))
    return list(picks.values())


def opening_frames(
    parts: Sequence[Settled], alpha: float, tour: Tour, positions: Sequence[Position]
) -> list[Pick]:
    """The first is for the switches, whose positions have the most predictions of it."""
    data, weather = parts[0].setting.data, parts[0].setting.weather
    # Frames beyond the limit may have calibrated, but are not to be published.
    limit = parts[0].setting.limit
    measured = [at for each in parts if (at := each.measured) and at.experiment.limit == limit]
    count = min(len(data), limit or len(data))
    places = sorted({count * each // _SPREAD_FRAMES for each in range(_SPREAD_FRAMES)})
    spread = [Pick(Shot(data.entries[at], weather), f"Frame {at + 1}") for at in places]
    picks = telling_frames(measured, alpha) or spread
    toured = [
        Pick(Shot(side.shot.entry, weather), "The Tour's frame")
        for step in tour.steps[:1]
        for side in step.sides
        if side.evaluation.experiment.data is data
    ]
    showcase = data.entries[:count][OPENING_SCENE:][:1] if data.costly_frames else ()
    first = max(
        (*toured, picks[0], spread[0], *(Pick(Shot(x, weather), "A scene") for x in showcase)),
        key=lambda pick: sum(each.predictions_of(pick.shot.entry) for each in positions),
    )
    # Prepared results make a report without the weights, and further pictures are not worth them.
    others = (x for x in picks if not any(each.scorer.needs_download(x.shot) for each in parts))
    fetches = any(each.scorer.needs_download(first.shot) for each in parts)
    return [first, *(x for x in (picks if fetches else others) if x.shot.entry != first.shot.entry)]
