"""What a person chose for one task, and the experiment and calibration that follow from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cpviz.conformal.rules import rule_named
from cpviz.core.choices import DEFAULT_METHOD, Mode, Shift, Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.pipelining import surviving
from cpviz.data.dataset import Dataset, Entry
from cpviz.evaluation.calibration import Calibration, Role
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.running import evaluate
from cpviz.evaluation.sample import signature_of
from cpviz.evaluation.selection import Selection, origin_of, select
from cpviz.evaluation.verdicts import Promise
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.scoring.sources import open_model
from cpviz.scoring.sources.source import PredictionSource
from cpviz.weather import Weather

Run = Callable[[Experiment], Evaluation]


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

    def usable_selection(self, last_resort: Dataset) -> Selection:
        """Raises a CpvizError if nothing calibrates, or if the chosen file is passed over."""
        found, file = self.selection(last_resort), self.calibrate_on
        if isinstance(file, Calibration) and file.task is self.task:
            usable = found.ready is not None and found.ready.origin is file.origin
        else:
            usable = bool(found.ready or found.experiment)
        if not usable:
            raise CpvizError(" ".join(found.remarks))
        return found


@dataclass(frozen=True)
class Settled:
    """A setting whose calibration is complete."""

    setting: Setting
    scorer: Scorer
    calibration: Calibration
    origin: str
    """Where the calibration came from, in words."""
    evaluation: Evaluation | None = None
    """The one that gave the calibration."""

    @staticmethod
    def of(setting: Setting, alpha: float, last_resort: Dataset, run: Run = evaluate) -> "Settled":
        """As the dashboard draws it at this α, once all is scored."""
        selection = replace(setting.usable_selection(last_resort), alpha=alpha)
        while experiment := selection.experiment:
            try:
                evaluation = run(experiment)
                larger = selection.instead_of(evaluation)
            except CpvizError as error:
                if not selection.ready:
                    raise
                remarks = (*selection.remarks, f"{experiment.data.name} cannot calibrate. {error}")
                larger = replace(selection, experiment=None, remarks=remarks)
            if not larger:
                calibration = evaluation.calibration
                origin = " ".join([*selection.remarks, origin_of(evaluation)])
                return Settled(setting, selection.scorer, calibration, origin, evaluation)
            selection = larger
        assert selection.ready
        origin = " ".join([*selection.remarks, selection.origin])
        return Settled(setting, selection.scorer, selection.ready, origin)

    @property
    def measured(self) -> Evaluation | None:
        """The evaluation, if it tested the setting's own frames."""
        return self.evaluation if self.evaluation and self.evaluation.has_results else None

    def inspect(self, entry: Entry) -> Inspection:
        scored = self.scorer.scored(Shot(entry, self.setting.weather))
        return Inspection.of(scored, self.calibration)

    def promise(self, alpha: float) -> Promise:
        """For the data as a whole."""
        if self.measured:
            return self.measured.at(alpha).promise
        situation = self.calibration.situation(self._role, self.setting.weather)
        return self.calibration.promise(alpha, situation)

    @cached_property
    def _role(self) -> Role:
        """The data counts as the calibration's own only if each of its frames does."""

        def is_own(entry: Entry) -> bool:
            signature = surviving(signature_of, entry)
            return isinstance(signature, FrameError) or (
                self.calibration.role(signature) <= Role.HELD_OUT
            )

        same_model = self.scorer.source.has_revision(self.calibration.identity.revision)
        own = same_model and all(map(is_own, self.setting.data.entries))
        return Role.HELD_OUT if own else Role.NEW
