"""Polygons and run lengths give masks."""

import base64
import io
import json

import numpy as np
import PIL.Image
import pytest
from pycocotools import mask as coco_mask

from cpviz.core.choices import Task
from cpviz.core.classes import VOID
from cpviz.core.errors import FrameError
from cpviz.data.layouts import open_dataset
from tests.data.samples import HEIGHT, WIDTH, first_frame, named_boxes, save_all
from tests.data.test_box_formats import BOX, CAR, YOLO_ROW, coco

INSIDE = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
INSIDE[24:72, 40:120] = 1
CORNERS = [[40, 24], [120, 24], [120, 72], [40, 72]]
POLYGON = np.ravel(CORNERS).tolist()
YOLO_POLYGON = "1 .25 .25 .75 .25 .75 .75 .25 .75\n"
RUNS = [40 * HEIGHT + 24, *[48, 48] * 79, 48, 24 + 40 * HEIGHT]


def labelme(*shapes):
    shapes = [{"label": "car", "points": CORNERS, "group_id": None} | shape for shape in shapes]
    return json.dumps(
        {"shapes": shapes, "imageData": None, "imageWidth": WIDTH, "imageHeight": HEIGHT}
    )


def rle(counts):
    return {"segmentation": {"size": [HEIGHT, WIDTH], "counts": counts}}


def patch():
    PIL.Image.new("L", (80, 48), 1).save(content := io.BytesIO(), "PNG")
    return base64.b64encode(content.getvalue()).decode()


def named_pixels(dataset, index=0):
    return np.array([*dataset.mask_classes, "void"])[dataset.entries[index].load().mask]


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": YOLO_POLYGON, "classes.txt": "bus\ncar"},
        {"c.json": coco({"segmentation": [POLYGON, [1, 2]]})},
        {"c.json": coco({"segmentation": POLYGON})},
        {"c.json": coco(rle(RUNS))},
        {"c.json": coco(rle(coco_mask.encode(INSIDE)["counts"].decode()))},
        {"a.json": labelme({}, {"shape_type": "point", "points": [[3, 3]], "label": "x"})},
        {"labels/a.json": labelme({"shape_type": "mask", "points": CORNERS[::2], "mask": patch()})},
        {
            "a.json": labelme(
                {"points": [[40, 24], [80, 24], [80, 72], [40, 72]], "group_id": 0},
                {"points": [[80, 24], [120, 24], [120, 72], [80, 72]], "group_id": 0},
            )
        },
    ],
)
def test_every_form_gives_the_same_mask_and_box(tmp_path, files):
    dataset = open_dataset(save_all(tmp_path, {"a.png": None} | files))
    assert np.array_equal(named_pixels(dataset), np.where(INSIDE, "car", "background"))
    assert named_boxes(dataset) == CAR


def test_a_small_object_covers_a_large_one_and_a_bare_box_is_not_judged(tmp_path):
    rows = YOLO_POLYGON + "0 0 0 1 0 1 1 0 1\n1 .1 .1 .1 .1"
    files = {"a.txt": rows, "b.txt": YOLO_ROW, "classes.txt": "bus\ncar"}
    dataset = open_dataset(save_all(tmp_path, dict.fromkeys(["a.png", "b.png", "c.png"]) | files))
    assert named_pixels(dataset)[[48, 90, 10], [80, 80, 16]].tolist() == ["car", "bus", "void"]
    assert [entry.name for entry in dataset.labelled(Task.SEGMENTATION)] == ["a", "c"]
    assert set(named_pixels(dataset, 2).ravel()) == {"background"}


def test_boxes_alone_give_no_masks(tmp_path):
    for name, text in {
        "c": coco({"segmentation": [[]]}),
        "a": labelme({"shape_type": "rectangle"}),
    }.items():
        dataset = open_dataset(save_all(tmp_path / name, {"a.png": None, f"{name}.json": text}))
        assert (named_boxes(dataset), dataset.mask_classes) == (CAR, ())


def test_cvats_painted_masks_are_masks(tmp_path):
    files = {"a.png": None, "c.json": coco(rle(RUNS) | {"iscrowd": 1})}
    dataset = open_dataset(save_all(tmp_path, files))
    assert np.array_equal(named_pixels(dataset) == "car", INSIDE)
    assert (dataset.labelled(Task.DETECTION), "crowd" in dataset.notes[0]) == ((), True)


def test_labelmes_circles_and_special_labels(tmp_path):
    circle = {"shape_type": "circle", "points": [[20, 20], [20, 30]]}
    files = {"a.png": None, "a.json": labelme(circle, {"label": "__ignore__"})}
    frame = first_frame(save_all(tmp_path, files))
    assert frame.objects.xyxy.tolist() == [[10, 10, 30, 30]]
    assert frame.objects.dont_care_xyxy.tolist() == [BOX]
    assert np.array_equal(frame.mask == VOID, INSIDE)
    assert (frame.mask == 0).sum() == pytest.approx(100 * np.pi, abs=10)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.json", coco(rle([5, 9])), "RLE mask is faulty"),
        ("c.json", coco({"segmentation": [[1, 2, 3]]}), "odd count"),
        ("c.json", coco({"segmentation": [[0, 0, 160, 96] * 9000]}), "too long"),
        ("c.json", coco({"segmentation": {"counts": "a"}}), "'size' is missing"),
        ("a.json", labelme({"points": [[1]]}), "not a LabelMe file"),
        ("a.json", labelme({"shape_type": "mask", "mask": "abcd"}), "faulty mask shape"),
        ("a.json", labelme({"shape_type": "cuboid"}), "unknown shape_type 'cuboid'"),
    ],
    ids=range(7),
)
def test_a_bad_outline_fails_its_frame(tmp_path, name, text, message):
    with pytest.raises(FrameError, match=f"{name}.*{message}"):
        first_frame(save_all(tmp_path, {"a.png": None, name: text}))
