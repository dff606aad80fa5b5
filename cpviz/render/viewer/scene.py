"""What the viewer shows: one picture, and what each model says about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from cpviz.conformal.curves import RiskCurve
from cpviz.core.choices import Task
from cpviz.evaluation.findings import Findings
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.results import Result
from cpviz.render.layers import ALPHAS
from cpviz.scoring.scorer import Scorer, Shot, View


@dataclass(frozen=True)
class Preview:
    """A prediction that has no calibration yet."""

    scorer: Scorer
    shot: Shot
    view: View


Reading = Inspection | Preview


@dataclass(frozen=True)
class Measured:
    """What the test frames showed at each of ALPHAS."""

    results: Sequence[Result]
    curve: RiskCurve

    @staticmethod
    def of(findings: Findings) -> "Measured":
        """Computed once for each Findings, which must have results."""
        if findings not in _MEASURED:
            _MEASURED[findings] = Measured(findings.results(ALPHAS), findings.curve)
        return _MEASURED[findings]

    @property
    def task(self) -> Task:
        return self.results[0].experiment.setup.task


_MEASURED: WeakKeyDictionary[Findings, Measured] = WeakKeyDictionary()


@dataclass(frozen=True)
class Scene:
    readings: Sequence[Reading]
    """Of one shot: at least one, and at most one a task."""
    caption: str = ""
    measured: Sequence[Measured] = ()
    """Each is shown beside the inspection of the same task and method, if there is one."""
