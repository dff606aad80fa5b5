from dataclasses import replace

import numpy as np
import pytest

from cpviz.core.choices import Task
from cpviz.core.classes import CITYSCAPES
from cpviz.core.storage import ASSETS
from cpviz.data.class_file import ClassQuestion
from cpviz.data.formats.imagenet import imagenet_index
from cpviz.data.kinship import Kinship
from cpviz.data.layouts import open_dataset, open_pictures
from cpviz.data.signature import same_picture
from tests.data.samples import named_boxes, save
from tests.data.test_signature import half_size_jpeg, signatures


@pytest.mark.parametrize(
    ("name", "layout", "count"),
    [
        ("kitti_semantics", "KITTI semantics", 160),
        ("kitti_object", "KITTI object", 101),
        ("kitti_tracking", "KITTI tracking", 154),
        ("kitti_raw", "KITTI raw", 20),
        ("dawn_fog", "Pascal VOC", 100),
    ],
)
def test_every_frame_loads(real_data, name, layout, count):
    dataset = open_dataset(real_data / name)
    assert (dataset.name, dataset.layout) == (name, layout)
    assert len(dataset.labelled(Task.DETECTION)) == len(dataset) == count
    assert sum(len(entry.load().objects) for entry in dataset.entries) > 2 * count


def test_instance_boxes_hold_their_class(real_data):
    dataset = open_dataset(real_data / "kitti_semantics")
    for index in range(0, 160, 20):
        mask = dataset.entries[index].load().mask
        for name, corners, _ in named_boxes(dataset, index):
            left, top, right, bottom = map(int, corners)
            assert (mask[top:bottom, left:right] == CITYSCAPES.index(name)).any()


def test_projected_tracklets_match_the_tracking_labels_of_that_drive(real_data):
    raw, tracking = (open_dataset(real_data / name) for name in ("kitti_raw", "kitti_tracking"))
    for index in (0, 10, 19):
        # Tracking's pedestrians have boxes drawn by hand.
        projected, labelled = (
            sorted(box for name, box, _ in named_boxes(dataset, index) if name != "Pedestrian")
            for dataset in (raw, tracking)
        )
        assert projected
        assert np.allclose(projected, labelled, atol=1.5)


def test_dawns_yolo_labels_need_a_class_file_and_then_match_its_voc(real_data, tmp_path):
    folder = real_data / "dawn_fog/Fog_YOLO_darknet"
    with pytest.raises(ClassQuestion, match="ids 1, 2, 3, 4, 6, 8"):
        open_dataset(folder)
    ids = "[classes]\nperson = 1\nbicycle = 2\ncar = 3\nmotorcycle = 4\nbus = 6\ntruck = 8"
    yolo = open_dataset(folder, class_file=save(tmp_path / "dawn.toml", ids))
    voc = open_dataset(folder.parent)
    for index in range(0, 100, 10):
        for ours, theirs in zip(named_boxes(yolo, index), named_boxes(voc, index), strict=True):
            assert ours[0] == theirs[0]
            assert ours[1] == pytest.approx(theirs[1], abs=1.01)


def test_camvid_asks_for_its_classes(real_data):
    with pytest.raises(ClassQuestion) as asked:
        open_dataset(real_data / "camvid/day")
    assert asked.value.values == tuple(range(12))
    dataset = open_dataset(real_data / "camvid/day", class_file=ASSETS / "classes/camvid.toml")
    bottom = dataset.entries[0].load().mask[-40:].ravel()
    assert len(dataset) == 102
    assert dataset.mask_classes[np.bincount(bottom[bottom >= 0]).argmax()] == "road"


def test_imagenet_folders_are_in_the_classifiers_order(real_data):
    classes = open_dataset(real_data / "imagenet_sample").image_classes
    assert [imagenet_index(name) for name in classes] == list(range(1000))


def test_signatures_tell_neighbouring_frames_from_copies(real_data):
    images = [entry.load().image for entry in open_dataset(real_data / "kitti_raw").entries]
    again = open_dataset(real_data / "kitti_tracking").entries[:20]
    for copies in (map(half_size_jpeg, images), (entry.load().image for entry in again)):
        same = same_picture(signatures(images), signatures(copies))
        assert np.array_equal(same, np.eye(20, dtype=bool))


@pytest.mark.parametrize(
    ("name", "is_drive"),
    [
        *((name, True) for name in ("camvid/day", "camvid/dusk", "kitti_tracking")),
        *((name, False) for name in ("kitti_object", "kitti_semantics", "dawn_fog")),
        ("imagenet_sample", False),
    ],
)
def test_drives_are_told_from_independent_frames(real_data, name, is_drive):
    entries = [replace(each, sequence=None) for each in open_pictures(real_data / name).entries]
    found = signatures(entry.load().image for entry in entries[:160])
    for count in (10, 20, 50, 160):
        assert Kinship.of_frames(entries[:count], found[:count]).has_neighbours == is_drive
