import errno
import stat
import zipfile

import numpy as np
import pytest

from cpviz.core.errors import CpvizError
from cpviz.data.io.uploads import store_uploads
from cpviz.data.layouts import open_dataset
from tests.data.samples import (
    first_frame,
    kitti_row,
    named_boxes,
    picture,
    png_bytes,
    save,
    stripes,
    zip_bytes,
)
from tests.data.test_box_formats import CAR, YOLO_ROW
from tests.data.test_images import save_turned
from tests.data.test_video import FRAMES, film

IMAGES = {"kitti/training/image_2/000000.png": png_bytes(), "__MACOSX/kitti/._x.png": b"litter"}
LABELS = {"kitti\\training\\label_2\\000000.txt": kitti_row().encode(), "kitti/.DS_Store": b""}
ESCAPES = ["../a.png", "x/../../a.png", "..\\a.png", "C:\\a.png", "x/C:a.png"]


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "files",
    [
        IMAGES | LABELS,
        {"all.ZIP": zip_bytes(IMAGES | LABELS)},
        {"images.zip": zip_bytes(IMAGES), "labels.zip": zip_bytes(LABELS)},
    ],
    ids=["folder", "zip", "two zips"],
)
def test_an_upload_opens_like_the_folder(tmp_path, files):
    dataset = open_dataset(store_uploads(files.items(), tmp_path))
    assert (dataset.name, dataset.layout, len(dataset)) == ("kitti", "KITTI object", 1)
    assert len(dataset.entries[0].load().objects) == 1


def test_zips_with_the_same_inner_names_are_both_kept(tmp_path):
    def opened(**zips):
        sent = [(f"{name}.zip", zip_bytes(files)) for name, files in zips.items()]
        return open_dataset(store_uploads(sent, tmp_path))

    def yolo(seed, classes="bus\ncar"):
        return {"images/a.png": png_bytes(seed), "labels/a.txt": YOLO_ROW, "classes.txt": classes}

    photos = opened(a={"1.png": png_bytes(0)}, b={"1.png": png_bytes(1)})
    labelled = opened(a=yolo(0), b=yolo(1))
    for dataset in (photos, labelled):
        assert np.array_equal([e.load().image for e in dataset.entries], [picture(0), picture(1)])
    assert named_boxes(labelled, 0) == named_boxes(labelled, 1) == CAR
    with pytest.raises(CpvizError, match="a and b list different classes"):
        opened(a=yolo(0), b=yolo(1, "car\nbus"))
    with pytest.raises(CpvizError, match="The masks in"):
        opened(
            images={"1.png": png_bytes()},
            masks={"1.png": save(tmp_path / "m.png", stripes(0, 1)).read_bytes()},
        )


def test_a_video_that_comes_with_photos_is_kept(tmp_path):
    sent = {"a.png": png_bytes(), "b.mp4": film(tmp_path / "b.mp4").read_bytes(), "c.mp4": b""}
    dataset = open_dataset(store_uploads(sent.items(), tmp_path / "uploads"))
    assert [entry.sequence for entry in dataset.entries] == [None, *["b"] * FRAMES]
    assert "c.mp4" in dataset.notes[0]


def test_an_uploaded_photo_is_upright(tmp_path):
    sent = [("photo.png", save_turned(tmp_path / "photo.png", 6).read_bytes())]
    assert np.array_equal(first_frame(store_uploads(sent, tmp_path / "uploads")).image, picture())


def test_uploads_stay_apart_and_namesakes_are_kept(tmp_path):
    photos = [("image.png", png_bytes(0)), ("image.png", png_bytes(1))]
    first = store_uploads(photos, tmp_path)
    assert len(open_dataset(store_uploads([("b.png", png_bytes())], tmp_path))) == 1
    assert store_uploads(iter(photos), tmp_path) == first
    assert len({entry.fingerprint() for entry in open_dataset(first).entries}) == 2


@pytest.mark.parametrize("name", [*ESCAPES, "ABSOLUTE"])
@pytest.mark.parametrize("zipped", [False, True])
def test_names_cannot_leave_the_folder(tmp_path, name, zipped):
    files = {name.replace("ABSOLUTE", str(tmp_path / "a.png")): png_bytes()}
    files = {"a.zip": zip_bytes(files)} if zipped else files
    with pytest.raises(CpvizError, match="does not stay inside"):
        store_uploads(files.items(), tmp_path / "deep/uploads")
    assert not files_in(tmp_path)


def test_a_link_in_a_zip_becomes_a_plain_file(tmp_path):
    link = zipfile.ZipInfo("a.png")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    content = zip_bytes({link: str(save(tmp_path / "private.png"))})
    stored = store_uploads([("a.zip", content)], tmp_path / "uploads")
    assert (stored / "a.png").read_text().endswith("private.png")


@pytest.mark.parametrize(
    ("limit", "value", "zipped", "message"),
    [
        ("uploads.MAX_UPLOAD_FILES", 1, False, "may have 1 files"),
        ("uploads.MAX_UPLOAD_BYTES", 9_999, False, "may have"),
        ("uploads.MAX_UPLOAD_BYTES", 9_999, True, "a.zip unpacks to"),
        ("archives.MAX_ARCHIVE_ENTRIES", 1, True, "unpacks to 2 files"),
    ],
)
def test_limits(tmp_path, monkeypatch, limit, value, zipped, message):
    monkeypatch.setattr(f"cpviz.data.io.{limit}", value)
    files = {"a.png": bytes(5_000), "b.png": bytes(5_000)}
    files = {"a.zip": zip_bytes(files, zipfile.ZIP_DEFLATED)} if zipped else files
    with pytest.raises(CpvizError, match=message):
        store_uploads(files.items(), tmp_path)
    assert not files_in(tmp_path)


def test_an_empty_upload(tmp_path):
    with pytest.raises(CpvizError, match="no files"):
        store_uploads([(".DS_Store", b"")], tmp_path)


def test_a_full_disk_leaves_no_half_upload(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("shutil.copyfileobj", fail)
    with pytest.raises(CpvizError, match="No space left"):
        store_uploads([("a.zip", zip_bytes(IMAGES))], tmp_path)
    assert not list(tmp_path.iterdir())


def test_damaged_and_locked_zips(tmp_path):
    whole = zip_bytes(IMAGES)
    locked = bytearray(whole)
    locked[whole.index(b"PK\x01\x02") + 8] |= 1
    cases = [
        (whole[:-30], "damaged"),
        (whole[:200] + b"rot" + whole[203:], "damaged"),
        (bytes(locked), "password"),
    ]
    for number, (content, message) in enumerate(cases):
        with pytest.raises(CpvizError, match=rf"{number}\.zip .*{message}"):
            open_dataset(save(tmp_path / f"{number}.zip", content))
