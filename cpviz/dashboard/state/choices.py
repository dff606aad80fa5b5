"""Everything that a visitor chose, as one value."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from cpviz.core.choices import DEFAULT_METHOD, Difficulty, Mode, Shift, Task
from cpviz.dashboard.state import address
from cpviz.dashboard.state.datasets import open_source
from cpviz.data.dataset import Entry
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.setting import Setting
from cpviz.scoring.scorer import Shot
from cpviz.scoring.sources.source import PredictionSource
from cpviz.scoring.stamps import StampedDataset
from cpviz.weather import Weather

DEFAULT_ALPHA = 0.1


@dataclass(frozen=True)
class Choices:
    """`dataclasses.replace` gives a variant, such as the same view in clear weather."""

    data: str
    """The data, as the address names it."""
    tasks: tuple[Task, ...]
    """Those to show: one or both."""
    models: Mapping[Task, Any]
    """As `--model` takes them, for every task that the server offers."""
    prompts: Mapping[Task, tuple[str, ...] | None]
    mode: Mode
    methods: Mapping[Task, str]
    shift: Shift | None
    """None calibrates in the chosen weather where it can, and otherwise adapts."""
    weather: Weather | None
    alpha: float
    confidence: float | None
    difficulty: Difficulty
    limit: int | None
    """How many frames an experiment takes."""
    splits: int | None
    calibrate_on: Mapping[Task, str]
    """Other data or a calibration file. Empty leaves it to `evaluation.selection`."""
    presenting: bool
    _opened: dict[tuple[str, Difficulty], StampedDataset] = field(
        default_factory=dict, compare=False
    )
    """Shared with the variants, so that one run of a page lists its data once."""

    @property
    def dataset(self) -> StampedDataset:
        """Raises a CpvizError if the data cannot be opened."""
        if (key := (self.data, self.difficulty)) not in self._opened:
            self._opened[key] = open_source(*key)
        return self._opened[key]

    @cached_property
    def frame(self) -> int:
        """An index into the dataset's entries. The address holds the frame's name."""
        return address.parsed("frame", 0, [entry.name for entry in self.dataset.entries].index)

    @property
    def entry(self) -> Entry:
        return self.dataset.entries[self.frame]

    @property
    def shot(self) -> Shot:
        return Shot(self.entry, self.weather)

    def setting(self, task: Task) -> Setting:
        """Without `calibrate_on`, which `calibrations.setting_for` opens."""
        return Setting(
            self.dataset,
            task,
            self.models[task],
            self.prompts[task],
            self.mode,
            self.methods.get(task, DEFAULT_METHOD),
            self.weather,
            self.shift,
            confidence=self.confidence,
            limit=self.limit,
            splits=self.splits,
        )

    def source(self, task: Task) -> PredictionSource:
        """Downloads the model if it is not on disk."""
        return self.setting(task).source()

    def experiment(self, task: Task) -> Experiment:
        return self.setting(task).experiment()
