"""Choosing the frames of a report, and making their scenes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from cpviz.evaluation.calibration import StoredCalibration
from cpviz.evaluation.findings import Findings
from cpviz.evaluation.inspection import Inspection
from cpviz.render.viewer.scene import Measured, Scene
from cpviz.scoring.scorer import Shot

_WORST_FRAMES = 4
"""Shared between the tasks."""


@dataclass(frozen=True)
class Pick:
    shot: Shot
    reason: str
    note: str = ""


@dataclass(frozen=True)
class Subject:
    """One task of a report."""

    findings: Findings

    @cached_property
    def stored(self) -> StoredCalibration:
        return self.findings.stored()

    def inspect(self, shot: Shot) -> Inspection | None:
        """None if the frame is not part of this task's data."""
        experiment, plan = self.findings.experiment, self.findings.plan
        for data, scorer in (
            (experiment.test_data, plan.test_scorer),
            (experiment.data, plan.scorer),
        ):
            if data and shot.entry in data.entries:
                own_frames = data is experiment.data
                tested = shot.weather == experiment.weather and scorer is plan.test_scorer
                ceiling = self.findings.ceiling if tested else None
                return Inspection(scorer, shot, scorer.view(shot), self.stored, own_frames, ceiling)
        return None

    def telling_frames(self, alpha: float, worst: int) -> Iterator[Pick]:
        """A test frame of median coverage, and then those of the lowest."""
        findings = self.findings
        ranked = findings.frame_coverage(alpha)
        for kind, pairs in (("Typical", ranked[len(ranked) // 2 :][:1]), ("Hard", ranked[:worst])):
            for entry, share in pairs:
                yield Pick(
                    Shot(entry, findings.experiment.weather),
                    f"{kind} for {self.stored.scope.task}",
                    f"{share:.0%} covered at α = {alpha:g}",
                )


def telling_frames(subjects: Sequence[Subject], alpha: float) -> list[Pick]:
    picks: dict[str, Pick] = {}
    for subject in subjects:
        for pick in subject.telling_frames(alpha, _WORST_FRAMES // len(subjects)):
            picks.setdefault(pick.shot.entry.name, pick)
    return list(picks.values())


def scene_of(subjects: Sequence[Subject], shot: Shot) -> tuple[Scene, list[Inspection]]:
    inspections = [found for each in subjects if (found := each.inspect(shot))]
    # Figures from test frames in other weather would say nothing about this picture.
    measured = [
        Measured.of(each.findings)
        for each in subjects
        if each.findings.experiment.weather == shot.weather
    ]
    caption = shot.weather.describe().capitalize() if shot.weather else ""
    return Scene(inspections, caption, measured), inspections
