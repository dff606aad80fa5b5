import errno
import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from filelock import FileLock

from cpviz.core.errors import CpvizError
from cpviz.data.io.download import DOWNLOADS, Archive, Download, download
from cpviz.data.layouts import open_dataset
from tests.data.samples import kitti_row, png_bytes, save, zip_bytes

IMAGES = zip_bytes({f"training/image_2/{number:06d}.png": png_bytes(number) for number in range(9)})
LABELS = zip_bytes({"training/label_2/000000.txt": kitti_row()})


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        content, wanted = self.server.files.get(self.path), self.headers["Range"]
        self.server.asked.append(wanted)
        start = int(wanted[6:-1]) if wanted and self.server.resumes else 0
        if content is None or start >= len(content):
            self.send_error(404 if content is None else 416)
            return
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(content) - start)
        self.end_headers()
        self.wfile.write(content[start : self.server.cut_at])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files = {"/data_semantics.zip": IMAGES}
        server.asked, server.resumes, server.cut_at = [], True, None
        monkeypatch.setenv("CPVIZ_KITTI_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_download_reports_progress_and_happens_once(tmp_path, mirror):
    progress = []
    path = download("semantics", tmp_path, on_progress=lambda *pair: progress.append(pair))
    assert len(open_dataset(path)) == 9
    assert len(progress) > 1
    assert progress == sorted(progress)
    assert progress[-1] == (len(IMAGES), len(IMAGES))
    assert not list(tmp_path.glob("*.part"))
    assert download("semantics", tmp_path) == path
    assert mirror.asked == [None]


@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_connection_resumes(tmp_path, mirror, resumes):
    mirror.cut_at = len(IMAGES) // 2
    with pytest.raises(CpvizError, match="it resumes"):
        download("semantics", tmp_path)
    have = (tmp_path / "data_semantics.zip.part").stat().st_size
    mirror.cut_at, mirror.resumes = None, resumes
    assert len(open_dataset(download("semantics", tmp_path))) == 9
    assert mirror.asked == [None, f"bytes={have}-"]


def test_cancelling_keeps_what_has_arrived(tmp_path, mirror):
    def cancel(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        download("semantics", tmp_path, on_progress=cancel)
    assert not (tmp_path / "kitti_semantics").exists()
    assert len(open_dataset(download("semantics", tmp_path))) == 9
    assert mirror.asked[1].startswith("bytes=")


def test_a_damaged_archive_is_fetched_anew(tmp_path, mirror):
    mirror.files["/data_semantics.zip"] = IMAGES[:900] + b"rot" + IMAGES[903:]
    with pytest.raises(CpvizError, match="arrived damaged"):
        download("semantics", tmp_path)
    assert not (tmp_path / "kitti_semantics").exists()
    mirror.files["/data_semantics.zip"] = IMAGES
    assert len(open_dataset(download("semantics", tmp_path))) == 9


def test_a_wrong_checksum_costs_only_that_archive(tmp_path, mirror, monkeypatch):
    right = {"images.zip": IMAGES, "labels.zip": LABELS}
    archives = (Archive(n, len(c), hashlib.sha256(c).hexdigest()) for n, c in right.items())
    monkeypatch.setitem(DOWNLOADS, "object", Download("", tuple(archives)))
    mirror.files = {"/images.zip": IMAGES, "/labels.zip": zip_bytes({"other.txt": ""})}
    with pytest.raises(CpvizError, match=r"labels\.zip arrived damaged"):
        download("object", tmp_path)
    mirror.files["/labels.zip"] = LABELS
    assert open_dataset(download("object", tmp_path)).layout == "KITTI object"
    assert mirror.asked[2:] == [f"bytes={len(IMAGES)}-", None]


def test_a_full_disk_while_unpacking_keeps_the_download(tmp_path, mirror, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "kitti_semantics").mkdir()
    with monkeypatch.context() as patch, pytest.raises(CpvizError, match="No space left"):
        patch.setattr("shutil.copyfileobj", fail)
        download("semantics", tmp_path)
    left_by_a_kill = save(tmp_path / ".kitti_semantics.unpacking/training/image_2/9.png")
    assert len(open_dataset(download("semantics", tmp_path))) == 9
    assert mirror.asked == [None, f"bytes={len(IMAGES)}-"]
    assert not left_by_a_kill.exists()


def test_object_comes_with_the_drive_of_each_frame(tmp_path, mirror, monkeypatch):
    unchecked = tuple(replace(each, sha256=None) for each in DOWNLOADS["object"].archives)
    monkeypatch.setitem(DOWNLOADS, "object", Download("", unchecked))
    mapping = {
        "mapping/train_rand.txt": "9,8,7,6,5,4,3,2,1",
        "mapping/train_mapping.txt": "".join(f"day drive_{n // 3} {n:010d}\n" for n in range(9)),
    }
    mirror.files = {
        "/devkit_object.zip": zip_bytes(mapping | {"readme.txt": "", "cpp/mail.h": ""}),
        "/data_object_image_2.zip": IMAGES,
        "/data_object_label_2.zip": LABELS,
    }
    entries = open_dataset(download("object", tmp_path)).entries
    assert [entry.group for entry in entries[::3]] == ["drive_2", "drive_1", "drive_0"]


def test_refusals(tmp_path):
    with pytest.raises(CpvizError, match="Choose from semantics, object"):
        download("lidar", tmp_path)
    with pytest.raises(CpvizError, match="answered 404"):
        download("raw", tmp_path)
    with FileLock(tmp_path / ".kitti_raw.lock"), pytest.raises(CpvizError, match="already being"):
        download("raw", tmp_path)
