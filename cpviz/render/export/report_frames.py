"""Choosing the frames of a report, and making their scenes."""

from collections.abc import Sequence
from dataclasses import dataclass

from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.inspection import Inspection
from cpviz.render.viewer.scene import Scene
from cpviz.scoring.scorer import Shot

_WORST_FRAMES = 4
"""Shared between the tasks."""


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


def scene_of(evaluations: Sequence[Evaluation], shot: Shot) -> tuple[Scene, list[Inspection]]:
    """With the tasks whose tested data holds the frame."""
    inspections = [
        Inspection.of(each.sample.scorers[-1].scored(shot), each.calibration)
        for each in evaluations
        if shot.entry in (each.experiment.test_data or each.experiment.data).entries
    ]
    # Figures from test frames in other weather would say nothing about this picture.
    measured = [each for each in evaluations if each.experiment.weather == shot.weather]
    caption = shot.weather.describe().capitalize() if shot.weather else ""
    return Scene(inspections, caption, measured), inspections
