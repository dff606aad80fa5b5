"""An experiment's figures, kept up to date while its frames are scored."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cpviz.core.progress import Progress
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.findings import Findings
from cpviz.evaluation.pacing import Pace
from cpviz.evaluation.results import Result
from cpviz.evaluation.study import Study


class Assessment:
    """Findings with their results at some α worked out. Those at another α are kept once asked."""

    def __init__(self, findings: Findings, alphas: Sequence[float]) -> None:
        self.findings = findings
        self.results = findings.results(alphas)
        self._by_alpha = {result.alpha: result for result in self.results}

    def at(self, alpha: float) -> Result:
        if alpha not in self._by_alpha:
            self._by_alpha[alpha] = self.findings.results([alpha])[0]
        return self._by_alpha[alpha]


def watch_study(
    experiment: Experiment, progress: Progress, report: Callable[[Findings], object]
) -> None:
    """Score every frame, and `report` the findings now and then, and at the end."""
    study, pace = Study(experiment, progress), Pace()

    def on_progress(stage: str, done: int, total: int) -> None:
        progress(stage, done, total)
        if done < total and pace.due and study.findings().has_results:
            with pace:
                report(study.findings())

    report(study.run(on_progress, every_frame=not experiment.test_data))


def table_rows(
    experiments: Sequence[Experiment],
    alphas: Sequence[float],
    progress: Progress,
    *,
    cached_only: bool,
) -> Iterator[list[dict[str, Any]]]:
    """Each experiment's `Result.row`s. `cached_only` leaves out those that need the model."""
    for experiment in experiments:
        study = Study(experiment, progress)
        if not cached_only or study.is_cached():
            yield [result.row() for result in study.run(progress).results(alphas)]
