"""Running many experiments, and picking up where an interrupted run stopped."""

import json
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cpviz.core.progress import Progress, no_progress
from cpviz.core.storage import write_atomically
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.study import Study
from cpviz.scoring.store import cache_key


@dataclass(frozen=True)
class Outcome:
    rows: list[dict[str, Any]]
    """One for each α."""
    curve: dict[str, Any]
    notes: list[str]


def run_sweep(
    experiments: Sequence[Experiment],
    alphas: Sequence[float],
    folder: Path,
    progress: Progress = no_progress,
    cluster: Executor | None = None,
) -> list[Outcome]:
    """Finished experiments are kept in `folder`, since a big sweep outgrows the bounded cache."""
    for experiment in experiments:
        experiment.require_labels()
    outcomes = []
    for number, experiment in enumerate(experiments, 1):

        def report(stage: str, done: int, total: int, number: int = number) -> None:
            progress(f"{number}/{len(experiments)} {stage}", done, total)

        study = Study(experiment, report)
        path = folder / f"{cache_key(study.plan.key(), tuple(alphas))}.json"
        try:
            outcome = Outcome(**json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError):
            findings = study.run(report, cluster=cluster)
            results, curve = findings.results(alphas), findings.curve
            outcome = Outcome(
                json.loads(json.dumps([result.row() for result in results])),
                {"x_name": curve.x_name, "x": curve.x.tolist(), "risk": curve.risk.tolist()},
                results[0].notes(),
            )
            write_atomically(path, json.dumps(asdict(outcome)).encode())
        outcomes.append(outcome)
    return outcomes
