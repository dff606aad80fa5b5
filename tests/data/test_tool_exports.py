"""Datasets laid out as labelling tools and public sets have them."""

import json

import numpy as np
import PIL.Image
import pytest

from cpviz.core.choices import Task
from cpviz.core.classes import VOID
from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.class_file import ClassQuestion
from cpviz.data.layouts import open_dataset, open_pictures
from tests.data.samples import first_frame, kitti_row, named_boxes, picture, save, save_all, stripes
from tests.data.test_box_formats import CAR, YOLO_ROW, coco, voc
from tests.data.test_masks import COLOURS, EXPECTED, IDS, with_palette

COLOUR_TABLE = "name,r,g,b\nRoad,128, 64, 128\ncar,0,0,142\nVoid,0,0,0"
VOC_SETS = {
    **{f"JPEGImages/{name}.jpg": None for name in "abc"},
    **{f"Annotations/{name}.xml": voc() for name in "abc"},
    "ImageSets/Main/train.txt": "a\r\n",
    "ImageSets/Main/val.txt": "b\r\n\r\n",
    "ImageSets/Main/trainval.txt": "a\nb\n",
    "ImageSets/Action/val.txt": "c\n",
}


def names(dataset):
    return [entry.name for entry in dataset.entries]


@pytest.mark.parametrize(
    "files",
    [
        {
            "images/a.png": None,
            "labels/a.txt": YOLO_ROW,
            "classes.txt": "bus\ncar\n",
            "notes.json": json.dumps({"categories": [{"id": 0, "name": "bus"}], "info": {}}),
        },
        {
            "obj_train_data/a.png": None,
            "obj_train_data/a.txt": YOLO_ROW,
            "obj.names": "bus\ncar\n",
            "train.txt": "data/obj_train_data/a.png\n",
        },
        {"valid/a.png": None, "valid/a.txt": YOLO_ROW, "valid/_darknet.labels": "bus\ncar"},
        {
            "images/default/a.png": None,
            "annotations/instances_default.json": coco(
                {"segmentation": [[40, 24, 120, 24, 120, 72]], "iscrowd": 0},
                {
                    "segmentation": {"counts": [5, 9, 96 * 160 - 14], "size": [96, 160]},
                    "iscrowd": 1,
                },
            ),
        },
        {
            "JPEGImages/a.png": None,
            "Annotations/a.xml": voc(),
            "ImageSets/Main/default.txt": "a\n",
            "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncar:1,2,3::\n",
        },
    ],
    ids=["Label Studio YOLO", "CVAT YOLO", "Roboflow Darknet", "CVAT COCO", "CVAT VOC"],
)
def test_boxes(tmp_path, files):
    dataset = open_dataset(save_all(tmp_path, files))
    assert (len(dataset), named_boxes(dataset)) == (1, CAR)


@pytest.mark.parametrize(
    "files",
    [
        {
            "train/b.jpg": None,
            "valid/a.rf.1f.jpg": None,
            "valid/a.rf.1f_mask.png": IDS,
            "valid/_classes.csv": "Pixel Value, Class\n0, road\n1, car",
        },
        {
            "JPEGImages/a.jpg": None,
            "SegmentationClass/a.png": COLOURS,
            "SegmentationObject/a.png": IDS,
            "labelmap.txt": "# label:color_rgb:parts:actions\n"
            "road:128,64,128::\ncar:0,0,142:wheel:\nvoid:0,0,0::\n",
        },
        {
            "default/image_2/a.png": None,
            "default/semantic/a.png": stripes(7, 8),
            "default/semantic_rgb/a.png": COLOURS,
            "label_colors.txt": "128 64 128 road\n0 0 142\t\tcar\n0 0 0 void\n",
        },
        {
            **dict.fromkeys(["train/b.png", "val/a.png"]),
            **dict.fromkeys(["train_labels/b_L.png", "val_labels/a_L.png"], COLOURS),
            "class_dict.csv": COLOUR_TABLE,
        },
        {"val/a.png": None, "valannot/a.png": IDS, "classes.txt": "road\ncar"},
        {"train_images/a.jpg": None, "train_masks/a.png": IDS, "classes.txt": "road\ncar"},
    ],
    ids=["Roboflow", "CVAT masks", "CVAT KITTI", "CamVid in colour", "CamVid in ids", "Kaggle"],
)
def test_masks(tmp_path, files):
    dataset = open_dataset(save_all(tmp_path, files))
    [entry] = dataset.entries
    assert entry.name.startswith("a")
    assert [name.lower() for name in dataset.mask_classes] == ["road", "car"]
    assert np.array_equal(entry.load().mask, EXPECTED)


def test_opening_a_split_beside_its_labels_reads_that_split(tmp_path):
    pictures = dict.fromkeys(["train/b.png", "val/a.png", "test/c.png"])
    labels = {"train_labels/b.xml": voc(), "val_labels/a.xml": voc()}
    train, test = (
        open_dataset(save_all(tmp_path, pictures | labels) / s) for s in ("train", "test")
    )
    assert (train.name, names(train), named_boxes(train)) == (f"{tmp_path.name}/train", ["b"], CAR)
    assert (names(test), test.labelled(Task.DETECTION)) == (["c"], ())


def test_vocs_lists_keep_its_splits_apart(tmp_path):
    root = save_all(tmp_path / "VOC2012", VOC_SETS)
    preferred, train = open_dataset(root), open_dataset(root / "ImageSets/Main/train.txt")
    assert (preferred.name, names(preferred)) == ("VOC2012/val", ["b"])
    assert (train.name, names(train)) == ("VOC2012/train", ["a"])
    with pytest.raises(CpvizError, match="lists none"):
        open_dataset(save_all(root, {"test.txt": "z"}) / "test.txt")


def test_yolos_lists_keep_its_splits_apart(tmp_path):
    files = {"train.txt": "./images/train/1.png", "val.txt": "C:\\images\\val\\1.png"}
    for split in ("train", "val"):
        files |= {f"images/{split}/1.png": None, f"labels/{split}/1.txt": ""}
    assert names(open_dataset(save_all(tmp_path, files) / "train.txt")) == ["train/1"]


def test_vocs_boxes_open_without_naming_its_masks(tmp_path):
    mask = with_palette(IDS, [0, 0, 0, 128, 0, 0] + [224, 224, 192] * 254)
    save_all(tmp_path, VOC_SETS | {"SegmentationClass/b.png": mask})
    with pytest.raises(ClassQuestion, match=r"ids 0, 1, 255.*boxes alone, open .*Annotations"):
        open_dataset(tmp_path)
    assert named_boxes(open_dataset(tmp_path / "Annotations")) == CAR
    frame = first_frame(save_all(tmp_path, {"classes.txt": "background\ncar"}))
    assert np.array_equal(frame.mask, EXPECTED)


def test_a_coco_split_without_a_file_is_not_swapped_for_another(tmp_path):
    files = dict.fromkeys(["val2017/a.png", "test2017/b.png"])
    save_all(tmp_path, files | {"annotations/instances_val2017.json": coco({})})
    dataset = open_dataset(tmp_path / "test2017")
    assert (names(dataset), dataset.labelled(Task.DETECTION)) == (["b"], ())


def test_masks_that_cvat_exported_as_crowds_are_named(tmp_path):
    with pytest.raises(CpvizError, match=r"Every annotation .* is a crowd"):
        open_dataset(save_all(tmp_path, {"a.png": None, "a.json": coco({"iscrowd": 1})}))


def cityscapes(root, split="val", **masks):
    labels = {f"gtFine/{split}/ulm/a_gtFine_{kind}.png": mask for kind, mask in masks.items()}
    return save_all(root, {f"leftImg8bit/{split}/ulm/a_leftImg8bit.png": None, **labels})


@pytest.mark.parametrize("encoding", ["", "ids", "train-ids", "colours"])
def test_a_class_file_chooses_among_cityscapes_masks(tmp_path, encoding):
    cityscapes(
        tmp_path,
        labelIds=stripes(7, 26, 26, 0),
        labelTrainIds=stripes(0, 13, 13, 255),
        color=COLOURS,
    )
    save_all(tmp_path, {"classes.toml": encoding and f'encoding = "cityscapes-{encoding}"'})
    assert np.array_equal(first_frame(tmp_path).mask, stripes(0, 13, 13, VOID, dtype=np.int16))


def test_cityscapes_ids_that_were_converted_in_place_get_a_question(tmp_path):
    with pytest.raises(ClassQuestion, match="cityscapes-train-ids"):
        open_dataset(cityscapes(tmp_path, labelIds=stripes(13, 255)))


def test_cityscapes_test_split_is_unlabelled_even_alone(tmp_path):
    assert first_frame(cityscapes(tmp_path, "test", labelIds=stripes(0, 1))).mask is None


def test_a_class_list_that_does_not_fit_kittis_masks_gets_a_question(tmp_path):
    files = {"image_2/0.png": None, "semantic/0.png": stripes(7, 26), "classes.txt": "road\ncar"}
    with pytest.raises(ClassQuestion, match="ids 7, 26, which the class list lacks"):
        open_dataset(save_all(tmp_path, files))


def test_another_tools_person_is_not_taken_for_a_seated_one(tmp_path):
    with pytest.raises(FrameError, match="'person' is none of the classes"):
        first_frame(save_all(tmp_path, {"images/a.png": None, "labels/a.txt": kitti_row("person")}))


@pytest.mark.parametrize("name", ["2.HEIC", "2.avif"])
def test_a_phones_photo_is_upright_and_its_live_clip_is_left_out(tmp_path, name):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / name, np.rot90(picture()), exif=exif.tobytes(), quality=95)
    dataset = open_dataset(save_all(tmp_path, {"2.MOV": b""}))
    [entry] = dataset.entries
    assert np.abs(entry.load().image.astype(int) - picture()).mean() < 6
    assert dataset.notes == ("The clips of Live Photos are left out: 1.",)


def test_other_tools_lists_do_not_concern_plain_pictures(tmp_path):
    files = {"a.png": None, "data.yaml": "owner: me", "_classes.csv": "file, cat\na.png, 1"}
    assert open_dataset(save_all(tmp_path, files)).layout == "Images"


@pytest.mark.parametrize(
    "files",
    [
        {"images/a.jpg": None, "masks/a.png": IDS},
        {"a.jpg": None, "a_mask.png": IDS, "classes.txt": "road, car"},
        {"a.jpg": None, "a.txt": YOLO_ROW},
        {"image_2/a.jpg": None, "semantic/a.png": IDS},
        {"image_2/a.jpg": None, "label_2/a.txt": "broken"},
    ],
)
def test_pictures_alone_open_whatever_their_labels_hold(tmp_path, files):
    [entry] = open_pictures(save_all(tmp_path, files)).entries
    frame = entry.load()
    assert (entry.file_name, frame.mask, frame.objects) == ("a.jpg", None, None)
