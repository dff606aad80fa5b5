"""What `allowed` refuses stays out of results and messages."""

import json
import pickle

import pytest

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.layouts import open_dataset
from tests.data.samples import named_boxes, png_bytes, save, save_all, zip_bytes
from tests.data.test_box_formats import CAR, YOLO_ROW, coco
from tests.data.test_tool_exports import names

YOLO = {"images/a.png": None, "labels/a.txt": YOLO_ROW}


def within(*places):
    return lambda path: any(map(path.is_relative_to, places))


@pytest.fixture
def two_folders(tmp_path):
    document = json.loads(coco({}, file_name="public/a.png"))
    document["images"].append({"id": 8, "file_name": "private/secret.png"})
    pictures = dict.fromkeys(["images/public/a.png", "images/private/secret.png"])
    return save_all(tmp_path, pictures | {"annotations/all.json": json.dumps(document)})


@pytest.mark.parametrize("opened", ["images/public", "."])
def test_a_shared_folder_does_not_show_its_neighbours(two_folders, opened):
    dataset = open_dataset(two_folders / opened, allowed=within(two_folders / "images/public"))
    assert (len(dataset), dataset.labelled(Task.DETECTION)) == (1, ())
    assert not any(word in pickle.dumps(dataset) for word in (b"secret", b"/private/", b"all.json"))


def test_labels_that_are_shared_too_are_read(two_folders):
    public = two_folders / "images/public"
    dataset = open_dataset(public, allowed=within(public, two_folders / "annotations"))
    assert (names(dataset), named_boxes(dataset), dataset.notes) == (["a"], CAR, ())
    assert b"secret" not in pickle.dumps(dataset)


def test_links_are_judged_by_where_they_lead(tmp_path):
    root = save_all(tmp_path / "shared", YOLO | {"classes.txt": "bus\ncar", "images/b.png": None})
    (root / "images/link.png").symlink_to(save(tmp_path / "other/c.png"))
    (root / "images/folder").symlink_to(tmp_path / "other")
    (root / "labels/b.txt").symlink_to(save(tmp_path / "other/b.txt", YOLO_ROW))
    assert len(open_dataset(root)) == 4
    dataset = open_dataset(root, allowed=within(root))
    assert (names(dataset), len(dataset.labelled(Task.DETECTION))) == (["a", "b"], 1)


@pytest.mark.parametrize("place", ["../other", "ABSOLUTE", "../other.txt", "own.txt"])
def test_a_yaml_cannot_lead_outside(tmp_path, place):
    save_all(tmp_path, {"other/secret.png": None, "other.txt": "other/secret.png"})
    place = place.replace("ABSOLUTE", str(tmp_path / "other"))
    files = {"data.yaml": f"val: {place}\nnames: [bus, car]", "own.txt": "../other/secret.png"}
    root = save_all(tmp_path / "shared", YOLO | files)
    assert names(open_dataset(root / "data.yaml")) == ["secret"]
    assert names(open_dataset(root / "data.yaml", allowed=within(root))) == ["a"]


def test_class_lists_and_tables_are_refused_too(tmp_path):
    save_all(tmp_path, {"data.yaml": "names: [secret, secret2]", "t.csv": "frame,x\na,secret"})
    root = save_all(tmp_path / "valid", YOLO)
    own = save(
        root / "own.toml", 'conditions = {file = "../t.csv", column = "x"}\n[classes]\nc = 1'
    )
    assert open_dataset(root, class_file=own).conditions == ("secret",)
    for class_file in (None, tmp_path / "data.yaml", own):
        with pytest.raises(CpvizError) as refusal:
            open_dataset(root, class_file=class_file, allowed=within(root))
        assert "secret" not in str(refusal.value)


def test_a_zip_is_allowed_or_refused_as_a_whole(tmp_path):
    archive = save(tmp_path / "a.zip", zip_bytes({"a.png": png_bytes()}))
    assert names(open_dataset(archive, allowed=within(archive))) == ["a"]
    for path in (archive, save(tmp_path / "a.png")):
        with pytest.raises(CpvizError, match="does not exist"):
            open_dataset(path, allowed=within(tmp_path / "other"))


def test_messages_use_the_name_that_the_user_knows(tmp_path):
    root = save_all(tmp_path / "upload", {"images/a.png": b"", "labels/a.txt": YOLO_ROW})
    with pytest.raises(CpvizError, match=r"^The YOLO labels in trip\.zip/labels hold"):
        open_dataset(root, shown_as="trip.zip")
    dataset = open_dataset(save_all(root, {"classes.txt": "bus\ncar"}), shown_as="trip.zip")
    assert (dataset.name, dataset.entries[0].file_name) == ("trip.zip", "a.png")
    with pytest.raises(FrameError, match=r"^trip\.zip/images/a\.png is not a picture"):
        dataset.entries[0].load()
