"""What a person chose for one task, and the experiment and calibration that follow from it."""

from dataclasses import dataclass, replace
from typing import Any

from cpviz.conformal.rules import rule_named
from cpviz.core.choices import DEFAULT_METHOD, Mode, Shift, Task
from cpviz.data.dataset import Dataset
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.selection import Selection, select
from cpviz.scoring.sources import open_model
from cpviz.scoring.sources.source import PredictionSource
from cpviz.weather import Weather


@dataclass(frozen=True)
class Setting:
    """`dataclasses.replace` gives the same in another weather or mode. Making one opens nothing."""

    data: Dataset
    task: Task
    model: Any = None
    """As `--model` takes it."""
    prompts: tuple[str, ...] | None = None
    mode: Mode = Mode.VANILLA
    method: str = DEFAULT_METHOD
    weather: Weather | None = None
    shift: Shift | None = None
    """None calibrates in `weather`: one pass a frame, and the tightest guarantee."""
    calibration_weather: Weather | None = None
    """Where a shift method is chosen."""
    confidence: float | None = None
    limit: int | None = None
    splits: int | None = None
    calibrate_on: Calibration | Dataset | None = None
    seed: int = 0

    def source(self) -> PredictionSource:
        return open_model(self.task, self.model, self.data, self.prompts, self.mode)

    def experiment(self) -> Experiment:
        """A paper's rule runs as published, whatever shift method and confidence were chosen."""
        published = rule_named(self.task, self.method).published
        return Experiment(
            self.data,
            self.source(),
            self.method,
            shift=None if published else self.shift,
            weather=self.weather,
            calibration_weather=self.weather if self.shift is None else self.calibration_weather,
            splits=self.splits,
            limit=self.limit,
            confidence=None if published else self.confidence,
            seed=self.seed,
        )

    def selection(self, last_resort: Dataset) -> Selection:
        chosen, asked = self.calibrate_on, self
        if isinstance(chosen, Calibration):
            if chosen.task is not self.task:
                found = replace(self, calibrate_on=None).selection(last_resort)
                return replace(found, remarks=(f"The file is for {chosen.task}.", *found.remarks))
            if chosen.identity.prompted and self.source().identity.prompted:
                asked = replace(self, prompts=self.prompts or chosen.identity.classes)
        return select(asked.experiment(), chosen, last_resort)
