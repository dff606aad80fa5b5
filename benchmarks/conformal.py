"""Summaries, thresholds and classification sets, beside MAPIE, TorchCP and NumPy.

Inputs are seeded and synthetic. TorchCP is timed only if it is installed.
"""

import importlib.util
import multiprocessing
import resource
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from torch import Tensor

import cpviz
from benchmarks.timing import Row, best_time
from cpviz.conformal.calibrator import Evidence, calibrate
from cpviz.conformal.rules.pixel_sets import Sets
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.choices import Task
from cpviz.core.classes import CITYSCAPES, group_of, is_dynamic

KITTI_HW = (375, 1242)


def street_like(frames: int, seed: int = 0, device: str = "cpu") -> tuple[Tensor, Tensor]:
    """Smooth 19-class probabilities, and masks that differ from them on about a tenth of pixels."""
    random = torch.Generator().manual_seed(seed)
    coarse, noise = torch.randn(2, frames, len(CITYSCAPES), 12, 40, generator=random).to(device)

    def spread(logits: Tensor) -> Tensor:
        return torch.nn.functional.interpolate(logits, KITTI_HW, mode="bilinear")

    truth = spread(coarse + 0.1 * noise).max(1).indices.short()
    return spread(12 * coarse).softmax(1), truth


def _summarise_with_mapie(probabilities: Tensor, truth: Tensor) -> Callable[[], object]:
    from mapie.risk_control import SemanticSegmentationController

    one_hot = (truth[:, None] == torch.arange(len(CITYSCAPES))[:, None, None]).long().numpy()
    controller = SemanticSegmentationController(lambda maps: maps, risk="recall", method="crc")
    return lambda: controller.compute_risks(probabilities.numpy(), one_hot)


def _summary_cost(with_mapie: bool) -> tuple[float, float]:
    """Seconds, and the megabytes by which a fresh process's peak grows."""
    frame = street_like(1)
    work = _summarise_with_mapie(*frame) if with_mapie else lambda: summarise_pixels(*frame)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = best_time(work, 1 if with_mapie else 30)
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def _summaries() -> Row:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh:
        (theirs, their_mb), (ours, our_mb) = fresh.map(_summary_cost, (True, False))
    note = f"peak memory grows by {our_mb:.0f} MB against {their_mb:,.0f} MB"
    return Row("Summarise a KITTI frame, all rules", "MAPIE's controller", theirs, ours, note)


def _summaries_on_gpu() -> Row:
    batch = street_like(64, device="cuda")
    seconds = best_time(lambda: summarise_pixels(*batch).to("cpu"), 10) / 64
    return Row(
        "Summarise a KITTI frame on the GPU", "", None, seconds, f"{1 / seconds:,.0f} frames/s"
    )


def _thresholds() -> Row:
    frames = [street_like(1, seed) for seed in range(10)] * 20
    scores = np.concatenate(
        [1 - maps.gather(1, truth[None].long()).numpy().ravel() for maps, truth in frames]
    )
    groups = [group_of(name, is_dynamic(name)) for name in CITYSCAPES]
    rule = Sets(Task.SEGMENTATION, CITYSCAPES, groups)
    summary = Summary.join([summarise_pixels(*frame) for frame in frames[:10]] * 20)
    evidence = Evidence.of_frames(rule.losses(summary))
    split = torch.ones(1, 200, dtype=torch.bool)
    ours = best_time(
        lambda: calibrate(rule, evidence, splits=split).levels([0.07], evidence.signals), 30
    )
    theirs = best_time(lambda: np.quantile(scores, 0.93, method="higher"), 2)
    return Row("Thresholds for a new α and split, 200 frames", "numpy.quantile", theirs, ours)


def _classification() -> Iterator[Row]:
    from mapie.classification import SplitConformalClassifier

    from tests.conformal.test_against_mapie import PassThrough

    random = torch.Generator().manual_seed(0)
    labels = torch.arange(50_000) % 1000
    logits = 2 * torch.randn(50_000, 1000, generator=random)
    logits[torch.arange(50_000), labels] += 8
    (known, new), known_labels = logits.softmax(1).chunk(2), labels[:25_000]

    def with_mapie() -> object:
        model = PassThrough().fit(known.numpy(), known_labels.numpy())
        mapie = SplitConformalClassifier(model, 0.9, prefit=True)
        return mapie.conformalize(known.numpy(), known_labels.numpy()).predict_set(new.numpy())

    def with_torchcp() -> object:
        from torchcp.classification.predictor import SplitPredictor
        from torchcp.classification.score import LAC

        predictor = SplitPredictor(LAC("identity"))
        predictor.calculate_threshold(known, known_labels, 0.1)
        return predictor.predict_with_logits(new)

    ours = best_time(lambda: cpviz.calibrate_probabilities(known, known_labels).apply(new))
    work = "Classification sets, 50,000 × 1,000"
    yield Row(work, "MAPIE", best_time(with_mapie, 2), ours)
    if importlib.util.find_spec("torchcp"):
        yield Row(work, "TorchCP", best_time(with_torchcp), ours)


def run() -> Iterator[Row]:
    if torch.cuda.is_available():
        yield _summaries_on_gpu()
        return
    yield _summaries()
    yield _thresholds()
    yield from _classification()
