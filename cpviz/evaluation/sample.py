"""The frames that an experiment uses, and their splits."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, zip_longest

import numpy as np
from numpy.typing import NDArray

from cpviz.conformal.shift.methods import SHIFT_METHODS
from cpviz.core.choices import Mode, Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.pipelining import map_ahead, surviving
from cpviz.core.progress import Progress, no_progress
from cpviz.data.dataset import Dataset, Entry
from cpviz.data.kinship import GAP, Indices, Kinship, Split
from cpviz.data.signature import NO_SIGNATURES, Signatures, among, image_signature
from cpviz.evaluation.experiment import Experiment
from cpviz.models.training.vae import load_vae
from cpviz.scoring.job import READERS
from cpviz.scoring.labelling import imagenet_subset
from cpviz.scoring.prepared import prepared
from cpviz.scoring.scorer import Scorer
from cpviz.scoring.stamps import read_steadily
from cpviz.scoring.store import store
from cpviz.weather import Weather

ShotId = tuple[int, Weather | None]
"""A frame's number in its sample, and a weather."""
_FRAMES_AT_ONCE = 16


@dataclass(frozen=True)
class Pool:
    """The frames of one dataset that may calibrate or test."""

    entries: tuple[Entry, ...]
    signatures: Signatures
    excluded: Signatures
    """Of frames that are left out, as they show a picture that was used elsewhere."""
    unreadable: tuple[str, ...]
    """A message for each frame that could not be read."""
    weathered: int
    """So many, from the first, are put in simulated weather."""

    def __len__(self) -> int:
        return len(self.entries)

    @cached_property
    def kinship(self) -> Kinship:
        return Kinship.of_frames(self.entries, self.signatures)


def signature_of(entry: Entry, job_size: int = 1) -> Signatures:
    """Raises a FrameError if the picture or its labels cannot be read."""

    def read() -> tuple[str, bytes, bool]:
        key = entry.fingerprint()
        if stored := prepared().signature(key) or store("signatures").get(key):
            return key, stored, False
        return key, image_signature(entry.load().image).tobytes(), True

    key, signature, is_new = read_steadily(entry, read)
    if is_new:
        store("signatures").put(key, signature, job_size)
    return np.frombuffer(signature, np.uint8)


def _signatures(entries: Sequence[Entry], job_size: int) -> Iterator[Signatures | FrameError]:
    def read(start: int) -> list[Signatures | FrameError]:
        some = entries[start : start + _FRAMES_AT_ONCE]
        return [surviving(partial(signature_of, job_size=job_size), entry) for entry in some]

    with ThreadPoolExecutor(READERS) as readers:
        starts = range(0, len(entries), _FRAMES_AT_ONCE)
        yield from chain.from_iterable(map_ahead(readers, read, starts, READERS))


def gather_pool(
    dataset: Dataset,
    task: Task,
    used: Signatures,
    limit: int | None,
    progress: Progress,
    costly: bool = False,
) -> Pool:
    """The first `limit` readable frames that show none of the `used` pictures, nor neighbour one.

    If any frame has labels for the task, only those count. `costly` work may take fewer.
    """
    weathered = limit or dataset.costly_frames
    limit = weathered if costly else limit
    listed = dataset.labelled(task) or dataset.entries
    if limit and task is Task.CLASSIFICATION:
        # Class folders are listed class by class, so the first ones would be no sample.
        listed = tuple(listed[at] for at in np.random.default_rng(0).permutation(len(listed)))
    usable: list[tuple[Entry, Signatures]] = []
    seen_elsewhere: list[tuple[Entry, Signatures]] = []
    unreadable, done, wanted = [], 0, min(limit or len(listed), len(listed))
    while some := listed[done : done + wanted - len(usable)]:
        readable = []
        for entry, found in zip(some, _signatures(some, wanted), strict=True):
            if isinstance(found, FrameError):
                unreadable.append(str(found))
            else:
                readable.append((entry, found))
            progress("Reading frames", done := done + 1, len(listed))
        seen = among(np.array([each for _, each in readable], np.uint8), used)
        for each, is_seen in zip(readable, seen, strict=True):
            (seen_elsewhere if is_seen else usable).append(each)
    near = {
        (entry.sequence, entry.position + step)
        for entry, _ in seen_elsewhere
        for step in range(-GAP, GAP + 1)
        if entry.sequence
    }
    kept: list[tuple[Entry, Signatures]] = []
    for each in usable:
        (seen_elsewhere if (each[0].sequence, each[0].position) in near else kept).append(each)
    if not kept:
        left_out = [f"{len(seen_elsewhere)} fitted the model or calibrate it"]
        causes = left_out * bool(seen_elsewhere) + unreadable[:1]
        raise CpvizError(f"No frame of {dataset.name} can be used: {'; '.join(causes)}")
    entries, signatures = zip(*kept, strict=True)
    excluded = np.array([each for _, each in seen_elsewhere], np.uint8).reshape(-1, used.shape[1])
    return Pool(entries, np.stack(signatures), excluded, tuple(unreadable), weathered or len(kept))


@dataclass(frozen=True)
class Sample:
    """Frames are numbered through the pools, in order."""

    pools: tuple[Pool, ...]
    """The data's, then the test data's if there is any."""
    scorers: tuple[Scorer, ...]
    """One for each pool."""
    splits: tuple[Split, ...]

    @staticmethod
    def of(
        experiment: Experiment,
        progress: Progress = no_progress,
        left_out: Signatures = NO_SIGNATURES,
    ) -> "Sample":
        """This reads each frame once, but runs no model."""
        experiment.require_labels()
        data, test_data, source = experiment.data, experiment.test_data, experiment.source
        used = np.concatenate([source.fitted_on, left_out])
        if SHIFT_METHODS[experiment.chosen_shift].uses_vae:
            used = np.concatenate([used, load_vae(experiment.vae).fitted_on])
        subset, pools, scorers = imagenet_subset(source.identity, test_data or data), [], []
        for dataset in filter(None, (data, test_data)):
            scorers.append(
                Scorer.of(source, dataset, subset, experiment.seed).for_vae(experiment.vae)
            )
            scorers[-1].labelling.require_overlap(source.identity, dataset)
            slow = source.identity.mode is not Mode.VANILLA
            pools.append(gather_pool(dataset, source.task, used, experiment.limit, progress, slow))
            used = np.concatenate([used, pools[-1].signatures])
        return Sample(tuple(pools), tuple(scorers), _splits(experiment, pools))

    @cached_property
    def entries(self) -> tuple[Entry, ...]:
        return tuple(entry for pool in self.pools for entry in pool.entries)

    @cached_property
    def blocks(self) -> Indices:
        """Frames that share a number are not independent."""
        starts = (0, len(self.pools[0]))
        return np.concatenate(
            [at + pool.kinship.block for at, pool in zip(starts, self.pools, strict=False)]
        )

    @cached_property
    def weathered(self) -> NDArray[np.bool_]:
        """Whether each frame may be put in simulated weather."""
        return np.concatenate([np.arange(len(pool)) < pool.weathered for pool in self.pools])

    def conditions(self, frames: Indices) -> tuple[tuple[str, ...], Indices]:
        """The real conditions among these frames, and each frame's index into them."""
        own = [self.entries[frame].condition or "unknown" for frame in frames.tolist()]
        names, index = np.unique(own, return_inverse=True)
        return tuple(names.tolist()), index

    def scorer_of(self, frame: int) -> Scorer:
        return self.scorers[frame >= len(self.pools[0])]

    def shots(self, experiment: Experiment) -> list[ShotId]:
        """All that the splits need, with the sides taking turns, so that results come early."""
        shuffle = np.random.default_rng(experiment.seed).permutation
        shots: list[ShotId] = []
        in_weather = (experiment.weather, any(weather for _, weather in experiment.copies(0)))
        listed = np.stack([~self.weathered & bool(each) for each in in_weather])
        for split in self.splits:
            tests, calibrations = (
                shuffle(frames[~seen[frames]]).tolist()
                for seen, frames in zip(listed, (split.test, split.calibration), strict=True)
            )
            listed[0, tests] = listed[1, calibrations] = True
            for test, calibration in zip_longest(tests, calibrations):
                shots += [] if test is None else [(test, experiment.weather)]
                shots += [] if calibration is None else experiment.copies(calibration)
        if experiment.test_data:
            shots.sort(key=lambda shot: shot[0] >= len(self.pools[0]))
        return list(dict.fromkeys(shots))


def _splits(experiment: Experiment, pools: list[Pool]) -> tuple[Split, ...]:
    everything = np.arange(len(pools[0]))
    if experiment.test_data or experiment.splits == 0:
        return (Split(everything, len(everything) + np.arange(sum(map(len, pools[1:])))),)
    seed = experiment.seed if experiment.split_seed is None else experiment.split_seed
    count = experiment.split_count(len(everything))
    splits = (pools[0].kinship.split(seed, number) for number in range(count))
    if not (usable := tuple(split for split in splits if len(split.test))):
        raise CpvizError(
            f"{experiment.data.name} has too few frames to split: {len(everything)} can be used, "
            "and related frames must stay on one side. Add frames, or test on other data."
        )
    return usable
