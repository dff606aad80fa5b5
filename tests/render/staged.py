"""Evaluations of generated scenes with made-up predictions, so that no model runs."""

from dataclasses import dataclass, replace

import torch
from torch.nn.functional import avg_pool2d, interpolate, one_hot

from cpviz.conformal.rules import rules_for
from cpviz.core.choices import Task
from cpviz.core.classes import CITYSCAPES
from cpviz.core.predictions import BoxPrediction, PixelPrediction
from cpviz.data.scenes import generated_scenes
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.running import evaluate
from cpviz.scoring.scorer import Shot
from cpviz.scoring.sources.source import Identity, PredictionSource

SCENES = generated_scenes(40, (311, 95))
ENTRY = SCENES.entries[0]
BOX_CLASSES = ("car", "truck", "person", "cyclist")
MODEL_FOLDER = "private-folder"
MODELS = {task: f"/{MODEL_FOLDER}/made-up-{task}" for task in (Task.SEGMENTATION, Task.DETECTION)}
_CLASSES = {Task.SEGMENTATION: CITYSCAPES, Task.DETECTION: BOX_CLASSES}
_FALSE_BOXES = 40


def _pixels(frame, random, classes):
    truth = torch.tensor(frame.mask).long().clamp(min=0)
    size = [side // 3 for side in truth.shape]
    coarse = interpolate(truth[None, None].float(), size)[0, 0].long()
    evidence = avg_pool2d(one_hot(coarse, classes).movedim(-1, 0).float(), 3, 1, 1)
    noise = interpolate(torch.randn(1, classes, 6, 20, generator=random), size, mode="bicubic")[0]
    return PixelPrediction((6 * evidence + 2.2 * noise).softmax(0), torch.ones(4))


def _boxes(frame, random, classes):
    true_xyxy = torch.tensor(frame.objects.xyxy)
    sides = (true_xyxy[:, 2:] - true_xyxy[:, :2]).repeat(1, 2)
    found = true_xyxy + 0.03 * sides * torch.randn(true_xyxy.shape, generator=random)
    size = torch.tensor(frame.image.shape[1::-1])
    corners = 0.8 * size * torch.rand(_FALSE_BOXES, 2, generator=random)
    false = torch.cat([corners, corners + size * torch.tensor([0.06, 0.15])], 1)
    scores = 0.3 * torch.rand(len(found) + _FALSE_BOXES, classes, generator=random) ** 12
    true_class = torch.tensor(frame.objects.class_id).clamp(min=0)
    scores[torch.arange(len(found)), true_class] = torch.rand(len(found), generator=random)
    order = scores.amax(1).argsort(descending=True)
    return BoxPrediction(torch.cat([found, false])[order], scores[order], torch.ones(4))


@dataclass(frozen=True)
class MadeUp(PredictionSource):
    """The truth with noise. Once this is imported, any front end takes MODELS."""

    own_task: Task
    classes: tuple[str, ...]

    @classmethod
    def accepts(cls, model):
        return model in MODELS.values()

    @classmethod
    def task_of(cls, model):
        return Task(model.rpartition("-")[2])

    @classmethod
    def open(cls, task, model, dataset):
        return cls(task, _CLASSES[task])

    @property
    def identity(self):
        return Identity(self.own_task, MODELS[self.own_task], "1", self.classes)

    def predict(self, entries, frames, seeds):
        make = _boxes if self.task is Task.DETECTION else _pixels
        randoms = (torch.Generator().manual_seed(int(each.image.sum())) for each in frames)
        return [make(*each, len(self.classes)) for each in zip(frames, randoms, strict=True)]


class Staged:
    def __init__(self, evaluation):
        self.evaluation, self.scorer = evaluation, evaluation.sample.scorers[0]
        self.calibration = evaluation.calibration_with(list(rules_for(self.scorer.task)))

    def inspect(self, entry=ENTRY, method="sets"):
        return Inspection.of(self.scorer.scored(Shot(entry)), self.calibration.using(method))

    def borrowed(self):
        """The first frame, under a calibration that does not know it."""
        own = self.calibration
        stranger = replace(own, signatures=own.signatures[:0], roles=own.roles[:0])
        return replace(self.inspect(), calibration=stranger)


def stage(dataset, task, classes=None):
    """Calibrate on half of `dataset`."""
    source = MadeUp(task, tuple(classes or _CLASSES[task]))
    return Staged(evaluate(Experiment(dataset, source, splits=1)))
