"""A source that costs next to nothing, and as many small frames as it takes."""

import os
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import PIL.Image
import torch
import xxhash
from torch.nn.functional import interpolate

from cpviz.core.choices import Task
from cpviz.core.classes import CITYSCAPES
from cpviz.core.predictions import PixelPrediction
from cpviz.data.masks import CITYSCAPES_IDS
from cpviz.models.recipe import Recipe
from cpviz.scoring.sources.source import Identity, PredictionSource

_SCENES = 64
_IDS = np.array([value for value, index in CITYSCAPES_IDS.class_of_value if index >= 0], np.uint8)


@cache
def _logits(scene, size_hw):
    coarse = torch.randn(1, len(CITYSCAPES), 3, 4, generator=torch.Generator().manual_seed(scene))
    return interpolate(5 * coarse, size_hw, mode="bilinear")[0]


@cache
def _prediction(scene):
    embedding = torch.randn(384, generator=torch.Generator().manual_seed(scene))
    return _logits(scene, (24, 32)).softmax(0), embedding


def _scene_of(image):
    return xxhash.xxh32_intdigest(image.tobytes()) % _SCENES


@dataclass(frozen=True)
class StandIn(PredictionSource):
    """Segments `write_frames`'s pictures well, into 19 classes and at half their size."""

    device: str = "cpu"
    seen: list = field(default_factory=list, compare=False)
    """The name of each frame that it was run on."""

    embeds = True
    identity = Identity(Task.SEGMENTATION, "stand-in", "1", CITYSCAPES, recipe=Recipe(compact=True))

    @classmethod
    def accepts(cls, model):
        return isinstance(model, cls)

    @classmethod
    def task_of(cls, model):
        return Task.SEGMENTATION

    @classmethod
    def open(cls, task, model, dataset):
        return model

    def predict(self, entries, frames, seeds):
        self.seen.extend(entry.name for entry in entries)
        made = (_prediction(_scene_of(frame.image)) for frame in frames)
        return [PixelPrediction(*(each.to(self.device) for each in both)) for both in made]


def write_frames(folder, count, first=0):
    """64 × 48 PNGs in KITTI's semantics layout. Many frames' masks are links to one file."""
    # It imports transformers, which a benchmark's fresh process would count as its memory.
    from tests.streets import photo

    images, masks = (folder / "training" / kind for kind in ("image_2", "semantic"))
    images.mkdir(parents=True)
    masks.mkdir()
    written = {}
    for number in range(first, first + count):
        image, name = photo(number), f"{number:06d}_10.png"
        PIL.Image.fromarray(image).save(images / name, compress_level=1)
        scene = _scene_of(image)
        if count > _SCENES and scene in written:
            os.link(written[scene], masks / name)
        else:
            truth = _logits(scene, (48, 64)) + 0.2 * _logits(scene + _SCENES, (48, 64))
            PIL.Image.fromarray(_IDS[truth.argmax(0).numpy()]).save(masks / name)
            written[scene] = masks / name
    return folder
