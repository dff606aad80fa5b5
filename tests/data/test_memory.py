from dataclasses import replace

import numpy as np
import pytest

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.data.boxes import Box, to_objects
from cpviz.data.dataset import Frame
from cpviz.data.memory import dataset_from_frames
from tests.data.samples import HEIGHT, WIDTH, picture, stripes

SIZE = WIDTH, HEIGHT
FRAME = Frame("a", picture(), stripes(0, 1), to_objects([Box((20, 10, 80, 50), 0)], SIZE, SIZE))
CLASSES = {"mask_classes": ["road", "car"], "object_classes": ["car"]}


def test_frames_become_entries():
    frames = [FRAME, replace(FRAME, name="b"), replace(FRAME, name="c", mask=stripes(1, 0))]
    entries = dataset_from_frames(frames, sequence="drive", **CLASSES).entries
    assert entries[0].labelled == {Task.SEGMENTATION, Task.DETECTION}
    assert (entries[2].sequence, entries[2].position) == ("drive", 2)
    assert entries[0].load().mask.dtype == np.int16
    assert entries[0].fingerprint() == entries[1].fingerprint() != entries[2].fingerprint()


def test_large_frames_are_scaled_with_their_labels(monkeypatch):
    monkeypatch.setattr("cpviz.data.io.images.WORKING_PIXELS", 80 * 48)
    frame = dataset_from_frames([FRAME], **CLASSES).entries[0].load()
    assert (frame.image.shape, frame.mask.shape, frame.original_wh) == ((48, 80, 3), (48, 80), SIZE)
    assert frame.objects.xyxy.tolist() == [[10, 5, 40, 25]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": picture() / 255}, "Pass uint8"),
        ({"mask": stripes(0, 1)[1:]}, "160×95"),
        ({"mask": stripes(0, 255)}, "from 0 to 255"),
        ({"image_class": 0}, "the 0 classes"),
        ({}, "2 frames are called 'a'"),
    ],
)
def test_bad_frames_are_named(changes, message):
    with pytest.raises(CpvizError, match=message):
        dataset_from_frames([FRAME, replace(FRAME, **changes)], **CLASSES)
