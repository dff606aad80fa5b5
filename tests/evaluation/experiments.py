"""Experiments with the tiny models."""

from cpviz.core.choices import Mode, Task
from cpviz.data.dataset import Dataset
from cpviz.data.layouts import open_dataset
from cpviz.evaluation.experiment import Experiment
from cpviz.scoring.sources.model import ModelSource
from tests.streets import tiny_model


def experiment(data, task=Task.SEGMENTATION, mode=Mode.VANILLA, **options):
    dataset = data if isinstance(data, Dataset) else open_dataset(data)
    return Experiment(dataset, ModelSource.open(task, tiny_model(task), mode=mode), **options)
