import os
import shutil

import numpy as np
import pytest

from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.layouts import open_dataset
from tests.data.samples import first_frame, named_boxes, picture, png_bytes, save, zip_bytes
from tests.data.test_box_formats import CAR, coco, voc


@pytest.fixture(autouse=True)
def copies(tmp_path, monkeypatch):
    monkeypatch.setenv("CPVIZ_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/archives"


def trip(folder, name="trip", seed=0):
    return save(folder / f"{name}.zip", zip_bytes({"a.png": png_bytes(seed)}))


def held(copies):
    return sorted(path.parent.name for path in copies.rglob("a.png"))


def test_a_zip_is_unpacked_again_when_it_changes(tmp_path, copies):
    earlier = open_dataset(trip(tmp_path))
    assert np.array_equal(first_frame(trip(tmp_path, seed=1)).image, picture(1))
    assert (earlier.name, held(copies)) == ("trip", ["trip"])
    with pytest.raises(CpvizError, match=r"trip\.zip has changed or gone"):
        earlier.entries[0].load()


def test_copies_past_the_bound_go_unless_they_are_in_use(tmp_path, copies, monkeypatch):
    datasets = {name: open_dataset(trip(tmp_path, name)) for name in "abc"}
    for used_at, name in enumerate("abc"):
        os.utime(next(copies.glob(f"*/{name}")).parent, (used_at, used_at))
    datasets["a"].entries[0].load()
    monkeypatch.setattr("cpviz.data.io.zip_copies.KEPT_UNPACKED_BYTES", 2 * len(png_bytes()))
    open_dataset(trip(tmp_path, "d"))
    assert held(copies) == ["a", "c", "d"]
    monkeypatch.setattr("cpviz.data.io.zip_copies.KEPT_UNPACKED_BYTES", 0)
    open_dataset(trip(tmp_path, "e"))
    assert held(copies) == ["a", "d", "e"]


def test_a_removed_copy_comes_back_while_the_zip_is_there(tmp_path, copies):
    [entry] = open_dataset(trip(tmp_path)).entries
    fingerprint = entry.fingerprint()
    shutil.rmtree(copies)
    assert entry.fingerprint() == fingerprint
    (tmp_path / "trip.zip").unlink()
    assert np.array_equal(entry.load().image, picture())
    shutil.rmtree(copies)
    with pytest.raises(CpvizError, match="has changed or gone"):
        entry.load()


def test_what_a_killed_process_was_unpacking_is_cleared(tmp_path, copies):
    save(copies / ".unpacking/earlier/a.png")
    open_dataset(trip(tmp_path))
    assert held(copies) == ["trip"]


def test_a_zip_from_macos_keeps_its_accents(tmp_path):
    files = {"set/cafe##.png": png_bytes(), "set/a.json": coco({}, file_name="caf\u00e9.png")}
    unmarked = zip_bytes(files | {"__MACOSX/set/._a.json": "litter"})
    path = save(tmp_path / "Archive.zip", unmarked.replace(b"cafe##", "cafe\u0301".encode()))
    dataset = open_dataset(path)
    assert (dataset.entries[0].file_name, named_boxes(dataset)) == ("caf\u00e9.png", CAR)


def test_a_part_of_a_zip_opens_and_messages_name_the_zip(tmp_path):
    files = {"train/a.png": png_bytes(), "train/a.xml": voc(), "val/b.png": "", "val/b.xml": ""}
    path = save(tmp_path / "cars.zip", zip_bytes(files))
    assert named_boxes(open_dataset(path / "train")) == CAR
    with pytest.raises(FrameError, match=r"cars\.zip.val.b\.png is not a picture"):
        first_frame(path)
    with pytest.raises(CpvizError, match=r"cars\.zip.test does not exist"):
        open_dataset(path / "test")
    assert open_dataset(trip(tmp_path, "training")).name == "training"
