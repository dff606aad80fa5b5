import numpy as np
import pytest

from cpviz.data.formats.box_export import FrameBoxes, coco_json, kitti_text
from cpviz.data.layouts import open_dataset
from tests.data.samples import HEIGHT, WIDTH, kitti_object, named_boxes, save, save_all
from tests.data.test_box_formats import BOX, CAR


def test_agreement_with_supervision(tmp_path):
    import supervision as sv

    image = str(save(tmp_path / "source/a.png"))
    detections = sv.Detections(np.array([BOX], float), class_id=np.array([1]))
    theirs = sv.DetectionDataset(["bus", "car"], [image], {image: detections})
    c, y, v = (tmp_path / name for name in "cyv")
    theirs.as_coco(str(c / "images"), str(c / "labels.json"))
    theirs.as_yolo(str(y / "images"), str(y / "labels"), str(y / "data.yaml"))
    theirs.as_pascal_voc(str(v / "images"), str(v / "annotations"))
    assert [named_boxes(open_dataset(root)) for root in (c, y, v)] == [CAR] * 3

    exported = coco_json([FrameBoxes("a.png", (WIDTH, HEIGHT), [BOX], ["car"], [0.5])], ["car"])
    file = save(tmp_path / "export.json", exported)
    _, _, read = sv.DetectionDataset.from_coco(str(tmp_path / "source"), str(file))[0]
    assert read.xyxy.tolist() == [BOX]


@pytest.mark.parametrize(("scores", "columns"), [(None, 15), (np.float32([0.5, 0.25]), 16)])
def test_exported_boxes_read_back(tmp_path, scores, columns):
    boxes = FrameBoxes("a.png", (WIDTH, HEIGHT), np.float32([BOX, BOX]), ["car", "person"], scores)
    text, document = kitti_text(boxes), coco_json([boxes], ["person", "car"])
    assert {len(line.split()) for line in text.splitlines()} == {columns}
    assert ("score" in document) == (scores is not None)
    from_kitti = open_dataset(kitti_object(tmp_path / "k", text))
    assert named_boxes(from_kitti) == [("Car", BOX, False), ("Pedestrian", BOX, False)]
    from_coco = open_dataset(save_all(tmp_path / "c", {"a.png": None, "a.json": document}))
    assert named_boxes(from_coco) == [*CAR, ("person", BOX, False)]


def test_exports_are_clipped_and_other_classes_stay_one_column():
    boxes = FrameBoxes("a.png", (WIDTH, HEIGHT), [[40, -5, 999, 72]], ["traffic light"], [0.5])
    assert kitti_text(boxes).startswith("traffic_light -1 -1 -10 40.00 0.00 160.00 72.00 ")
    assert kitti_text(FrameBoxes("a.png", (WIDTH, HEIGHT), np.zeros((0, 4)), [], [])) == ""
