"""One frame under one calibration: what is decided, measured and promised."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from torch import Tensor

from cpviz.conformal.rules.box_sets import BoxDecision, BoxSets
from cpviz.conformal.rules.pixel_sets import PixelDecision, PixelRule
from cpviz.core.choices import Task
from cpviz.core.predictions import BoxPrediction
from cpviz.data.signature import same_picture
from cpviz.evaluation.calibration import StoredCalibration
from cpviz.evaluation.pools import signature_of, was_fitted
from cpviz.evaluation.scope import Scope
from cpviz.evaluation.verdicts import Ceiling, Promise, Situation
from cpviz.scoring.scorer import Scorer, Shot, View


class Role(StrEnum):
    NEW = "new"
    CALIBRATED = "calibrated"
    """It set the threshold, so it is no fair test of it."""
    FITTED = "fitted"
    """The model was trained on it, so it looks better than a new frame would."""


@dataclass(frozen=True)
class Inspection:
    scorer: Scorer
    shot: Shot
    view: View
    stored: StoredCalibration
    own_frames: bool = False
    """Whether the calibration frames were drawn from the same pool as this frame."""
    ceiling: Ceiling | None = None
    """Of frames like this one, in its weather."""

    def __post_init__(self) -> None:
        self.stored.require(Scope.of(self.scorer))

    @cached_property
    def role(self) -> Role:
        if was_fitted(self.scorer.card, self.shot.entry):
            return Role.FITTED
        calibrated = same_picture(signature_of(self.shot.entry), self.stored.signatures).any()
        return Role.CALIBRATED if calibrated else Role.NEW

    @cached_property
    def alarm(self) -> bool:
        return bool(self.stored.alarms(self.view.record)[0])

    @property
    def situation(self) -> Situation:
        return Situation(self.own_frames, self.shot.weather, self.alarm, self.ceiling)

    def levels(self, alphas: Sequence[float]) -> Tensor:
        """(alphas, constraints)"""
        return self.stored.levels(alphas, self.view.record)[:, 0]

    def figures(self, alphas: Sequence[float]) -> dict[str, Tensor]:
        """This frame's figures, each (alphas,); NaN where it lacks the labels."""
        measured = self.stored.measure(alphas, self.view.record)
        return {name: values[:, 0] for name, values in measured.items()}

    def promise(self, alpha: float) -> Promise:
        return self.stored.promise(alpha, self.situation)

    def decide(self, alpha: float) -> PixelDecision | BoxDecision:
        rule, prediction = self.stored.calibration.rule, self.view.prediction
        levels = self.levels([alpha])[0].to(prediction.embedding.device)
        if isinstance(prediction, BoxPrediction):
            assert isinstance(rule, BoxSets)
            return rule.decide(prediction.xyxy, prediction.scores, levels)
        assert isinstance(rule, PixelRule)
        whole = self.stored.scope.task is Task.CLASSIFICATION
        return rule.decide(
            prediction.at((1, 1) if whole else self.view.frame.image.shape[:2]), levels
        )
