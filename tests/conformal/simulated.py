"""Made-up model outputs whose statistics are known."""

import numpy as np
import torch

from cpviz.conformal.calibrator import Evidence
from cpviz.conformal.shift.methods import Signals
from cpviz.conformal.summaries.boxes import summarise_boxes
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.choices import Task
from cpviz.core.objects import Objects

CLASSES = ("road", "sky", "car", "person")
GROUPS = ("static", "static", "vehicles", "people")


def for_pixels(rule, groups=GROUPS, **options):
    return rule(Task.SEGMENTATION, CLASSES[: len(groups)], groups, **options)


def for_boxes(rule, classes=1):
    return rule(Task.DETECTION, ("car", "bus")[:classes], ["vehicles"] * classes)


def noisy_pixels(frames=40, size=(12, 16), classes=4, seed=0, signal=2.0):
    """Probabilities and masks, with frames that differ in difficulty and some void pixels."""
    random = torch.Generator().manual_seed(seed)
    truth = torch.randint(classes, (frames, *size), generator=random)
    skill = signal * (0.5 + torch.rand(frames, 1, 1, 1, generator=random))
    logits = 1.5 * torch.randn(frames, classes, *size, generator=random)
    logits += skill * torch.nn.functional.one_hot(truth, classes).movedim(-1, 1)
    void = torch.rand(truth.shape, generator=random) < 0.1
    return logits.softmax(1), truth.masked_fill(void, -1)


def correlated_pixels(frames, seed=0):
    """Every pixel of a frame is wrong by the same amount: a frame is worth one observation."""
    chance = 0.02 + 0.2 * torch.rand(frames, 1, 1, 1, generator=torch.Generator().manual_seed(seed))
    truth = torch.arange(4).repeat(frames, 4, 1)
    is_true, is_top = (
        torch.arange(4)[:, None, None] == each[:, None] for each in (truth, 3 - truth)
    )
    return is_true * chance + is_top * (1 - chance), truth


def objects(xyxy, class_id, ignored=None, dont_care=()):
    return Objects(
        np.array(xyxy, np.float32).reshape(-1, 4),
        np.array(class_id, np.int64),
        np.array(ignored or [False] * len(class_id), bool),
        np.zeros(len(class_id), np.int64),
        np.array(dont_care, np.float32).reshape(-1, 4),
    )


def correlated_boxes(frames, seed=0):
    """All objects of a frame get the same score, and boxes too small by the same share."""
    true_xyxy = torch.tensor([[100.0 * at, 0, 100 * at + 50, 50] for at in range(40)])
    summaries = []
    for score, shrink in np.random.default_rng(seed).uniform(0.01, 0.99, (frames, 2)).tolist():
        xyxy = true_xyxy + 7 * shrink * torch.tensor([1, 1, -1, -1])
        truth = objects(true_xyxy.tolist(), [0] * 40)
        summaries.append(summarise_boxes(xyxy, torch.full((40, 1), score), truth))
    return Summary.join(summaries)


def evidence_of(rule, summary, **signals):
    blank = {"difficulty": torch.zeros(summary.frames, device=summary.device)}
    return Evidence.of_frames(rule.losses(summary), Signals(**blank | signals))


def overall(measured):
    """Each metric over all frames, at the first α."""
    metrics = measured.metrics.items()
    return {name: float(top[0].sum() / bottom[0].sum()) for name, (top, bottom) in metrics}
