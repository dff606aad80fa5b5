"""A calibration that can be saved, and applied to frames that have no labels."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor

from cpviz.conformal.rules import make_rule
from cpviz.conformal.shift.alarm import Alarm
from cpviz.conformal.thresholds import Calibration
from cpviz.core.choices import Method, Mode, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.core.tensor_files import load_tensor_file, save_tensor_file
from cpviz.evaluation.scope import Scope, Source
from cpviz.evaluation.verdicts import Promise, Situation, promise
from cpviz.scoring.records import Record

_KIND, _VERSION = "calibration", 2


@dataclass(frozen=True)
class StoredCalibration:
    """Small, and kept on the CPU beside the records that it is applied to."""

    scope: Scope
    source: Source
    calibrations: Mapping[Method, Calibration]
    """The first is the one in use."""
    alarm: Alarm | None
    signatures: NDArray[np.uint8]
    """Of the frames that calibrated."""
    alpha: float = 0.1
    """The default. A calibration serves any α."""

    @property
    def method(self) -> Method:
        return next(iter(self.calibrations))

    @property
    def calibration(self) -> Calibration:
        return self.calibrations[self.method]

    def key(self) -> str:
        """Equal for calibrations that decide and promise the same."""
        calibration = self.calibration
        settings = (self.scope, self.source, self.method, calibration.shift, calibration.confidence)
        digest = xxhash.xxh3_128(repr(settings).encode() + self.signatures.tobytes())
        for tensor in (calibration.total_loss, calibration.units, *calibration.state.values()):
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def using(self, method: Method) -> "StoredCalibration":
        if method not in self.calibrations:
            held = ", ".join(self.calibrations)
            raise CpvizError(f"This calibration has no method '{method}', only: {held}.")
        return replace(self, calibrations={method: self.calibrations[method], **self.calibrations})

    def require(self, scope: Scope) -> None:
        if differences := self.scope.differences(scope):
            raise CpvizError(
                f"This calibration of {self.scope.model} was made with other "
                f"{' and other '.join(differences)}. Calibrate anew."
            )

    def levels(self, alphas: Sequence[float], record: Record) -> Tensor:
        """(alphas, pictures, constraints), for `calibration.rule.decide`."""
        calibration = self.calibration
        signals = record.signals(calibration.rule, calibration.shift, self.source.vae)
        return calibration.levels(alphas, signals)

    def measure(self, alphas: Sequence[float], record: Record) -> dict[str, Tensor]:
        """Each figure as (alphas, pictures); NaN where a picture has none."""
        summary = record.summary
        meter = self.calibration.rule.meter(summary)
        figures = meter(torch.arange(summary.frames), self.levels(alphas, record))
        return {
            name: top / bottom.where(bottom > 0, torch.nan)
            for name, (top, bottom) in figures.items()
        }

    def alarms(self, record: Record) -> Tensor:
        """(pictures,) whether each lies outside all that was calibrated."""
        if self.alarm is None:
            return torch.zeros(record.summary.frames, dtype=torch.bool)
        return self.alarm.fires(record.embedding)

    def promise(self, alpha: float, situation: Situation) -> Promise:
        return promise(
            self.scope.task, self.method, self.calibration, self.source, alpha, situation
        )

    def save(self, path: Path) -> None:
        tensors = {"signatures": torch.tensor(self.signatures)}
        if self.alarm is not None:
            tensors |= {f"alarm/{name}": value for name, value in vars(self.alarm).items()}
        for method, each in self.calibrations.items():
            tensors |= {f"{method}/total_loss": each.total_loss, f"{method}/units": each.units}
            tensors |= {f"{method}/state/{name}": value for name, value in each.state.items()}
        header = {
            "scope": asdict(self.scope),
            "source": asdict(self.source),
            "alpha": self.alpha,
            "methods": [
                {"method": method, "shift": each.shift, "confidence": each.confidence}
                for method, each in self.calibrations.items()
            ],
        }
        save_tensor_file(path, _KIND, _VERSION, header, tensors)

    @staticmethod
    def load(path: Path) -> "StoredCalibration":
        header, tensors = load_tensor_file(path, _KIND, _VERSION)

        def under(prefix: str) -> dict[str, Tensor]:
            names = (name for name in tensors if name.startswith(prefix))
            return {name.removeprefix(prefix): tensors[name] for name in names}

        try:
            scope = Scope(**_with_tuples(header["scope"]))
            scope = replace(scope, task=Task(scope.task), mode=Mode(scope.mode))
            calibrations = {}
            for each in header["methods"]:
                method = Method(each["method"])
                calibrations[method] = Calibration(
                    make_rule(scope.task, method, scope.classes, scope.dynamic),
                    Shift(each["shift"]),
                    tensors[f"{method}/total_loss"],
                    tensors[f"{method}/units"],
                    under(f"{method}/state/"),
                    each["confidence"],
                )
            source = Source(**_with_tuples(header["source"]))
            alarm = Alarm(**under("alarm/")) if under("alarm/") else None
            signatures = tensors["signatures"].numpy()
            return StoredCalibration(
                scope, source, calibrations, alarm, signatures, header["alpha"]
            )
        except (KeyError, TypeError, ValueError) as error:
            raise CpvizError(f"The calibration {path} is damaged. Calibrate anew.") from error


def _with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(each) if isinstance(each, list) else each for name, each in fields.items()}
