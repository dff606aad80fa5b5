"""Masks and boxes in one dataset, each with its own classes."""

import numpy as np
import pytest

from cpviz.core.choices import Task
from cpviz.data.class_file import ClassFile, ClassQuestion, read_class_file, write_class_file
from cpviz.data.layouts import open_dataset
from cpviz.data.lending import open_with_lent_classes
from tests.data.samples import kitti_object, kitti_row, named_boxes, save, save_all, stripes
from tests.data.test_box_formats import CAR, YOLO_ROW, coco, voc

MASK = stripes(1, 0, 0, 1)
BOTH = {"images/a.png": None, "masks/a.png": MASK, "labels/a.txt": YOLO_ROW}
FOR_MASKS = "[classes]\nvehicle = 0\nsky = 1"


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "names: [bus, car]"},
        {"data.yaml": "val: images\nnames: [bus, car]"},
        {"labels/classes.txt": "bus\ncar"},
    ],
)
def test_each_takes_its_own_list(tmp_path, files):
    root = save_all(tmp_path / "data", BOTH | files)
    waiting = open_dataset(root)
    assert (named_boxes(waiting), waiting.mask_classes) == (CAR, ())
    with pytest.raises(ClassQuestion, match="The masks in"):
        waiting.require(Task.SEGMENTATION)
    dataset = open_dataset(root, class_file=save(tmp_path / "answers.toml", FOR_MASKS))
    assert (named_boxes(dataset), dataset.mask_classes) == (CAR, ("vehicle", "sky"))


def test_the_masks_names_are_never_given_to_boxes(tmp_path):
    root, answers = save_all(tmp_path / "data", BOTH), save(tmp_path / "answers.toml", FOR_MASKS)
    dataset = open_dataset(root, class_file=answers)
    assert (dataset.mask_classes, dataset.object_classes) == (("vehicle", "sky"), ())
    assert (dataset.question.values, dataset.question.is_about_boxes_alone) == ((1,), True)
    write_class_file(answers, ClassFile(read_class_file(answers).names, box_names={1: "car"}))
    assert named_boxes(open_dataset(root, class_file=answers)) == CAR


def test_one_list_serves_both_only_where_the_masks_bear_it_out(tmp_path):
    with pytest.raises(ClassQuestion, match="may be the boxes' list"):
        open_dataset(save_all(tmp_path, BOTH | {"classes.txt": "road\ncar"}))
    dataset = open_dataset(save_all(tmp_path, {"masks/a.png": 1 - MASK}))
    assert (named_boxes(dataset), dataset.mask_classes) == (CAR, ("road", "car"))


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("images/a.png", "masks/a.png"),
        ("images/val/a.png", "masks/val/a.png"),
        ("val/a.png", "annotations/val/a.png"),
        ("a.png", "a_mask.png"),
    ],
)
def test_masks_beside_a_coco_file(tmp_path, picture, mask):
    waiting = open_dataset(save_all(tmp_path, {picture: None, mask: MASK, "all.json": coco({})}))
    assert (len(waiting), named_boxes(waiting), waiting.question.values) == (1, CAR, (0, 1))
    dataset = open_dataset(save_all(tmp_path, {"classes.txt": "road\nsky"}))
    assert (named_boxes(dataset), dataset.mask_classes) == (CAR, ("road", "sky"))
    assert np.array_equal(dataset.entries[0].load().mask, MASK)


def test_a_lent_class_file_serves_only_the_data_that_it_fits(tmp_path):
    def classes(name, files, lent='dynamic = ["sky"]\n' + FOR_MASKS):
        root, file = save_all(tmp_path / name, files), save(tmp_path / "lent.toml", lent)
        dataset = open_with_lent_classes(lambda path: open_dataset(root, class_file=path), file)
        return dataset.mask_classes + dataset.object_classes

    yolo = {"a.png": None, "a.txt": YOLO_ROW}
    kitti_object(tmp_path / "kitti", kitti_row())
    assert classes("bare", yolo) == ("vehicle", "sky")
    assert classes("named", yolo | {"classes.txt": "bus\ncar"}) == ("bus", "car")
    assert classes("voc", {"a.png": None, "a.xml": voc()}) == ("car",)
    assert classes("kitti", {})[:2] == ("Car", "Pedestrian")
    assert classes("kitti", {}, "[classes]\nCar = 0") == ("Car",)
