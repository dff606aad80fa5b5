"""Real conditions and groups: from ACDC and BDD100K, or as a class file states them."""

import json

import numpy as np
import pytest

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.data.class_file import read_class_file, write_class_file
from cpviz.data.layouts import open_dataset
from tests.data.samples import named_boxes, save_all, stripes
from tests.data.test_box_formats import BOX, YOLO_ROW
from tests.data.test_tool_exports import names

TRAIN_IDS = stripes(0, 13)


def facts(dataset, fact="condition"):
    return [getattr(entry, fact) for entry in dataset.entries]


@pytest.mark.parametrize(
    ("pictures", "labels"), [("", ""), ("rgb_anon_trainvaltest/", "gt_trainval/")]
)
def test_acdc(tmp_path, pictures, labels):
    for frame in (
        f"{w}/{s}/GP01/GP01_frame_{w}" for w in ("fog", "night") for s in ("train", "val")
    ):
        files = {
            f"{pictures}rgb_anon/{frame}_rgb_anon.png": None,
            f"{pictures}rgb_anon/{frame.replace('/GP01/', '_ref/GP01/')}_rgb_ref_anon.png": None,
            f"{labels}gt/{frame}_gt_labelTrainIds.png": TRAIN_IDS,
            f"{labels}gt/{frame}_gt_invIds.png": stripes(0, 1),
        }
        save_all(tmp_path, files)
    dataset = open_dataset(tmp_path)
    assert (facts(dataset), dataset.notes) == (["fog", "night"], ("The val split was read.",))
    assert all(np.array_equal(entry.load().mask, TRAIN_IDS) for entry in dataset.entries)
    assert facts(open_dataset(tmp_path / f"{pictures}rgb_anon/night/train")) == ["night"]
    references = open_dataset(tmp_path / f"{pictures}rgb_anon/fog/val_ref")
    assert (facts(references), references.has_labels) == (["clear"], False)


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("images/10k/{}/a.jpg", "labels/sem_seg/masks/{}/a.png"),
        ("seg/images/{}/a.jpg", "seg/labels/{}/a_train_id.png"),
        ("bdd100k_images_10k/10k/{}/a.jpg", "bdd100k_seg_maps/labels/{}/a_train_id.png"),
        (
            "bdd100k_images_10k/bdd100k/images/10k/{}/a.jpg",
            "bdd100k_sem_seg_labels_trainval/bdd100k/labels/sem_seg/masks/{}/a.png",
        ),
    ],
)
def test_bdd100ks_masks(tmp_path, picture, mask):
    for split, ids in (("train", stripes(1, 2)), ("val", TRAIN_IDS)):
        save_all(tmp_path, {picture.format(split): None, mask.format(split): ids})
    dataset = open_dataset(tmp_path)
    [entry] = dataset.entries
    assert dataset.mask_classes[13] == "car"
    assert np.array_equal(entry.load().mask, TRAIN_IDS)
    train = open_dataset((tmp_path / picture.format("train")).parent)
    assert np.array_equal(train.entries[0].load().mask, stripes(1, 2))


@pytest.mark.parametrize(
    "file", ["det_20/det_val.json", "bdd100k_labels_images_val.json", "100k/val/NAME.json"]
)
def test_bdd100ks_boxes(tmp_path, file):
    box = {"box2d": {"x1": 40, "y1": 24, "x2": 119, "y2": 71}}
    labels = [
        {"category": "bike", **box},
        {"category": "other vehicle", **box},
        {"category": "car", "attributes": {"crowd": True}, **box},
        {"category": "lane", "poly2d": []},
    ]
    frames = [
        {
            "name": "a.jpg",
            "attributes": {"weather": "rainy", "timeofday": "night"},
            "labels": labels,
        },
        {"name": "b.jpg", "attributes": {"weather": "clear", "timeofday": "night"}},
        {"name": "c.jpg", "attributes": {"weather": "undefined", "timeofday": "daytime"}},
    ]
    files = {f"images/100k/val/{frame['name']}": None for frame in frames}
    files |= {"images/100k/train/t.jpg": None, "images/10k/val/t.jpg": None}
    for frame in frames if "NAME" in file else ():
        own = {"name": frame["name"][0], "frames": [{"objects": frame.pop("labels", [])}]}
        files[f"labels/{file.replace('NAME', own['name'])}"] = json.dumps(frame | own)
    files |= {} if "NAME" in file else {f"labels/{file}": json.dumps(frames)}
    dataset = open_dataset(save_all(tmp_path, files))
    assert (names(dataset), facts(dataset)) == (["a", "b", "c"], ["rain", "night", ""])
    assert named_boxes(dataset) == [("bicycle", BOX, False), *[("car", BOX, True)] * 2]
    assert named_boxes(dataset, 1) == []


FRAMES = ("Rain/x_1", "Rain/x_2", "sun/y_1")


def stated(root, line, **others):
    files = {f"images/{name}.png": None for name in FRAMES}
    files |= {f"labels/{name}.txt": YOLO_ROW for name in FRAMES}
    files |= {"data.yaml": "names: [bus, car]", "classes.toml": line}
    return open_dataset(save_all(root, files | {f"{n}.csv": text for n, text in others.items()}))


@pytest.mark.parametrize(
    ("source", "table"),
    [
        ("{ folder = 1 }", ""),
        ('{ file = "t.csv", column = "weather" }', "frame,weather\nx_1,Rain\nx_2,rain \ny_1,sun"),
        (
            '{ file = "t.csv", column = "weather" }',
            "\ufeffTrips;;\r\nWeather;File name\r\nrain;C:\\images\\Rain\\x_1.PNG\r\n"
            "rain;Rain/x_2.png\r\n;\r\nsun;y_1.png\r\n",
        ),
    ],
)
def test_conditions_from_a_folder_or_a_column(tmp_path, source, table):
    dataset = stated(tmp_path, f"conditions = {source}", t=table)
    assert (facts(dataset), dataset.conditions) == (["rain", "rain", "sun"], ("rain", "sun"))
    assert dataset.object_classes == ("bus", "car")


def test_groups_hold_when_other_answers_are_given_and_can_be_saved(tmp_path):
    assert facts(stated(tmp_path, 'groups = { before_last = "_" }'), "group")[1:] == [
        "Rain/x",
        "sun/y",
    ]
    answers = save_all(tmp_path, {"answers.txt": "a\nb"}) / "answers.txt"
    assert len(set(facts(open_dataset(tmp_path, class_file=answers), "group"))) == 2
    write_class_file(tmp_path / "copy.toml", own := read_class_file(tmp_path / "classes.toml"))
    assert read_class_file(tmp_path / "copy.toml") == own


@pytest.mark.parametrize(
    ("source", "table", "message"),
    [
        ("{ folder = 2 }", "", "fit no frame"),
        ("{ folder = -1 }", "", "groups is"),
        ('{ column = "drive" }', "", "groups is"),
        ('{ file = "absent.csv", column = "drive" }', "", "names absent.csv"),
        ('{ file = "t.csv", column = "drive" }', "frame,trip", "needs the columns"),
        ('{ file = "t.csv", column = "drive" }', "frame,drive\nx_1,a\nx_1,b", "two values"),
    ],
)
def test_groups_that_cannot_be_read_are_refused(tmp_path, source, table, message):
    with pytest.raises(CpvizError, match=message):
        stated(tmp_path, f"groups = {source}", t=table)


@pytest.mark.parametrize("name", ["camvid", "CamVid.toml", "assets/classes/camvid.toml"])
def test_a_dataset_for_each_condition_opens_as_one(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for light in ("day", "dusk"):
        save_all(tmp_path / light, {"images/a.png": None, "masks/a.png": stripes(3, 11)})
    for folder in (tmp_path, tmp_path / "day"):
        with pytest.raises(CpvizError, match="--classes camvid"):
            open_dataset(folder)
    dataset = open_dataset(tmp_path, class_file=name)
    assert (names(dataset), facts(dataset)) == (["day/a", "dusk/a"], ["day", "dusk"])
    assert len(dataset.labelled(Task.SEGMENTATION)) == 2
    assert facts(open_dataset(tmp_path / "day", class_file=name)) == [""]
