"""Frames whose every mistake can be counted by eye."""

from dataclasses import replace

import numpy as np
import torch

from cpviz.analysis.causes import with_places
from cpviz.analysis.failures import Failures
from cpviz.analysis.kinds import Looks
from cpviz.analysis.mistakes import Mistakes
from cpviz.conformal.grid import probability_level
from cpviz.conformal.rules.box_sets import BoxSets
from cpviz.conformal.rules.pixel_sets import Sets
from cpviz.conformal.summaries.boxes import summarise_boxes
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.core.choices import Task
from cpviz.core.objects import Objects
from cpviz.core.predictions import BoxPrediction
from cpviz.data.scenes import generated_scenes
from cpviz.evaluation.results import Omissions

CLASSES = ("road", "sky", "car")
ROAD, SKY, CAR = (0.9, 0.05, 0.05), (0.05, 0.9, 0.05), (0.05, 0.05, 0.9)
ROAD_OR_SKY = (0.55, 0.4, 0.05)
TRUTH = [[0, 0, 2, 2], [1, 1, 1, 2]]
SAID = [[ROAD, ROAD_OR_SKY, ROAD, CAR], [SKY, ROAD, ROAD, ROAD_OR_SKY]]


def pixel_mistakes(said=SAID, truth=TRUTH, rule=None, level=None):
    """Frames of four pixels. Sets hold each class with a probability of 0.2."""
    rule = rule or Sets(Task.SEGMENTATION, CLASSES, ("static", "static", "vehicles"))
    probabilities = torch.tensor(said).transpose(1, 2)[:, :, None]
    summary = summarise_pixels(probabilities, torch.tensor(truth)[:, None])
    level = level or int(probability_level(torch.tensor(0.2)))
    levels = torch.full((len(said), len(rule.constraints)), level)
    return Mistakes.of(rule, summary, levels, range(len(said)))


def box_mistakes(kind=BoxSets, labelled=True):
    """At a threshold of 0.3: a car found, a person taken for a car, a faint car, a person with no
    box, and a false person."""
    true = np.array([[0, 0, 50, 50], [100, 0, 120, 30], [200, 0, 300, 100], [400, 0, 440, 170]])
    boxes = [*true[:3].tolist(), [600, 0, 640, 90]]
    scores = [[0.9, 0.1], [0.6, 0.5], [0.1, 0.05], [0.1, 0.7]]
    known = {"occlusion": np.array([0, 1, 2, 0]), "distance_m": np.float32([10, 40, 20, np.nan])}
    objects = replace(objects_of(true, [0, 1, 0, 1]), **known)
    return mistakes_of(boxes, scores, objects if labelled else None, kind)


def objects_of(xyxy, classes):
    none = np.zeros(len(classes), int)
    return Objects(np.float32(xyxy), np.array(classes), none.astype(bool), none)


def mistakes_of(boxes, scores, objects, kind=BoxSets):
    xyxy, scores = torch.tensor(boxes).float().reshape(-1, 4), torch.tensor(scores).reshape(-1, 2)
    prediction = BoxPrediction(xyxy, scores, torch.zeros(0))
    summary = with_places(summarise_boxes(xyxy, scores, objects), prediction, objects)
    rule = kind(Task.DETECTION, ("car", "person"), ("static", "static"))
    return Mistakes.of(rule, summary, probability_level(torch.tensor([[0.3]])), [0])


def failures_of(mistakes, in_clear=None, classes=None):
    boxes = "occlusion" in mistakes.items
    task, usual = (Task.DETECTION, ("car", "person")) if boxes else (Task.SEGMENTATION, CLASSES)
    entries = generated_scenes(12).entries
    entries = [replace(each, condition=("fog", "sun")[at % 2]) for at, each in enumerate(entries)]
    more = Omissions(), Looks({}, False), np.arange(12)
    return Failures(task, classes or usual, entries, mistakes, in_clear, 0, *more)
