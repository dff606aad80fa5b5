"""The frames of a dataset that may calibrate or test."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.pipelining import map_ahead, surviving
from cpviz.core.progress import Progress
from cpviz.data.dataset import Dataset, Entry
from cpviz.data.kinship import GAP, Kinship
from cpviz.data.signature import image_signature, same_picture
from cpviz.models.registry import Weights
from cpviz.scoring.scorer import READERS
from cpviz.scoring.store import store

Signatures = NDArray[np.uint8]


@dataclass(frozen=True)
class Pool:
    entries: tuple[Entry, ...]
    signatures: Signatures
    excluded: int
    """Frames left out because they show a picture that was used elsewhere."""
    unreadable: tuple[str, ...]
    """A message for each frame that could not be read."""

    def __len__(self) -> int:
        return len(self.entries)

    @cached_property
    def kinship(self) -> Kinship:
        return Kinship.of_frames(self.entries, self.signatures)


def signature_of(entry: Entry) -> Signatures:
    key = entry.fingerprint()
    if (stored := store("signatures").get(key)) is not None:
        return np.frombuffer(stored, np.uint8)
    signature = image_signature(entry.load().image)
    store("signatures").put(key, signature.tobytes())
    return signature


def was_fitted(card: Weights, entry: Entry) -> bool:
    """Whether the model was trained on this picture, and so looks better on it than it is."""
    return bool(same_picture(signature_of(entry), card.fitted_on).any())


def gather_pool(
    dataset: Dataset, task: Task, used: Signatures, limit: int | None, progress: Progress
) -> Pool:
    """The first `limit` labelled, readable frames that show none of the `used` pictures.

    Their neighbours in a sequence are left out too.
    """
    labelled = dataset.labelled(task)
    if limit and task is Task.CLASSIFICATION:
        # Class folders are listed class by class, so the first ones would be no sample.
        labelled = tuple(labelled[at] for at in np.random.default_rng(0).permutation(len(labelled)))
    usable: list[tuple[Entry, Signatures]] = []
    unreadable, seen_elsewhere, read = [], [], 0
    with ThreadPoolExecutor(READERS) as readers:
        found = map_ahead(readers, partial(surviving, signature_of), labelled, 2 * READERS)
        for read, (entry, signature) in enumerate(zip(labelled, found, strict=True), 1):
            if isinstance(signature, FrameError):
                unreadable.append(str(signature))
            elif same_picture(signature, used).any():
                seen_elsewhere.append(entry)
            else:
                usable.append((entry, signature))
            if len(usable) == limit:
                break
            progress("Reading frames", read, len(labelled))
    near = {
        (entry.sequence, entry.position + step)
        for entry in seen_elsewhere
        for step in range(-GAP, GAP + 1)
        if entry.sequence
    }
    kept = [each for each in usable if (each[0].sequence, each[0].position) not in near]
    entries, signatures = [entry for entry, _ in kept], [signature for _, signature in kept]
    excluded = read - len(unreadable) - len(kept)
    if not entries:
        causes = [f"{excluded} fitted the model or calibrate it"] * bool(excluded) + unreadable[:1]
        raise CpvizError(f"No frame of {dataset.name} can be used: {'; '.join(causes)}")
    return Pool(tuple(entries), np.stack(signatures), excluded, tuple(unreadable))
