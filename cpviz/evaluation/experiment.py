"""A question to put to labelled data."""

from contextlib import suppress
from dataclasses import dataclass, replace

from cpviz.conformal.calibrator import check_shift
from cpviz.conformal.rules import rule_named, rules_for
from cpviz.conformal.rules.rule import Rule
from cpviz.conformal.shift.methods import SHIFT_METHODS
from cpviz.core.choices import DEFAULT_METHOD, MOST_SPLITS, USUAL_SPLITS, Mode, Shift, Task
from cpviz.core.errors import CpvizError, quoted
from cpviz.data.dataset import Dataset
from cpviz.scoring.sources.source import PredictionSource
from cpviz.weather import BANK, SEVERITIES, Weather

_FRAMES_IN_ALL_SPLITS = 100_000
"""Large data needs little averaging."""
_SPLITS_OF_THE_DEMO = 40
"""Its clicks wait for nothing else."""
_WITHOUT_LABELS = "The manual's page on data lists what is read. `cpviz predict` works without."


@dataclass(frozen=True)
class Experiment:
    data: Dataset
    source: PredictionSource
    method: str = DEFAULT_METHOD
    shift: Shift | None = None
    """None chooses: see `chosen_shift`."""
    weather: Weather | None = None
    """Of the test frames."""
    calibration_weather: Weather | None = None
    test_data: Dataset | None = None
    """Calibrate on all of `data` and test on this, instead of on half splits."""
    splits: int | None = None
    """None chooses: see `split_count`. 0 calibrates on all of `data` and tests nothing."""
    limit: int | None = None
    confidence: float | None = None
    vae: str = "conv"
    bank: tuple[str, ...] = BANK
    """The kinds of weather that `adaptive` calibrates in."""
    seed: int = 0
    """Decides weather and dropout, and splits unless they have their own."""
    split_seed: int | None = None

    def __post_init__(self) -> None:
        source, shift = self.source, self.chosen_shift
        check_shift(self.rule, shift, self.confidence)
        for name, least, most in (
            ("splits", 0, MOST_SPLITS),
            ("limit", 1, 10**9),
            ("seed", 0, 2**63),
            ("split_seed", 0, 2**63),
        ):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and least <= value <= most):
                raise CpvizError(
                    f"The {name.replace('_', ' ')} must be a whole number from "
                    f"{least or name == 'splits':d} to {most:,}; got {quoted(value, 20)}."
                )
        if not self.bank:
            raise CpvizError(f"Leave at least one kind of weather to calibrate in: {BANK}.")
        if source.fixed and (self.weather or self.calibration_weather or shift is Shift.ADAPTIVE):
            raise CpvizError(f"Simulated weather, and so 'adaptive', is off. {source.fixed}")
        if shift is Shift.CONDITIONS and not any(entry.condition for entry in self.data.entries):
            raise CpvizError(
                f"The frames of {self.data.name} name no conditions. State them in a class file."
            )
        if SHIFT_METHODS[shift].uses_embedding and not source.embeds:
            raise CpvizError(f"'{shift}' needs embeddings, which this model does not give.")

    @property
    def task(self) -> Task:
        return self.source.task

    @property
    def rule(self) -> type[Rule]:
        return rule_named(self.task, self.method)

    @property
    def one_pool(self) -> bool:
        """Whether test frames are exchangeable with calibration frames."""
        return self.splits != 0 and not self.test_data and self.weather == self.calibration_weather

    @property
    def chosen_shift(self) -> Shift:
        if self.shift is not None:
            return self.shift
        plain = self.one_pool or self.rule.published or self.source.fixed
        return Shift.NONE if plain else Shift.ADAPTIVE

    def split_count(self, frames: int) -> int:
        """By default many, where that costs no further pass of the model, and otherwise one."""
        if self.splits is not None:
            return self.splits
        if not self.one_pool or not self.chosen_shift.is_fixed:
            return 1
        usual = _SPLITS_OF_THE_DEMO if self.data.costly_frames else USUAL_SPLITS
        return max(1, min(usual, _FRAMES_IN_ALL_SPLITS // frames))

    def sibling_methods(self) -> list[str]:
        """The methods that the same scored frames can calibrate."""
        methods = []
        for method in rules_for(self.task):
            with suppress(CpvizError):
                methods.append(replace(self, method=method, shift=self.chosen_shift).method)
        return methods

    def copies(self, frame: int) -> list[tuple[int, Weather | None]]:
        """A calibration frame in each of its weathers. A copy's position is its condition."""
        severities = SEVERITIES if self.chosen_shift is Shift.ADAPTIVE else ()
        drawn = (Weather(self.bank[(frame + each) % len(self.bank)], each) for each in severities)
        return [(frame, weather) for weather in (self.calibration_weather, *drawn)]

    def thrift(self) -> list[str]:
        """A note, if costly passes are spent on some of the frames only."""
        slow = self.source.identity.mode is not Mode.VANILLA
        weathered = self.weather or any(weather for _, weather in self.copies(0))
        return [
            f"Weather and the slower modes use the first {data.costly_frames} frames of "
            f"{data.name}, unless a limit asks for more."
            for data in (self.data, self.test_data)
            if data and data.costly_frames and not self.limit and (slow or weathered)
        ]

    def require_labels(self) -> None:
        for dataset in filter(None, (self.data, self.test_data)):
            dataset.require(self.task, _WITHOUT_LABELS)
