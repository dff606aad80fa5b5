"""Nothing is passed over in silence, and companion files are found where tools put them."""

import json

import numpy as np
import pytest

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.data.layouts import open_dataset, open_pictures
from tests.data.samples import named_boxes, picture, save_all, stripes
from tests.data.test_box_formats import CAR, YOLO_ROW, coco, voc
from tests.data.test_tool_exports import names

IDS = stripes(0, 1)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("via.json", '{"a": {"regions": [{"shape_attributes": 1}]}}', "from the VGG Image"),
        ("annotations.xml", "<annotations><image/></annotations>", "from CVAT"),
        ("_annotations.csv", "filename,xmin", "is not read"),
        ("ann/a.png.json", '{"objects": [{"classTitle": "car"}]}', "from Supervisely"),
        ("export.json", "", "is empty"),
    ],
)
def test_labels_that_are_not_read_are_named(tmp_path, name, text, said):
    dataset = open_dataset(save_all(tmp_path, {"img/a.png": None, "README.txt": "", name: text}))
    with pytest.raises(CpvizError, match=f"no labels for detection. {name} .*{said}.*as COCO"):
        dataset.require(Task.DETECTION)


@pytest.mark.parametrize(
    ("text", "message"), [("", "is empty"), (coco({}).replace('"car"', "null"), "3 has no name")]
)
def test_a_blank_in_a_coco_file(tmp_path, text, message):
    save_all(tmp_path, {"a.png": None, "_annotations.coco.json": text})
    with pytest.raises(CpvizError, match=rf"_annotations\.coco\.json.* {message}"):
        open_dataset(tmp_path)
    assert names(open_pictures(tmp_path)) == ["a"]


@pytest.mark.parametrize(
    ("pictures", "masks"),
    [("JPEGImages", "SegmentationClassPNG"), ("photos", "ground"), ("raw", "masks"), ("x", "y")],
)
def test_a_folder_of_masks_is_no_class_of_pictures(tmp_path, pictures, masks):
    files = {f"{pictures}/a.jpg": None, f"{masks}/a.png": IDS, "z_visualization/a.jpg": None}
    dataset = open_dataset(save_all(tmp_path, files | {"class_names.txt": "_background_\ncar"}))
    assert (names(dataset), dataset.mask_classes) == (["a"], ("_background_", "car"))
    assert np.array_equal(dataset.entries[0].load().mask, IDS)


def test_classes_may_be_called_mask(tmp_path):
    files = {"with_mask/0.png": picture(0), "without_mask/0.png": picture(1)}
    assert open_dataset(save_all(tmp_path, files)).image_classes == ("with_mask", "without_mask")


def test_labelmes_list_starts_at_minus_one(tmp_path):
    files = {
        "images/a.png": None,
        "masks/a.png": IDS,
        "labels.txt": "__ignore__\n_background_\ncar",
    }
    assert open_dataset(save_all(tmp_path, files)).mask_classes == ("_background_", "car")


@pytest.mark.parametrize(
    "file", ["labels.txt", "cones.names", "data/predefined_classes.txt", "labels/val/classes.txt"]
)
def test_class_lists_in_less_usual_places(tmp_path, file):
    files = {"images/val/a.png": None, "labels/val/a.txt": YOLO_ROW, "names.txt": "a, b"}
    dataset = open_dataset(save_all(tmp_path, files | {file: "bus\ncar"}))
    assert named_boxes(dataset) == CAR
    assert dataset.notes[-1] == f"The classes are named by {file.rpartition('/')[2]}."


@pytest.mark.parametrize("name", ["frame_0001.jpg", "000001.jpg"])
def test_coco_finds_a_picture_under_another_suffix_or_by_its_number(tmp_path, name):
    files = {f"frames/{name}": None, "annotations/a.json": coco({}, file_name="frame_0001.png")}
    assert named_boxes(open_dataset(save_all(tmp_path, files))) == CAR


def test_coco_never_shifts_numbers_and_shows_a_name_from_each_side(tmp_path):
    document = json.loads(coco({}, file_name="frame_0.png"))
    document["images"].append({"id": 8, "file_name": "frame_1.png"})
    files = {"1.jpg": None, "2.jpg": None, "all.json": json.dumps(document)}
    with pytest.raises(CpvizError, match=r"'frame_0\.png', and the folder has '1\.jpg'"):
        open_dataset(save_all(tmp_path, files))


def test_what_is_left_out_is_counted(tmp_path):
    files = dict.fromkeys(["images/a.png", "images/b.png", "images/1/2/3/4/5/6/7/c.png"])
    dataset = open_dataset(save_all(tmp_path, files | {"labels/a.xml": voc(), "clip.mp4": b""}))
    assert dataset.notes == (
        "Only 1 of the 2 frames have boxes.",
        "Pictures over 6 folders deep are left out: 1. Open their folder.",
        "Videos beside labelled pictures are left out. Open clip.mp4 by itself.",
    )


def test_splits_that_lie_deeper_are_not_pooled(tmp_path):
    for split in ("train", "val"):
        save_all(tmp_path, {f"images/x/{split}/a.png": None, f"labels/x/{split}/a.xml": voc()})
    assert names(open_dataset(tmp_path)) == ["x/val/a"]


def test_labels_that_fit_no_picture_are_named_although_others_fit(tmp_path):
    files = {"images/a.png": None, "labels/a.xml": voc(), "masks/x.png": IDS, "masks/y.png": IDS}
    with pytest.raises(CpvizError, match=r"only for detection.*x\.png against .*a\.png"):
        open_dataset(save_all(tmp_path, files)).require(Task.SEGMENTATION)
