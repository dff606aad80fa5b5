"""A question to put to labelled data."""

from contextlib import suppress
from dataclasses import dataclass, replace

from cpviz.conformal.rules import make_rule
from cpviz.conformal.thresholds import check_shift
from cpviz.core.choices import METHODS, Method, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Dataset
from cpviz.scoring.setups import Setup
from cpviz.weather import KINDS, SEVERITIES, Weather

_WITHOUT_LABELS = (
    "They are read from KITTI, Cityscapes, COCO, YOLO and VOC files, folders of masks and class "
    "folders. `cpviz predict` works without."
)


@dataclass(frozen=True)
class Experiment:
    data: Dataset
    setup: Setup
    method: Method = Method.SETS
    shift: Shift | None = None
    """None chooses: see `chosen_shift`."""
    weather: Weather | None = None
    """Of the test frames."""
    calibration_weather: Weather | None = None
    test_data: Dataset | None = None
    """Calibrate on all of `data` and test on this, instead of on half splits."""
    splits: int = 1
    """0 calibrates on all of `data` and tests nothing."""
    limit: int | None = None
    confidence: float | None = None
    vae: str = "conv"
    bank: tuple[str, ...] = KINDS
    """The kinds of weather that `adaptive` calibrates in."""

    def __post_init__(self) -> None:
        rule = make_rule(self.setup.task, self.method, ("",), (False,))
        check_shift(rule, self.chosen_shift, self.confidence)
        if self.splits < 0 or (self.limit is not None and self.limit < 1):
            raise CpvizError("The number of splits and the limit on frames must be at least 1.")
        if not self.bank:
            raise CpvizError(f"Leave at least one kind of weather to calibrate in: {KINDS}.")

    @property
    def one_pool(self) -> bool:
        """Whether test frames are exchangeable with calibration frames."""
        return self.splits > 0 and not self.test_data and self.weather == self.calibration_weather

    @property
    def chosen_shift(self) -> Shift:
        if self.shift is not None:
            return self.shift
        published = not make_rule(self.setup.task, self.method, ("",), (False,)).guaranteed
        return Shift.NONE if self.one_pool or published else Shift.ADAPTIVE

    def sibling_methods(self) -> list[Method]:
        """The methods that the same scored frames can calibrate."""
        methods = []
        for method in METHODS[self.setup.task]:
            with suppress(CpvizError):
                methods.append(replace(self, method=method, shift=self.chosen_shift).method)
        return methods

    def calibration_weathers(self, frame: int) -> tuple[Weather | None, ...]:
        """The copies of a calibration frame. Their position in the result is their condition."""
        if self.chosen_shift is not Shift.ADAPTIVE:
            return (self.calibration_weather,)
        copies = (
            Weather(self.bank[(frame + severity) % len(self.bank)], severity)
            for severity in SEVERITIES
        )
        return (self.calibration_weather, *copies)

    def require_labels(self) -> None:
        task = self.setup.task
        for dataset in filter(None, (self.data, self.test_data)):
            if not any(task in entry.labelled for entry in dataset.entries):
                has = [str(other) for other in Task if dataset.labelled(other)]
                rest = f", only for {' and '.join(has)}." if has else f". {_WITHOUT_LABELS}"
                raise CpvizError(f"{dataset.name} has no labels for {task}{rest}")
