import pytest

from cpviz.core.choices import Task
from cpviz.data.layouts import open_dataset, open_pictures
from tests.data.samples import named_boxes, save_all
from tests.data.test_box_formats import CAR, YOLO_ROW
from tests.data.test_tool_exports import names


def yolo(root, yaml, pictures, **lists):
    files = {f"{name}.png": None for name in pictures}
    files |= {f"{name.replace('images', 'labels')}.txt": YOLO_ROW for name in pictures}
    files |= {f"{name}.txt": text for name, text in lists.items()}
    return save_all(root, files | {"data.yaml": f"{yaml}\nnames: [bus, car]"})


@pytest.mark.parametrize(
    ("yaml", "picture"),
    [
        ("val: test/images", "test/images/v"),
        ("val: ../test/images", "test/images/v"),
        ("val: holdout", "holdout/images/v"),
        ("val: images/holdout", "images/holdout/v"),
        ("val: holdout", "holdout/v"),
        ("path: ../datasets/mine\nval: images/holdout", "images/holdout/v"),
        ("path: inner\nval: images/holdout", "inner/images/holdout/v"),
        ("val: /content/drive/mine/test/images", "test/images/v"),
        ("val: C:\\data\\mine\\test\\images", "test/images/v"),
        ("val: autosplit_val.txt", "images/v"),
        ("path: .\nval: cvat.txt", "images/v"),
        ("validation: [test/images]", "test/images/v"),
    ],
)
def test_the_split_that_val_names_is_read(tmp_path, yaml, picture):
    lists = {"autosplit_val": "./images/v.png\r\n\r\n", "cvat": "data/images/v.png"}
    pictures = [picture, "train/images/t", "images/t", "images/train/t"]
    root = yolo(tmp_path, f"train: train/images\n{yaml}", pictures, **lists)
    for dataset in map(open_dataset, (root, root / "data.yaml")):
        assert (names(dataset), named_boxes(dataset)) == (["v"], CAR)
        assert "split of data.yaml was read" in dataset.notes[0]
    assert names(open_pictures(root)) == ["v"]


def test_val_may_be_several_folders(tmp_path):
    root = yolo(tmp_path, "val: [a/images, b/images]", ["a/images/1", "b/images/1", "c/images/1"])
    dataset = open_dataset(root)
    assert [entry.name for entry in dataset.labelled(Task.DETECTION)] == [
        "a/images/1",
        "b/images/1",
    ]
    assert named_boxes(open_dataset(root / "c")) == CAR


def test_a_missing_val_is_not_swapped_in_silence(tmp_path):
    root = yolo(tmp_path, "train: images/train\nval: valid/images", ["images/train/t"])
    assert open_dataset(root).notes == (
        "data.yaml gives 'valid/images' as val, but no pictures are there.",
        "The train split of data.yaml was read: images/train.",
        "A model looks too good on the frames that trained it.",
    )


def test_opening_another_splits_folder_reads_that_split(tmp_path):
    root = yolo(tmp_path, "train: images/train\nval: images/x", ["images/train/t", "images/x/v"])
    assert names(open_dataset(root / "images/train")) == ["t"]
    assert names(open_dataset(root / "labels")) == ["v"]


def test_a_yaml_under_any_name_and_in_another_folder(tmp_path):
    root = yolo(tmp_path / "mine", "val: images/x", ["images/train/t", "images/x/v"])
    (root / "data.yaml").rename(root / "cones.yaml")
    save_all(tmp_path, {"cfg/a.yaml": "path: ../mine\nval: images/x\nnames: [bus, car]"})
    for dataset in map(open_dataset, (root, tmp_path / "cfg/a.yaml")):
        assert (names(dataset), named_boxes(dataset)) == (["v"], CAR)


def test_pictures_without_a_label_file_are_backgrounds(tmp_path):
    root = save_all(yolo(tmp_path, "val: images", ["images/a"]), {"images/b.png": None})
    dataset = open_dataset(root)
    assert (named_boxes(dataset, 0), named_boxes(dataset, 1)) == (CAR, [])
    assert "for 1 of the pictures" in dataset.notes[0]


def test_a_split_without_any_label_file_is_unlabelled(tmp_path):
    root = save_all(yolo(tmp_path, "val: images/x", ["images/train/a"]), {"images/x/b.png": None})
    assert not open_dataset(root).has_labels


def test_splits_that_are_nowhere_are_named(tmp_path):
    notes = open_dataset(yolo(tmp_path, "val: gone.txt", ["images/a"])).notes
    assert "gives 'gone.txt' as val" in notes[0] and "not used" in notes[1]
