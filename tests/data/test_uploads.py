import errno
import stat
import zipfile

import numpy as np
import pytest

from cpviz.core.errors import CpvizError
from cpviz.data.io.uploads import store_uploads
from cpviz.data.layouts import open_dataset
from tests.data.samples import first_frame, kitti_row, picture, png_bytes, save, zip_bytes
from tests.data.test_images import save_turned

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
    monkeypatch.setattr(f"cpviz.data.{limit}", value)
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
