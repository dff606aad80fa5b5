"""Records and predictions in a tenth of their room, for results that ship with cpviz.

The counts that sets and boxes are calibrated on stay exact. Entropy and the probe are pooled over
a few levels, and spread evenly again on reading. The views give way to their measures.
"""

import io
import json
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import PIL.Image
import safetensors.numpy
import torch
import zstandard
from torch import Tensor

from cpviz.conformal.grid import LEVELS, LOOSEST, probability_cutoff
from cpviz.conformal.shift.difficulty import LOOKS
from cpviz.conformal.summaries.pixels import read_tally
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.predictions import BoxPrediction, PixelPrediction
from cpviz.models.training.vae import SHIPPED
from cpviz.models.training.vae_networks import SIDE
from cpviz.scoring.packing import from_codes, to_codes
from cpviz.scoring.records import Record

_POOLED = 8
_ENTROPY_TABLES = ("right", "wrong")
_PROBE_LEVELS = ("probe.lac", "probe.entropy")
_STEPS_A_DEVIATION = 2
"""Of embeddings. Rounding adds 2% to their variance."""
_STEPS_A_PIXEL = 2
_MAP_QUALITY = 86
"""Changes the top class of under 1% of pixels."""


def slim_records(record: Record, probe_stride: int) -> bytes:
    """Of joined records. Those of boxes must hold "box.xyxy"."""
    summary, looks = record.summary, record.looks
    columns = dict(summary.columns)
    if "probe.rows" in columns:
        columns = _slim_pixels(summary, probe_stride)
    else:
        columns["box.xyxy"] = (columns["box.xyxy"] * _STEPS_A_PIXEL).round().short()
        del columns["box.score"]
    centre = record.embedding.mean(0, keepdim=True)
    step = (record.embedding - centre).square().mean().sqrt()[None] / _STEPS_A_DEVIATION + 1e-9
    measures = [
        *(getattr(looks, each) for each in LOOKS),
        *map(record.reconstruction_loss, SHIPPED),
    ]
    own = {
        "classes": torch.tensor([summary.classes]),
        "known": torch.stack(measures, 1),
        "centre": centre.half(),
        "step": step,
        "embedding": ((record.embedding - centre) / step).round().short() + 128,
    }
    return _squeeze(columns | own)


def restore_records(content: bytes) -> list[Record]:
    columns = _expand(content)
    own = ("classes", "known", "centre", "step", "embedding")
    classes, known, centre, step, embedding = map(columns.pop, own)
    summary = Summary(len(known), int(classes), columns)
    if "probe.rows" in columns:
        summary = _restore_pixels(summary)
    else:
        columns["box.xyxy"] = columns["box.xyxy"] / _STEPS_A_PIXEL
        columns["box.score"] = _scores(summary).amax(1)
    embedding = centre + (embedding - 128) * step
    blank = torch.zeros(1, 3, SIDE, SIDE, dtype=torch.uint8)
    rows = zip(summary.split(), embedding.split(1), known.split(1), strict=True)
    return [Record(each, own, blank, blank, measures) for each, own, measures in rows]


def boxes_of(record: Record) -> BoxPrediction:
    """From a restored record. Each score keeps its level."""
    return BoxPrediction(record.summary["box.xyxy"], _scores(record.summary), record.embedding[0])


def slim_map(prediction: PixelPrediction) -> bytes:
    """A WebP picture of the classes' planes, one under another."""
    planes = to_codes(prediction.probabilities).flatten(0, 1).mul_(2).sub_(1).byte()
    PIL.Image.fromarray(planes.numpy()).save(file := io.BytesIO(), "WEBP", quality=_MAP_QUALITY)
    return file.getvalue()


def restore_map(content: bytes, record: Record) -> PixelPrediction:
    planes = torch.tensor(np.asarray(PIL.Image.open(io.BytesIO(content)).convert("L")))
    codes = planes.unflatten(0, (record.summary.classes, -1)).float().add_(1).div_(2)
    return PixelPrediction(from_codes(codes), record.embedding[0])


def _scores(summary: Summary) -> Tensor:
    return probability_cutoff(summary["box.levels"].clamp(max=LOOSEST))


def _pool(levels: Tensor) -> Tensor:
    """Level 0 stays by itself."""
    return (levels + _POOLED - 1) // _POOLED


def _slim_pixels(summary: Summary, stride: int) -> dict[str, Tensor]:
    columns = dict(summary.columns)
    for table in _ENTROPY_TABLES:
        tally = read_tally(summary, table)
        counts = torch.zeros(summary.frames, summary.classes, LEVELS // _POOLED, dtype=torch.int32)
        index = (tally.frame, tally.true_class.long(), _pool(tally.value.long()).clamp(min=1) - 1)
        counts.index_put_(index, tally.pixels, accumulate=True)
        columns = {name: each for name, each in columns.items() if not name.startswith(table)}
        columns[table] = counts.flatten()
    # Each frame starts elsewhere, so that together they see the whole lattice.
    frame, rows = summary.frame_of("probe"), summary["probe.rows"]
    kept = (torch.arange(len(frame)) - (rows.cumsum(0) - rows)[frame] + frame) % stride == 0
    columns["probe.rows"] = frame[kept].bincount(minlength=summary.frames)
    columns["probe.truth"] = columns["probe.truth"][kept]
    columns |= {name: _pool(columns[name][kept]) for name in _PROBE_LEVELS}
    columns["lac.code"] = columns["lac.code"].diff(prepend=columns["lac.code"].new_zeros(1))
    return columns


def _restore_pixels(summary: Summary) -> Summary:
    columns, parts = dict(summary.columns), torch.arange(_POOLED + 1, dtype=torch.int32)
    for table in _ENTROPY_TABLES:
        pooled = columns.pop(table).view(summary.frames, -1)
        frame, cell = pooled.nonzero(as_tuple=True)
        counts = ((pooled[frame, cell, None] * parts + _POOLED // 2) // _POOLED).diff()
        row, part = counts.nonzero(as_tuple=True)
        start = cell[row] * _POOLED
        level = (start % LEVELS + part + 1).clamp(max=LOOSEST)
        columns[f"{table}.rows"] = frame[row].bincount(minlength=summary.frames)
        columns[f"{table}.code"] = (start // LEVELS * LEVELS + level).int()
        columns[f"{table}.pixels"] = counts[row, part]
    spread = (torch.arange(len(columns["probe.truth"])) % _POOLED).short()
    for name, own in zip(_PROBE_LEVELS, (spread[:, None], spread), strict=True):
        columns[name] = (columns[name] * _POOLED - own).clamp_(0, LOOSEST)
    columns["lac.code"] = columns["lac.code"].cumsum(0, dtype=torch.int32)
    return replace(summary, columns=columns)


def _squeeze(tensors: Mapping[str, Tensor]) -> bytes:
    """Each column and each of its bytes lie together, which halves their size."""
    squeezed = {}
    for name, tensor in tensors.items():
        array = tensor.numpy()
        planes = np.ascontiguousarray(array.T).reshape(-1, 1).view(np.uint8).T
        content = b"".join(zstandard.compress(each.tobytes(), 19) for each in planes)
        squeezed[json.dumps([name, array.dtype.str, array.shape])] = np.frombuffer(
            content, np.uint8
        )
    return safetensors.numpy.save(squeezed)


def _expand(content: bytes) -> dict[str, Tensor]:
    tensors = {}
    for described, squeezed in safetensors.numpy.load(content).items():
        name, kind, shape = json.loads(described)
        reader = zstandard.ZstdDecompressor().stream_reader(squeezed.data, read_across_frames=True)
        planes = np.frombuffer(reader.read(), np.uint8).reshape(np.dtype(kind).itemsize, -1)
        array = planes.T.copy().view(kind).reshape(shape[::-1]).T
        tensors[name] = torch.from_numpy(np.ascontiguousarray(array))
    return tensors
