"""One frame under one calibration: what is decided, measured and promised."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from cpviz.conformal.rules.box_sets import BoxDecision, BoxSets
from cpviz.conformal.rules.pixel_rule import PixelDecision, PixelRule
from cpviz.conformal.shift.alarm import MEMORY, fires_after
from cpviz.core.choices import Task
from cpviz.core.predictions import BoxPrediction
from cpviz.data.signature import same_picture
from cpviz.evaluation.calibration import Calibration, Role
from cpviz.evaluation.sample import signature_of
from cpviz.evaluation.verdicts import Promise, Situation
from cpviz.scoring.scorer import Scored


@dataclass(frozen=True)
class Inspection(Scored):
    calibration: Calibration
    steered: Mapping[float, Tensor] | None = None
    """This frame's levels at each α, if they were set online."""
    alarm_of_run: bool | None = None
    """In a sequence, what this frame and those before it decide together: see `Runs`."""

    @staticmethod
    def of(
        scored: Scored, calibration: Calibration, steered: Mapping[float, Tensor] | None = None
    ) -> "Inspection":
        calibration.require(scored.scorer)
        parts = (scored.scorer, scored.shot, scored.frame, scored.prediction, scored.record)
        return Inspection(*parts, calibration, steered)

    @cached_property
    def role(self) -> Role:
        if not self.scorer.source.has_revision(self.calibration.identity.revision):
            return Role.NEW
        return self.calibration.role(signature_of(self.shot.entry))

    @cached_property
    def fitted(self) -> bool:
        """Whether the model was trained on it, so that it looks better than a new frame would."""
        fitted_on = self.scorer.source.fitted_on
        return bool(same_picture(signature_of(self.shot.entry), fitted_on).any())

    @cached_property
    def alarm(self) -> bool:
        as_calibrated = self.role is Role.CALIBRATED and (
            str(self.shot.weather) == str(self.calibration.origin.weather)
        )
        if as_calibrated or (alarm := self.calibration.alarm) is None:
            return False
        if self.alarm_of_run is not None:
            return self.alarm_of_run
        return bool(alarm.fires(self.record.embedding, self.record.looks.edges))

    @cached_property
    def situation(self) -> Situation:
        entry = self.shot.entry
        # A recording is no draw from the calibration's pool, even if they share a picture.
        role = Role.NEW if entry.sequence and not entry.labelled else self.role
        return self.calibration.situation(role, self.shot.weather, self.alarm)

    def levels(self, alphas: Sequence[float]) -> Tensor:
        """(alphas, constraints)"""
        if self.steered is not None:
            return torch.stack([self.steered[alpha] for alpha in alphas])
        return self.calibration.levels(alphas, self.record)[:, 0]

    def metrics(self, alphas: Sequence[float]) -> dict[str, Tensor]:
        """This frame's, each (alphas,); NaN where it lacks the labels."""
        meter = self.calibration.rule.meter(self.record.summary)
        measured = meter(self.levels(alphas)[:, None]).metrics
        return {name: ratio.values()[:, 0] for name, ratio in measured.items()}

    def promise(self, alpha: float) -> Promise:
        return self.calibration.promise(alpha, self.situation)

    def decide(self, alpha: float) -> PixelDecision | BoxDecision:
        rule, prediction = self.calibration.rule, self.prediction
        levels = self.levels([alpha])[0]
        if isinstance(prediction, BoxPrediction):
            assert isinstance(rule, BoxSets)
            return rule.decide(prediction.xyxy, prediction.scores, levels)
        assert isinstance(rule, PixelRule)
        size_hw = (1, 1) if rule.task is Task.CLASSIFICATION else self.frame.image.shape[:2]
        return rule.decide_at(prediction.probabilities, size_hw, levels)


class Runs:
    """Gives the frames of drives and videos, taken in order, an alarm that does not flicker."""

    def __init__(self) -> None:
        self._recent = defaultdict[tuple[Task, str], deque[bool]](lambda: deque(maxlen=MEMORY))

    def judge(self, inspection: Inspection) -> Inspection:
        if (sequence := inspection.shot.entry.sequence) is None:
            return inspection
        recent = self._recent[inspection.scorer.task, sequence]
        recent.append(inspection.alarm)
        return replace(inspection, alarm_of_run=fires_after(recent))
