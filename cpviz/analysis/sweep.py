"""Running many experiments, and picking up where an interrupted run stopped."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cpviz.conformal.rules.rule import USUAL_TUNING
from cpviz.conformal.shift.methods import SHIFT_METHODS
from cpviz.core.progress import Progress, no_progress
from cpviz.core.storage import write_atomically
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.running import evaluate
from cpviz.evaluation.sample import Sample
from cpviz.evaluation.sample_records import Records
from cpviz.models.checkpoints import weights_hash
from cpviz.models.training.vae import vae_path
from cpviz.scoring.scorer import Shot
from cpviz.scoring.stamps import stamped
from cpviz.scoring.store import cache_key
from cpviz.weather import RENDERER_VERSION


@dataclass(frozen=True)
class Finished:
    """What is kept of an experiment."""

    rows: list[dict[str, Any]]
    """One for each α."""
    curve: dict[str, Any]
    notes: list[str]
    vae_loss: float | None = None
    """The test frames' median, where the shift method reads one."""


def run_sweep(
    experiments: Sequence[Experiment],
    alphas: Sequence[float],
    folder: Path,
    progress: Progress = no_progress,
    cluster: Executor | None = None,
) -> list[Finished]:
    """Finished experiments are kept in `folder`, since a big sweep outgrows the bounded cache."""
    for experiment in experiments:
        experiment.require_labels()
    done = []
    for number, experiment in enumerate(experiments, 1):

        def report(stage: str, done: int, total: int, number: int = number) -> None:
            progress(f"{number}/{len(experiments)} {stage}", done, total)

        before, sample = _stamps(experiment), Sample.of(experiment, report)
        path = folder / f"{_key(experiment, sample, alphas)}.json"
        try:
            finished = Finished(**json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError):
            evaluation = evaluate(experiment, report, cluster, Records(sample))
            results, curve = evaluation.results(alphas), evaluation.curve
            finished = Finished(
                json.loads(json.dumps([result.row() for result in results])),
                {"x_name": curve.x_name, "x": curve.x.tolist(), "risk": curve.risk.tolist()},
                results[0].notes(),
                _vae_loss(evaluation),
            )
            if _stamps(experiment) == before:
                write_atomically(path, json.dumps(asdict(finished)).encode())
        done.append(finished)
    return done


def table_rows(
    experiments: Sequence[Experiment],
    alphas: Sequence[float],
    progress: Progress,
    *,
    cached_only: bool,
) -> Iterator[list[dict[str, Any]]]:
    """Each experiment's `Result.row`s. `cached_only` leaves out those that need the model."""
    for experiment in experiments:
        records = Records(Sample.of(experiment, progress))
        if not cached_only or records.are_cached(records.sample.shots(experiment)):
            evaluation = evaluate(experiment, progress, records=records)
            yield [result.row() for result in evaluation.results(alphas)]


def _vae_loss(evaluation: Evaluation) -> float | None:
    losses = evaluation.calibration.thresholds.states[0].get("test_losses")
    return None if losses is None else float(losses.median())


def _stamps(experiment: Experiment) -> list[str]:
    return [stamped(each).stamp for each in (experiment.data, experiment.test_data) if each]


def _key(experiment: Experiment, sample: Sample, alphas: Sequence[float]) -> str:
    """Changes with anything that could change the results."""
    asked = vars(experiment) | {"data": experiment.data.name, "test_data": None, "source": None}
    vae = SHIFT_METHODS[experiment.chosen_shift].uses_vae and weights_hash(vae_path(experiment.vae))
    frames = [
        (entry.name, scorer.key(Shot(entry)))
        for pool, scorer in zip(sample.pools, sample.scorers, strict=True)
        for entry in pool.entries
    ]
    labellings = [scorer.labelling for scorer in sample.scorers]
    return cache_key(asked, tuple(alphas), RENDERER_VERSION, USUAL_TUNING, vae, labellings, frames)
