"""Findings over generated scenes, with made-up predictions in the cache, so that no model runs."""

from dataclasses import dataclass

import torch
from torch.nn.functional import avg_pool2d, interpolate, one_hot

from cpviz.core.choices import METHODS, Task
from cpviz.core.classes import CITYSCAPES
from cpviz.core.predictions import BoxPrediction, PixelPrediction
from cpviz.data.scenes import generated_scenes
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.findings import Findings
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.study import Study
from cpviz.scoring.records import Record, prediction_to_bytes
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.scoring.setups import Setup
from cpviz.scoring.store import store
from tests.models import tiny

SCENES = generated_scenes(40, (311, 95))
ENTRY = SCENES.entries[0]
BOX_CLASSES = ("car", "truck", "person", "cyclist")
_SEED = 4242
"""Keeps these predictions apart from those that other tests cache for the same tiny models."""
_FALSE_BOXES = 40


def _pixels(frame, classes, random):
    truth = torch.tensor(frame.mask).long().clamp(min=0)
    size = [side // 3 for side in truth.shape]
    coarse = interpolate(truth[None, None].float(), size)[0, 0].long()
    evidence = avg_pool2d(one_hot(coarse, classes).movedim(-1, 0).float(), 3, 1, 1)
    noise = interpolate(torch.randn(1, classes, 6, 20, generator=random), size, mode="bicubic")[0]
    return PixelPrediction((6 * evidence + 2.2 * noise).softmax(0), torch.ones(4))


def _boxes(frame, classes, random):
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


def stage_prediction(scorer, shot):
    frame, key = scorer.frame(shot), scorer.key(shot)
    random = torch.Generator().manual_seed(int(frame.image.sum()))
    make = _boxes if scorer.card.task is Task.DETECTION else _pixels
    prediction = make(frame, len(scorer.labelling.classes), random)
    store("records").put(key, Record.of(scorer.card.task, frame, prediction).to_bytes())
    store("predictions").put(key, prediction_to_bytes(prediction))


@dataclass
class Staged:
    findings: Findings

    def __post_init__(self):
        self.scorer = self.findings.plan.scorer
        self.stored = self.findings.stored(METHODS[self.scorer.card.task])

    def inspect(self, entry=ENTRY, method=None):
        shot, stored = Shot(entry), self.stored.using(method or self.stored.method)
        return Inspection(self.scorer, shot, self.scorer.view(shot), stored, own_frames=True)


def stage(folder, dataset, task, classes=None):
    """Calibrate on half of `dataset`. A tiny model under `folder` only lends its classes."""
    folder = folder / task
    if not folder.exists():
        if task is Task.DETECTION:
            tiny.save_detector(folder, classes or BOX_CLASSES)
        else:
            tiny.save_segmenter(folder, classes or CITYSCAPES)
    setup = Setup(task, str(folder), seed=_SEED)
    scorer = Scorer.of(setup, dataset)
    for shot in map(Shot, dataset.entries):
        if not scorer.has_view(shot):
            stage_prediction(scorer, shot)
    return Staged(Study(Experiment(dataset, setup)).run())
