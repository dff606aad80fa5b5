"""Running an experiment, at once or with results on the way."""

import time
from collections.abc import Iterator
from concurrent.futures import Executor

from cpviz.core.progress import Pace, Progress, no_progress
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.sample import Sample
from cpviz.evaluation.sample_records import Records

USEFUL_FRAMES = 20
"""Enough to certify α = 0.05."""
_SECONDS_OF_A_CACHED_RUN = 0.5


def evaluate(
    experiment: Experiment,
    progress: Progress = no_progress,
    cluster: Executor | None = None,
    records: Records | None = None,
) -> Evaluation:
    records = records or Records(Sample.of(experiment, progress))
    shots = records.sample.shots(experiment)
    for done, _ in enumerate(records.score(shots, cluster), 1):
        progress("Scoring frames", done, len(shots))
    return Evaluation(experiment, records)


def growing(experiment: Experiment, progress: Progress = no_progress) -> Iterator[Evaluation]:
    """Evaluations of more and more frames, and last of all."""
    records = Records(sample := Sample.of(experiment, progress))
    shots, pace, start = sample.shots(experiment), Pace(), time.monotonic()
    copies = {frame: len(experiment.copies(0)) for frame in sample.splits[0].calibration.tolist()}
    ready, needed, settled = 0, USEFUL_FRAMES, None
    progress("Scoring frames", 0, len(shots))
    for done, shot in enumerate(records.score(shots), 1):
        progress("Scoring frames", done, len(shots))
        if shot[0] in copies and shot in records.spool and shot in experiment.copies(shot[0]):
            copies[shot[0]] -= 1
            ready += not copies[shot[0]]
        doubled = ready >= needed and time.monotonic() - start > _SECONDS_OF_A_CACHED_RUN
        if done < len(shots) and ready and (doubled or pace.due):
            with pace:
                evaluation = Evaluation(experiment, records)
                if doubled:
                    settled, needed = evaluation, 2 * ready
                evaluation.settled = settled
                yield evaluation
    yield Evaluation(experiment, records)
