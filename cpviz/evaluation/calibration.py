"""Thresholds, what they are valid for, and their verdict on any frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from torch import Tensor

from cpviz.conformal.rules.rule import Rule
from cpviz.conformal.shift.alarm import Alarm
from cpviz.conformal.shift.methods import Signals
from cpviz.conformal.thresholds import Thresholds
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, quoted
from cpviz.data.dataset import Dataset
from cpviz.data.signature import NO_SIGNATURES, same_picture
from cpviz.evaluation.verdicts import Origin, Promise, Situation, promise
from cpviz.scoring.records import Record
from cpviz.scoring.scorer import Scorer
from cpviz.scoring.sources import open_model
from cpviz.scoring.sources.source import Identity
from cpviz.weather import Weather

_DIFFERENCES = {
    "task": "task",
    "classes": "classes or prompts",
    "mode": "mode",
    "tiled": "tiling",
    "recipe": "scoring",
}


class Role(IntEnum):
    """What a picture was to a calibration."""

    CALIBRATED = 0
    HELD_OUT = 1
    """It comes from the same pool."""
    TESTED = 2
    """It comes from other data, which the calibration was measured on."""
    NEW = 3


@dataclass(frozen=True, eq=False)
class Calibration:
    """Kept on the CPU. It draws with its first split, and promises only what holds in all."""

    identity: Identity
    origin: Origin
    by_method: Mapping[str, Thresholds]
    """The first is the one in use."""
    alarm: Alarm | None = None
    signatures: NDArray[np.uint8] = field(default_factory=NO_SIGNATURES.copy)
    """Of the pictures that it knows."""
    roles: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))
    ceilings: Mapping[str, float] = field(default_factory=dict)
    """Of the test frames, by their weather."""
    alpha: float = 0.1
    """The default. A calibration serves any α."""
    unshifted: Mapping[str, Thresholds] = field(default_factory=dict)
    """Under a shift method: by method, the thresholds of the same frames without it."""
    _promises: dict[tuple[float, Situation], Promise] = field(init=False, default_factory=dict)

    @property
    def task(self) -> Task:
        return self.identity.task

    @property
    def method(self) -> str:
        return next(iter(self.by_method))

    @property
    def thresholds(self) -> Thresholds:
        return self.by_method[self.method]

    @property
    def rule(self) -> Rule:
        return self.thresholds.rule

    @cached_property
    def key(self) -> str:
        """Equal for calibrations that decide and promise the same."""
        own = self.thresholds
        settings = (self.identity, self.origin, self.ceilings, self.method, own.shift)
        digest = xxhash.xxh3_128(repr((settings, own.confidence, own.rule.groups)).encode())
        for tensor in (own.total_loss, own.units, *own.states[0].values()):
            digest.update(tensor.numpy().tobytes())
        digest.update(self.signatures.tobytes() + self.roles.tobytes())
        return digest.hexdigest()

    def using(self, method: str) -> "Calibration":
        if method not in self.by_method:
            held = ", ".join(self.by_method)
            raise CpvizError(f"This calibration has no method {quoted(method)}, only: {held}.")
        if method == self.method:
            return self
        return replace(self, by_method={method: self.by_method[method], **self.by_method})

    def fixed(self) -> "Calibration":
        """With thresholds that are the same for every frame, and the promise that those make."""
        if (shift := self.thresholds.shift).is_fixed:
            return self
        if self.method not in self.unshifted:
            raise CpvizError(
                f"Under '{shift}' each frame gets its own thresholds, so there are none to export. "
                "Calibrate with the shift method none: `--shift none`."
            )
        plain = replace(self, origin=replace(self.origin, bank=()), by_method=self.unshifted)
        return plain.using(self.method)

    def scorer(self, dataset: Dataset, model: Any = None) -> Scorer:
        """Scores frames as those that calibrated were. `model` is where the model is now."""
        own = self.identity
        if model is None and not own.knows_weights:
            raise CpvizError(
                f"This calibration is for the outputs of {own.model}. Give those for these frames "
                "as the model, or pass them to `apply`."
            )
        prompts = own.classes if own.prompted else None
        model = own.model if model is None else model
        source = open_model(own.task, model, dataset, prompts, own.mode, own.tiled, own)
        scorer = Scorer.of(source, dataset, own.subset)
        self.require(scorer)
        return scorer

    def differences(self, scorer: Scorer) -> list[str]:
        """What keeps it from serving the scorer."""
        own, other = self.identity, scorer.identity
        found = [
            word
            for name, word in _DIFFERENCES.items()
            if getattr(own, name) != getattr(other, name)
        ]
        if own.knows_weights and not scorer.source.has_revision(own.revision):
            found.insert(0, "model weights")
        return found

    def require(self, scorer: Scorer) -> None:
        if differences := self.differences(scorer):
            raise CpvizError(
                f"This calibration of {self.identity.model} was made with other "
                f"{' and other '.join(differences)}. Give that model, or calibrate anew."
            )

    def levels(self, alphas: Sequence[float], record: Record) -> Tensor:
        """(alphas, pictures, constraints), for `rule.decide`."""
        return self.thresholds.first.levels(alphas, self.signals(record))[0]

    def signals(self, record: Record) -> Signals:
        return record.signals(self.rule, self.thresholds.shift, self.origin.vae)

    def role(self, signature: NDArray[np.uint8]) -> Role:
        roles = self.roles[same_picture(signature, self.signatures)[0]]
        return Role(roles.min(initial=Role.NEW))

    def situation(self, role: Role, weather: Weather | None, alarm: bool = False) -> Situation:
        tested = Role.TESTED if (self.roles == Role.TESTED).any() else Role.HELD_OUT
        measured = role is tested or (role is Role.CALIBRATED and tested is Role.HELD_OUT)
        ceiling = self.ceilings.get(str(weather or "clear")) if measured else None
        return Situation(role <= Role.HELD_OUT, weather, alarm, ceiling)

    def promise(self, alpha: float, situation: Situation | None = None) -> Promise:
        """By default, for new frames that are drawn as those that calibrated were."""
        situation = situation or Situation(True, Weather.parse(self.origin.weather or "clear"))
        if (key := (alpha, situation)) not in self._promises:
            self._promises[key] = promise(self.thresholds, self.origin, alpha, situation)
        return self._promises[key]
