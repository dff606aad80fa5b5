"""Planning an experiment and scoring its frames. Findings can be read while it runs."""

import threading
from concurrent.futures import Executor
from itertools import groupby, zip_longest

import numpy as np

from cpviz.conformal.shift.methods import SHIFT_METHODS
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.progress import Progress, no_progress
from cpviz.data.kinship import Split
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.findings import Findings
from cpviz.evaluation.plan import Plan, ShotId
from cpviz.evaluation.pools import gather_pool
from cpviz.models.training.vae import load_vae
from cpviz.scoring.labelling import imagenet_subset
from cpviz.scoring.records import Record
from cpviz.scoring.scorer import Scorer, Shot


class Study:
    def __init__(self, experiment: Experiment, progress: Progress = no_progress) -> None:
        """Choose the frames and the splits. This reads each frame once, but runs no model."""
        self.plan = _plan(experiment, progress)
        self._records: dict[ShotId, Record] = {}
        self._failures: dict[int, str] = {}
        self._findings: tuple[int, Findings] | None = None
        self._lock = threading.Lock()

    def run(
        self,
        progress: Progress = no_progress,
        *,
        every_frame: bool = False,
        cluster: Executor | None = None,
    ) -> Findings:
        """Score what the splits need. `every_frame` adds calibration frames in the test weather."""
        plan = self.plan
        wanted = _shots_in_order(plan, every_frame)
        if plan.experiment.test_data:
            wanted.sort(key=lambda shot: plan.scorer_of(shot[0]) is plan.test_scorer)
        done = 0
        for scorer, group in groupby(wanted, key=lambda shot: plan.scorer_of(shot[0])):
            ids = list(group)
            shots = [Shot(plan.entries[frame], weather) for frame, weather in ids]
            progress("Scoring frames", done, len(wanted))
            for index, result in scorer.records(shots, cluster=cluster):
                with self._lock:
                    if isinstance(result, FrameError):
                        self._failures[ids[index][0]] = str(result)
                    else:
                        self._records[ids[index]] = result
                done += 1
                progress("Scoring frames", done, len(wanted))
        return self.findings()

    def is_cached(self) -> bool:
        """Whether `run` would return without running the model."""
        plan = self.plan
        return all(
            plan.scorer_of(frame).has_record(Shot(plan.entries[frame], weather))
            for frame, weather in _shots_in_order(plan, every_frame=False)
        )

    def findings(self) -> Findings:
        """What the frames scored so far show."""
        with self._lock:
            count = len(self._records) + len(self._failures)
            if self._findings is None or self._findings[0] != count:
                failures = tuple(self._failures.values())
                self._findings = count, Findings(self.plan, dict(self._records), failures)
            return self._findings[1]


def _plan(experiment: Experiment, progress: Progress) -> Plan:
    data, test_data, setup = experiment.data, experiment.test_data, experiment.setup
    experiment.require_labels()
    progress("Finding the model", 0, 1)
    card = setup.card()
    fitted_on = card.fitted_on
    if SHIFT_METHODS[experiment.chosen_shift].uses_vae:
        fitted_on = np.concatenate([fitted_on, load_vae(experiment.vae).fitted_on])
    pool = gather_pool(data, setup.task, fitted_on, experiment.limit, progress)
    subset = imagenet_subset(card, test_data or data)
    scorer = Scorer.of(setup, data, subset)
    scorer.labelling.require_overlap(data)
    everything = np.arange(len(pool))
    if test_data:
        used = np.concatenate([fitted_on, pool.signatures])
        test_pool = gather_pool(test_data, setup.task, used, experiment.limit, progress)
        test_scorer = Scorer.of(setup, test_data, subset)
        test_scorer.labelling.require_overlap(test_data)
        split = Split(everything, len(pool) + np.arange(len(test_pool)))
        return Plan(experiment, scorer, test_scorer, (pool, test_pool), (split,))
    splits = [pool.kinship.split(setup.seed, number) for number in range(experiment.splits)]
    if splits and not any(len(split.test) for split in splits):
        raise CpvizError(
            f"{data.name} has too few frames to split: {len(pool)} can be used, and duplicates "
            "and neighbours in a sequence must stay on one side. Add frames, or test on other data."
        )
    return Plan(
        experiment, scorer, scorer, (pool,), tuple(splits or [Split(everything, everything[:0])])
    )


def _shots_in_order(plan: Plan, every_frame: bool) -> list[ShotId]:
    """Alternate between the sides, and shuffle each, so that early findings are representative."""
    weather = plan.experiment.weather
    shuffle = np.random.default_rng(plan.experiment.setup.seed).permutation
    shots: list[ShotId] = []
    listed = np.zeros((2, len(plan.entries)), bool)
    for split in plan.splits:
        tests, calibrations = (
            shuffle(frames[~seen[frames]]).tolist()
            for seen, frames in zip(listed, (split.test, split.calibration), strict=True)
        )
        listed[0, tests] = listed[1, calibrations] = True
        for test, calibration in zip_longest(tests, calibrations):
            shots += [] if test is None else [(test, weather)]
            shots += [] if calibration is None else plan.calibration_shots(calibration)
    if every_frame:
        shots += [(frame, weather) for frame in range(len(plan.entries))]
    return list(dict.fromkeys(shots))
