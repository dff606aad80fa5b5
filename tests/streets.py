"""Small labelled datasets on disk, and tiny models to run on them."""

import functools
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image

from cpviz.core.choices import Task
from cpviz.data.signature import image_signature
from cpviz.models.training.head import load_head, save_head
from tests.models import tiny

_ROAD, _SKY, _CAR = 7, 23, 26


def photo(seed):
    """Textured like a photograph, so that its signature survives re-encoding."""
    noise = np.random.default_rng(seed).integers(0, 256, (24, 32, 3), np.uint8)
    return np.asarray(PIL.Image.fromarray(noise).resize((64, 48), PIL.Image.Resampling.BILINEAR))


def write_streets(folder, count=12, first=1):
    """KITTI's semantics layout: sky over road, with one car."""
    for index in range(first, first + count):
        semantic = np.full((48, 64), _ROAD, np.uint8)
        semantic[:16] = _SKY
        semantic[12:44, index % 20 : index % 20 + 36] = _CAR
        instance = semantic.astype(np.uint16) * 256 + (semantic == _CAR)
        arrays = {"image_2": photo(index), "semantic": semantic, "instance": instance}
        for kind, array in arrays.items():
            (folder / "training" / kind).mkdir(parents=True, exist_ok=True)
            PIL.Image.fromarray(array).save(folder / "training" / kind / f"{index:06d}_10.png")
    return folder


def write_class_folders(folder, names=("cat", "dog", "fox"), each=10):
    for number, name in enumerate(names):
        (folder / name).mkdir(parents=True)
        for index in range(each):
            picture = tiny.picture(seed=1 + number * each + index)
            PIL.Image.fromarray(picture).save(folder / name / f"{index}.png")
    return folder


@functools.cache
def tiny_model(task):
    """The segmenter counts as fitted on `photo(0)`."""
    save = {
        Task.SEGMENTATION: tiny.save_dinov2,
        Task.DETECTION: tiny.save_owlvit,
        Task.CLASSIFICATION: tiny.save_classifier,
    }[task]
    path = save(Path(os.environ["CPVIZ_HOME"]) / f"tiny-{task}")
    if task is Task.SEGMENTATION:
        save_head(replace(load_head(path), fitted_on=image_signature(photo(0))[None]), path)
    return str(path)
