import json

import pytest

from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.class_file import ClassQuestion
from cpviz.data.layouts import open_dataset
from tests.data.samples import HEIGHT, WIDTH, first_frame, kitti_row, named_boxes, save_all

BOX = [40, 24, 120, 72]
CAR = [("car", BOX, False)]
YOLO_ROW = "1 0.5 0.5 0.5 0.5\n"


def voc(name="car", width=WIDTH, extra=""):
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<annotation>\n<size><width>{width}</width>'
        f"<height>{HEIGHT}</height></size><object>{extra}<name>{name}</name><bndbox><xmin>41</xmin>"
        "<ymin>25.0</ymin><xmax>120</xmax><ymax>72</ymax></bndbox></object>\n</annotation>"
    )


def coco(*annotations, file_name="a.png"):
    box = {"image_id": 7, "category_id": 3, "bbox": [40, 24, 80, 48]}
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": file_name, "width": WIDTH, "height": HEIGHT}],
            "annotations": [box | changes for changes in annotations],
            "categories": [{"id": 9, "name": "bus"}, {"id": 3, "name": "car"}],
        }
    )


@pytest.mark.parametrize(
    "files",
    [
        {"a.png": None, "a.xml": voc()},
        {"a.png": None, "Fog_VOC/a.XML": "\ufeff\r\n" + voc(" CAR "), "Fog_YOLO/a.txt": YOLO_ROW},
        {"a.png": None, "a.xml": voc(width=0, extra="<part><name>wheel</name></part>")},
        {"a.png": None, "a.txt": YOLO_ROW, "classes.txt": "bus\ncar"},
        {"images/a.png": None, "labels/a.txt": YOLO_ROW, "labels/classes.txt": "bus\ncar"},
        {"a.png": None, "a.txt": "\ufeff\r\n1.0\t.5 .5 .5 .5 0.9\r\n", "obj.names": "bus\ncar"},
        {"a.png": None, "a.txt": "1 .25 .25 .75 .5 .5 .75", "classes.txt": "bus\ncar"},
        {"a.png": None, "a.txt": YOLO_ROW, "classes.toml": "[classes]\ncar = 1"},
        {
            "train/images/b.png": None,
            "train/labels/b.txt": "",
            "valid/images/a.png": None,
            "valid/labels/a.txt": YOLO_ROW,
            "data.yaml": "names: [bus, car]",
        },
        {"a.png": None, "_annotations.coco.json": "\ufeff" + coco({"category_id": "3"})},
        {"data/a.png": None, "labels.json": coco({}, file_name="C:\\photos\\a.png")},
        {"images/x/a.png": None, "images/y/a.png": b"", "l.json": coco({}, file_name="x/a.png")},
        {
            "train2017/a.png": b"",
            "val2017/a.png": None,
            "annotations/captions_val2017.json": coco(),
            "annotations/instances_train2017.json": coco(),
            "annotations/instances_val2017.json": coco({}),
        },
    ],
)
def test_every_form_gives_the_same_box(tmp_path, files):
    dataset = open_dataset(save_all(tmp_path, files))
    assert len(dataset) == 1
    assert named_boxes(dataset) == CAR


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.xml", voc()[:-5], "not well-formed XML"),
        ("a.xml", voc().replace("120", "wide"), "xmax>: 'wide' is not a number"),
        ("a.xml", voc(width=320), "picture of 320×96"),
        ("a.xml", voc(name=""), "empty name"),
        ("a.xml", "<annotations/>", "not a VOC"),
        ("a.txt", "1 0.5 0.5 0.5", "line 1 has 4 columns"),
        ("a.txt", "1 80 48 80 48", "from 0 to 1"),
        ("a.txt", "1 0,5 0,5 0,5 0,5", "'0,5' is not a number"),
        ("a.txt", "0.5 0.5 0.5 0.5 1", "no id 0.5"),
        ("a.json", coco({"bbox": [1, 2]}), "bbox of 4 numbers"),
        ("a.json", coco({"category_id": 4}), "category_id"),
        ("a.json", coco({"bbox": [9, 9, -2, 3]}), "ends before"),
    ],
)
def test_bad_labels_fail_their_frame(tmp_path, name, text, message):
    save_all(tmp_path, {"images/a.png": None, f"labels/{name}": text, "classes.txt": "bus\ncar"})
    [entry] = open_dataset(tmp_path).entries
    with pytest.raises(FrameError, match=f"{name}.*{message}"):
        entry.load()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (coco({})[:-9], "not valid JSON"),
        ("[]", "not a COCO file"),
        ('{"images": []}', "'categories' is missing"),
        (coco(file_name="../outside.png"), "None of the pictures"),
    ],
)
def test_a_bad_coco_file(tmp_path, text, message):
    save_all(tmp_path, {"data/a.png": None, "data/a.json": text, "outside.png": None})
    with pytest.raises(CpvizError, match=message):
        open_dataset(tmp_path / "data/a.json")


def test_opening_a_coco_split_reads_its_file(tmp_path):
    files = {"train/a.png": None, "val/a.png": b"", "train.json": coco({}), "val.json": coco()}
    assert named_boxes(open_dataset(save_all(tmp_path, files) / "train")) == CAR


@pytest.mark.parametrize(("name", "text"), [("a.xml", ""), ("a.txt", "\n"), ("a.json", coco())])
def test_empty_and_missing_labels(tmp_path, name, text):
    files = {"images/a.png": None, "images/b.png": None, f"labels/{name}": text}
    empty, missing = (entry.load() for entry in open_dataset(save_all(tmp_path, files)).entries)
    assert len(empty.objects) == 0
    assert missing.objects is None


def test_difficult_objects_are_ignored_and_crowds_are_regions(tmp_path):
    save_all(tmp_path / "v", {"a.png": None, "a.xml": voc(extra="<difficult>1</difficult>")})
    assert named_boxes(open_dataset(tmp_path / "v")) == [("car", BOX, True)]
    save_all(tmp_path / "c", {"a.png": None, "a.json": coco({"iscrowd": 1}, {})})
    objects = first_frame(tmp_path / "c").objects
    assert (len(objects), objects.dont_care_xyxy.tolist()) == (1, [BOX])


@pytest.mark.parametrize("classes", [{}, {"classes.txt": "car"}], ids=["no list", "from 1"])
def test_yolo_ids_that_no_list_explains_get_a_question(tmp_path, classes):
    with pytest.raises(ClassQuestion, match="hold the ids 1,") as asked:
        open_dataset(save_all(tmp_path, {"a.png": None, "a.txt": YOLO_ROW, **classes}))
    assert asked.value.values == (1,)


def test_kitti_rows_in_a_labels_folder(tmp_path):
    save_all(tmp_path, {"images/a.png": None, "labels/a.txt": kitti_row(xyxy=BOX)})
    assert named_boxes(open_dataset(tmp_path)) == [("Car", BOX, False)]


def test_cocos_ids_are_kept(tmp_path):
    files = {"images/a.png": None, "images/b.png": None, "a.json": coco({})}
    ids = open_dataset(save_all(tmp_path, files)).coco_ids
    assert (dict(ids.images), dict(ids.categories)) == ({"7": "a"}, {"9": "bus", "3": "car"})
