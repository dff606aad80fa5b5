"""Everything that a visitor chose, as one value."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from cpviz.conformal.rules import make_rule
from cpviz.core.choices import Difficulty, Method, Shift, Task
from cpviz.dashboard.state import address
from cpviz.dashboard.state.sources import open_source
from cpviz.data.dataset import Entry
from cpviz.evaluation.experiment import Experiment
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.scoring.setups import Setup
from cpviz.scoring.stamps import StampedDataset
from cpviz.weather import Weather

DEFAULT_ALPHA = 0.1


@dataclass(frozen=True)
class Choices:
    """`dataclasses.replace` gives a variant, such as the same view in clear weather."""

    source: str
    """The data, as the address names it."""
    tasks: tuple[Task, ...]
    """Those to show: one or both."""
    setups: Mapping[Task, Setup]
    """Model, prompts and mode, for every task that the server offers."""
    methods: Mapping[Task, Method]
    shift: Shift | None
    """None leaves it to the experiment."""
    weather: Weather | None
    alpha: float
    confidence: float | None
    difficulty: Difficulty
    limit: int | None
    """How many frames a study takes."""
    calibrate_on: str
    """Other data or a calibration file. Empty leaves it to `calibrations.calibration_for`."""
    presenting: bool
    _opened: dict[tuple[str, Difficulty], StampedDataset] = field(
        default_factory=dict, compare=False
    )
    """Shared with the variants, so that one run of a page lists its data once."""

    @property
    def dataset(self) -> StampedDataset:
        """Raises a CpvizError if the data cannot be opened."""
        if (key := (self.source, self.difficulty)) not in self._opened:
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

    def scorer(self, task: Task) -> Scorer:
        """Downloads the model if it is not on disk."""
        return Scorer.of(self.setups[task], self.dataset)

    def experiment(self, task: Task, **changes: Any) -> Experiment:
        """The chosen experiment, on one half split, with any of its fields changed.

        A paper's rule runs as published, whatever shift method and confidence were chosen.
        """
        fields = {
            "data": self.dataset,
            "setup": self.setups[task],
            "method": self.methods[task],
            "shift": self.shift,
            "weather": self.weather,
            "limit": self.limit,
            "confidence": self.confidence,
            **changes,
        }
        if not make_rule(task, fields["method"], ("",), (False,)).guaranteed:
            fields |= {"shift": Shift.NONE, "confidence": None}
        return Experiment(**fields)
