"""What is kept of a scored picture, and many of those in little memory."""

import tempfile
import threading
import weakref
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cpviz.conformal.rules.rule import Rule
from cpviz.conformal.shift.difficulty import LOOKS, Looks
from cpviz.conformal.shift.methods import SHIFT_METHODS, Signals
from cpviz.conformal.summaries.boxes import summarise_boxes
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.conformal.summaries.scores import Score
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.choices import Shift, Task
from cpviz.core.classes import VOID
from cpviz.core.errors import CpvizError
from cpviz.core.predictions import BoxPrediction, PixelPrediction, Prediction
from cpviz.data.dataset import Frame
from cpviz.models.training.vae import SHIPPED, load_vae, patches, thumbnail
from cpviz.scoring.labelling import Labelling
from cpviz.scoring.packing import pack, unpack

BATCH = 256
_BYTES_IN_MEMORY = 32 << 20
MEASURES = (*LOOKS, *SHIPPED)
"""All that is ever read off a record's views, but for the loss of a user's own VAE."""
_UNKNOWN = np.full((1, len(MEASURES)), np.nan, np.float32)


@dataclass(frozen=True)
class Record:
    """One picture, or several joined."""

    summary: Summary
    embedding: Tensor
    """(pictures, d)"""
    thumbnail: Tensor
    patches: Tensor
    """Each is (pictures, 3, 64, 64), so that any VAE can judge them later."""
    known: Tensor = field(default_factory=lambda: torch.from_numpy(_UNKNOWN))
    """(pictures, MEASURES) of prepared records, whose views are blank. Otherwise NaN."""

    @staticmethod
    def of(
        labelling: Labelling, frames: Sequence[Frame], predictions: Sequence[Prediction]
    ) -> list["Record"]:
        """`frames` hold labels in the model's classes. Only the summaries leave the device."""
        summaries = _summaries(labelling, frames, predictions)
        return [
            Record(
                summary,
                prediction.embedding.cpu()[None],
                *(view(frame.image)[None] for view in (thumbnail, patches)),
            )
            for summary, frame, prediction in zip(summaries, frames, predictions, strict=True)
        ]

    @staticmethod
    def join(records: Sequence["Record"]) -> "Record":
        return Record(
            Summary.join([each.summary for each in records]),
            torch.cat([each.embedding for each in records]),
            torch.cat([each.thumbnail for each in records]),
            torch.cat([each.patches for each in records]),
            torch.cat([each.known for each in records]),
        )

    def signals(self, rule: Rule, shift: Shift, vae: str) -> Signals:
        """Those that the shift method needs."""
        method, device = SHIFT_METHODS[shift], self.summary.device
        difficulty = torch.zeros(self.summary.frames, device=device)
        if shift is Shift.ADAPTIVE:
            difficulty = self.difficulty(rule)
        signals = Signals(difficulty, self.embedding.to(device) if method.uses_embedding else None)
        if not method.uses_vae:
            return signals
        losses = self.reconstruction_loss(vae).to(device)
        of_patches = torch.full_like(losses, load_vae(vae).sees_patches, dtype=torch.bool)
        return replace(signals, reconstruction=losses, of_patches=of_patches)

    @property
    def looks(self) -> Looks:
        parts = (self.thumbnail, self.patches, self.known.T)
        thumbnails, own_patches, known = (each.to(self.summary.device) for each in parts)
        return Looks(thumbnails, own_patches, dict(zip(MEASURES, known, strict=True)))

    def difficulty(self, rule: Rule) -> Tensor:
        return rule.difficulty(self.summary, self.looks)

    def reconstruction_loss(self, vae: str) -> Tensor:
        looks = self.looks
        assert vae in SHIPPED or self.known.isnan().all(), "A prepared record has no views."

        def of_views() -> Tensor:
            fitted = load_vae(vae)
            return fitted.losses(looks.patches if fitted.sees_patches else looks.thumbnails)[0]

        return looks.measure(vae, of_views)

    def to_bytes(self) -> bytes:
        own = {name: each for name, each in vars(self).items() if name != "summary"}
        return pack(
            {**self.summary.columns, **own, "classes": torch.tensor([self.summary.classes])}
        )

    @staticmethod
    def from_bytes(*contents: bytes) -> "Record":
        """Several are joined."""
        tensors = unpack(*contents, defaults={"known": _UNKNOWN})
        names = ("classes", "embedding", "thumbnail", "patches", "known")
        classes, embedding, *rest = map(tensors.pop, names)
        return Record(Summary(len(embedding), int(classes[0]), tensors), embedding, *rest)


class Spool:
    """Packed records by key. Many go to a temporary file, as the cache may be too small."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: dict[Hashable, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._places

    def add(self, key: Hashable, content: bytes) -> None:
        with self._lock:
            try:
                self._places[key] = self._file.seek(0, 2), self._file.write(content)
            except OSError as error:
                raise CpvizError(
                    f"Cannot keep the results in {tempfile.gettempdir()}: {error.strerror}. "
                    "Make room there, or set TMPDIR."
                ) from error

    def record(self, *keys: Hashable) -> Record:
        """Several are joined."""
        return Record.from_bytes(*map(self._content, keys))

    def _content(self, key: Hashable) -> bytes:
        start, length = self._places[key]
        with self._lock:
            self._file.seek(start)
            return self._file.read(length)


@dataclass(frozen=True)
class Batches:
    """Some of a spool's records, joined a batch at a time, with their summaries on the device."""

    spool: Spool
    keys: Sequence[Hashable]
    device: torch.device
    derived: dict[Hashable, Any] = field(default_factory=dict, compare=False)
    """For what was worked out from these records alone."""

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[Record]:
        return iter(self._kept) if len(self) <= 2 * BATCH else self._read()

    def embeddings_and_edges(self, rows: Sequence[int]) -> tuple[Tensor, Tensor]:
        if len(self) <= 2 * BATCH:
            embeddings, edges = self._kept_embeddings_and_edges
            return embeddings[list(rows)], edges[list(rows)]
        return _embeddings_and_edges(self.spool.record(self.keys[row]) for row in rows)

    @cached_property
    def _kept_embeddings_and_edges(self) -> tuple[Tensor, Tensor]:
        return _embeddings_and_edges(self._kept)

    @cached_property
    def _kept(self) -> list[Record]:
        return list(self._read())

    def _read(self) -> Iterator[Record]:
        for start in range(0, len(self), BATCH):
            joined = self.spool.record(*self.keys[start : start + BATCH])
            yield replace(joined, summary=joined.summary.to(self.device))


def _embeddings_and_edges(records: Iterable[Record]) -> tuple[Tensor, Tensor]:
    embeddings, edges = zip(*((each.embedding, each.looks.edges) for each in records), strict=True)
    return torch.cat(embeddings), torch.cat(edges).cpu()


def _summaries(
    labelling: Labelling, frames: Sequence[Frame], predictions: Sequence[Prediction]
) -> Iterator[Summary]:
    maps = []
    for frame, prediction in zip(frames, predictions, strict=True):
        if isinstance(prediction, BoxPrediction):
            boxes = (prediction.xyxy, prediction.scores)
            yield summarise_boxes(*boxes, frame.objects, labelling.unlabelled).to("cpu")
        else:
            maps.append((prediction, _truth(labelling.task, frame)))
    scores = tuple(Score) if labelling.task is Task.CLASSIFICATION else (Score.LAC,)

    def shapes(pair: tuple[PixelPrediction, Tensor]) -> object:
        return pair[0].probabilities.shape, pair[0].probabilities.device, pair[1].shape

    # Small frames cost far less together.
    for _, alike in groupby(maps, shapes):
        own, truths = zip(*((each.probabilities, truth) for each, truth in alike), strict=True)
        probabilities = own[0][None] if len(own) == 1 else torch.stack(own)
        truth = torch.stack(truths).to(probabilities.device)
        yield from summarise_pixels(probabilities, truth, scores).to("cpu").split()


def _truth(task: Task, frame: Frame) -> Tensor:
    if task is Task.CLASSIFICATION:
        return torch.tensor([[VOID if frame.image_class is None else frame.image_class]]).short()
    mask = np.full(frame.image.shape[:2], VOID, np.int16) if frame.mask is None else frame.mask
    return torch.from_numpy(mask)
