import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

from cpviz.core.choices import Difficulty, Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.formats.imagenet import imagenet_index
from cpviz.data.layouts import open_dataset
from tests.data.samples import (
    first_frame,
    kitti_object,
    kitti_row,
    named_boxes,
    picture,
    save,
    save_all,
    stripes,
)

DRIVE = "2011_09_26/2011_09_26_drive_0001_sync"
FILES = {
    "KITTI object": ["training/image_2/000000.png", "training/label_2/000000.txt"],
    "KITTI semantics": ["training/image_2/000000_10.png", "training/semantic/000000_10.png"],
    "KITTI tracking": ["training/image_02/0000/000000.png", "training/label_02/0000.txt"],
    "KITTI raw": [f"{DRIVE}/image_02/data/0000000000.png"],
    "KITTI odometry": ["dataset/sequences/00/image_0/000000.png"],
    "Cityscapes": [
        "leftImg8bit/val/ulm/ulm_000000_000019_leftImg8bit.png",
        "gtFine/val/ulm/ulm_000000_000019_gtFine_labelIds.png",
    ],
    "Pascal VOC": ["VOC2007/JPEGImages/a.png", "VOC2007/Annotations/a.xml"],
    "YOLO": ["images/val/a.png", "labels/val/a.txt"],
}


def names(path):
    return [entry.name for entry in open_dataset(path).entries]


@pytest.mark.parametrize("layout", FILES)
def test_every_folder_level_opens_the_same_frames(tmp_path, layout):
    files = [tmp_path / "my data" / name for name in FILES[layout]]
    for file in files:
        save(file, stripes(7, 26) if file.suffix == ".png" else "")
    levels = {level for file in files for level in file.parents if level.is_relative_to(tmp_path)}
    datasets = [open_dataset(level) for level in levels]
    assert {(dataset.layout, len(dataset)) for dataset in datasets} == {(layout, 1)}
    assert len({dataset.entries[0].fingerprint() for dataset in datasets}) == 1
    entry = pickle.loads(pickle.dumps(datasets[0].entries[0]))
    assert entry == datasets[0].entries[0]
    assert np.array_equal(entry.load().image[..., 0], stripes(7, 26))


def test_drives_make_one_dataset(tmp_path):
    save(tmp_path / DRIVE / "image_02/data/0000000005.png")
    save(tmp_path / "2011_09_28/2011_09_28_drive_0002_sync/image_02/data/0000000000.png")
    places = [(entry.sequence, entry.position) for entry in open_dataset(tmp_path).entries]
    assert places == [("2011_09_26_drive_0001_sync", 5), ("2011_09_28_drive_0002_sync", 0)]
    assert len(open_dataset(tmp_path / DRIVE)) == 1


def test_kittis_testing_frames_open_only_when_asked_for(tmp_path):
    save(kitti_object(tmp_path / "kitti", "", "") / "testing/image_2/000000.png")
    assert len(open_dataset(tmp_path)) == 2
    testing = open_dataset(tmp_path / "kitti/testing")
    assert (testing.name, len(testing), testing.entries[0].labelled) == ("kitti/testing", 1, set())


def test_cityscapes(tmp_path):
    instances = stripes(7, 26000, 26001, 24, dtype=np.uint16)
    for split in ("train", "val", "test"):
        save(tmp_path / f"leftImg8bit/{split}/ulm/{split}_0_1_leftImg8bit.png")
        labels = tmp_path / f"gtFine/{split}/ulm"
        save(labels / f"{split}_0_1_gtFine_labelTrainIds.png", stripes(0, 13, 13, 11))
        save(labels / f"{split}_0_1_gtFine_instanceIds.png", instances)
    dataset = open_dataset(tmp_path)
    [frame] = [entry.load() for entry in dataset.entries]
    assert dataset.name.endswith("/val")
    assert np.array_equal(frame.mask, stripes(0, 13, 13, 11))
    assert [box for _, box, _ in named_boxes(dataset)] == [[40, 0, 80, 96], [80, 0, 120, 96]]
    assert frame.objects.dont_care_xyxy.tolist() == [[120, 0, 160, 96]]
    assert names(tmp_path / "gtFine/train") == ["ulm/train_0_1_leftImg8bit"]
    assert not open_dataset(tmp_path / "leftImg8bit/test").entries[0].labelled


def test_several_datasets_are_listed(tmp_path):
    kitti_object(tmp_path / "one", "")
    kitti_object(tmp_path / "two", "")
    with pytest.raises(CpvizError, match=r"holds 2 datasets.*one.training, two.training"):
        open_dataset(tmp_path)


def test_pictures_come_in_natural_order_without_litter(tmp_path):
    for name in ("f10.png", "f2.JPG", "f1.png", "f1.jpg", ".f3.png", "__MACOSX/._f1.png"):
        save(tmp_path / name)
    save(tmp_path / "f10.txt", "a caption of more than five words")
    save(tmp_path / "Thumbs.db", "")
    assert names(tmp_path) == ["f1.jpg", "f1.png", "f2", "f10"]
    assert open_dataset(tmp_path).layout == "Images"


def test_padding_and_accents_need_not_agree(tmp_path):
    save(tmp_path / "Image_2/7.png")
    save(tmp_path / "Image_2/cafe\u0301.png")
    save(tmp_path / "LABEL_2/000007.TXT", kitti_row())
    save(tmp_path / "LABEL_2/caf\u00e9.txt", kitti_row())
    assert len(open_dataset(tmp_path).labelled(Task.DETECTION)) == 2


def test_a_folder_beside_a_dataset_is_not_that_dataset(tmp_path):
    save(kitti_object(tmp_path, "", "") / "training/holiday/a.png")
    assert names(tmp_path / "training/holiday") == ["a"]


def test_class_folders(tmp_path):
    for name in ("val/n01498041/a.png", "val/n01443537/a.png", "val/train/b.png", "train/x/a.png"):
        save(tmp_path / name)
    dataset = open_dataset(tmp_path)
    assert dataset.image_classes == ("n01443537", "n01498041", "train")
    assert [entry.load().image_class for entry in dataset.entries] == [0, 1, 2]
    assert [imagenet_index(name) for name in dataset.image_classes] == [1, 6, None]


def test_a_loop_of_links_ends(tmp_path):
    save(tmp_path / "a.png")
    (tmp_path / "again").symlink_to(tmp_path)
    assert names(tmp_path) == ["a"]


def test_paths_that_hold_nothing(tmp_path):
    with pytest.raises(CpvizError, match="absent does not exist"):
        open_dataset(tmp_path / "absent")
    with pytest.raises(CpvizError, match="no pictures or videos"):
        open_dataset(tmp_path)
    with pytest.raises(CpvizError, match=r"notes\.pdf is not a picture"):
        open_dataset(save(tmp_path / "notes.pdf", "text"))


def test_the_search_gives_up_past_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("cpviz.data.search.MAX_FOLDERS", 2)
    (tmp_path / "a/b/c").mkdir(parents=True)
    with pytest.raises(CpvizError, match="Over 2 folders"):
        open_dataset(tmp_path)


def test_fingerprints_follow_content_and_options_but_not_the_path(tmp_path):
    def fingerprint(root, **options):
        return open_dataset(root, **options).entries[0].fingerprint()

    root = kitti_object(tmp_path / "a", kitti_row())
    seen = [fingerprint(root), fingerprint(root, difficulty=Difficulty.HARD)]
    assert fingerprint(shutil.copytree(root, tmp_path / "b")) == seen[0]
    [entry] = open_dataset(root).entries
    save(root / "training/label_2/000000.txt", kitti_row("Van"))
    seen.append(entry.fingerprint())
    image = save(root / "training/image_2/000000.png", picture(5))
    seen.append(entry.fingerprint())
    assert len(set(seen)) == 4
    image.unlink()
    for call in (entry.fingerprint, entry.load):
        with pytest.raises(FrameError, match=r"000000\.png"):
            call()


def test_opening_imports_no_heavy_library(tmp_path):
    code = (
        "import sys; from cpviz.data.layouts import open_dataset;"
        "open_dataset(sys.argv[1]).entries[0].load();"
        "print(*{'torch', 'cv2', 'av', 'supervision', 'requests'} & sys.modules.keys())"
    )
    command = [sys.executable, "-c", code, str(kitti_object(tmp_path, kitti_row()))]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "\n"


def test_the_generated_sets_open_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(save(tmp_path / "generated/a.png").parents[1])
    assert open_dataset("generated").generated
    assert open_dataset("generated-drive").entries[0].sequence == "generated-drive"
    assert names("./generated") == ["a"]


@pytest.mark.parametrize(("difficulty", "height"), [("easy", 20), ("hard", 12.5), ("all", 0)])
def test_the_least_height_is_in_working_pixels(tmp_path, monkeypatch, difficulty, height):
    monkeypatch.setattr("cpviz.data.io.images.WORKING_PIXELS", 80 * 48)
    files = {"image_2/0.png": None, "instance/0.png": stripes(0, 26 * 256 + 1, dtype=np.uint16)}
    for root in (kitti_object(tmp_path / "a", ""), save_all(tmp_path / "b", files)):
        assert first_frame(root, difficulty=Difficulty(difficulty)).objects.least_height == height
