import io
import json
import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import cpviz
from cpviz.core.storage import home_dir
from cpviz.dashboard.pages import data as data_page
from cpviz.dashboard.server import uploading
from tests.dashboard.harness import button, metrics, open_page, rerun, settle, shown_text, upload
from tests.data.samples import save_all

pytestmark = pytest.mark.usefixtures("listed")


def png(shade):
    PIL.Image.new("RGB", (32, 24), (shade, 0, 0)).save(content := io.BytesIO(), "png")
    return content.getvalue()


def edit_table(app, rows, table=0):
    """AppTest forgets a table's edits after each run."""
    app.session_state[app.data_editor[table].key] = {
        "edited_rows": rows,
        "added_rows": [],
        "deleted_rows": [],
    }
    return app


def save_table(app, rows, label, table=0):
    button(rerun(edit_table(app, rows, table)), label).click()
    return rerun(edit_table(app, rows, table))


@pytest.fixture
def unexplained(tmp_path):
    """Pictures with masks, and no class list."""
    for part, pixels in (("images", np.zeros((8, 8, 3))), ("masks", np.eye(8) * 7)):
        (tmp_path / "own" / part).mkdir(parents=True)
        PIL.Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "own" / part / "a.png")
    return tmp_path / "own"


def test_a_pasted_path_is_opened_and_described(street):
    app = open_page("data", data="generated-drive", frame="generated-drive-003")
    app.text_input(key="path").set_value(f' "{street}" ')
    rerun(button(app, "Open").click())
    assert "KITTI semantics" in shown_text(app) and app.query_params == {"data": str(street)}
    assert metrics(app) == {
        "Frames": "44",
        "With masks": "44",
        "With boxes": "44",
        "Sequences": "0",
    }


def test_a_zip_is_uploaded_found_again_and_removed(street, tmp_path):
    archive = shutil.make_archive(tmp_path / "street", "zip", street)
    with open(archive, "rb") as file:  # noqa: PTH123
        app = upload(open_page("data"), {"street.zip": file.read()})
    assert metrics(app)["With masks"] == "44"
    assert "Upload: street.zip" in app.selectbox(key="data").options
    later = open_page("data", **app.query_params)
    rerun(button(later, "Remove").click())
    assert not list((home_dir() / "uploads").iterdir())
    assert "This upload is not here" in shown_text(rerun(app), "error")


@pytest.mark.parametrize("fault", ["emptied", "crash"])
def test_an_upload_that_cannot_be_opened_can_be_removed(fault, monkeypatch):
    link = upload(open_page("data"), {"a.png": png(1)}).query_params
    next(home_dir().glob("uploads/title-*")).unlink()
    app = open_page("data", **link)
    assert "Upload: a.png" in app.selectbox(key="data").options
    if fault == "emptied":
        next(home_dir().rglob("a.png")).unlink()
    else:
        monkeypatch.setattr(data_page, "_recognised", lambda _: 1 / 0)
    assert not app.run().metric
    button(app, "Remove").click().run()
    assert not list((home_dir() / "uploads").iterdir()) and app.query_params == {}


def test_an_upload_that_is_gone_no_longer_calibrates():
    source = upload(open_page("data"), {"a.png": png(1)}).query_params["data"]
    app = rerun(button(open_page("data", calibration=source), "Remove").click())
    assert app.query_params == {} and not shown_text(app, "warning")
    assert "calibration = upload:" in shown_text(open_page("data", calibration=source), "warning")


def test_a_damaged_upload_is_named():
    app = upload(open_page("data"), {"trip.zip": b"no zip"})
    assert "trip.zip is damaged" in shown_text(app, "error")


def test_uploads_are_cleared_away_by_count_age_and_size(monkeypatch):
    def kept():
        return {f"upload:{path.name}" for path in (home_dir() / "uploads").glob("[0-9a-f]*")}

    def send(shade):
        return upload(app, {"a.png": png(shade)}).query_params["data"]

    app = open_page("data")
    monkeypatch.setattr(uploading, "KEPT_PER_VISITOR", 2)
    _, second, third = send(1), send(2), send(3)
    assert kept() == {second, third}
    monkeypatch.setattr(uploading, "KEPT_PER_VISITOR", 9)
    folder = home_dir() / "uploads" / third.removeprefix("upload:")
    os.utime(folder.with_name(second.removeprefix("upload:")), (0, 0))
    assert {third, send(4)} == kept()
    monkeypatch.setattr(uploading, "KEPT_BYTES", uploading._size(folder) + 20)
    assert {send(5)} == kept()


def test_ambiguous_masks_get_a_question_and_the_answer_lasts(unexplained):
    app = open_page("data", data=unexplained)
    assert "hold the ids 0, 7" in shown_text(app, "warning")
    save_table(app, {1: {"Class": "road"}}, "Save the names")
    later = open_page("data", data=unexplained)
    assert list(later.data_editor[0].value["Class"]) == ["road"]
    assert sorted(path.name for path in unexplained.iterdir()) == ["images", "masks"]
    rerun(button(later, "Forget my answers").click())
    assert "What do these labels mean?" in shown_text(later, "warning")


def test_a_standard_encoding_is_one_click(unexplained):
    app = open_page("data", data=unexplained)
    rerun(button(app, "They are Cityscapes train ids").click())
    assert len(app.data_editor[0].value) == 19


def test_other_pages_send_the_question_to_the_data_page(unexplained):
    app = open_page(data=unexplained)
    assert "What do these labels mean?" in shown_text(app, "warning")
    assert any("Answer" in each.value for each in app.page_link)


def test_classes_are_mapped_and_marked_dynamic():
    app = open_page("data")
    edits = {0: {"Dynamic": True}, 3: {"Treat as": "building"}, 4: {"Treat as": "(left out)"}}
    table = save_table(app, edits, "Save the classes").data_editor[0].value.set_index("Class")
    assert list(table["Segmentation"][["wall", "fence"]]) == ["building", "(not judged)"]
    assert list(table["Dynamic"][["road", "sidewalk", "car"]]) == [True, False, True]
    assert "lacks them: fence" in shown_text(settle(open_page(task="segmentation", limit=10)))


def test_an_uploaded_calibration_sets_what_it_was_made_for(street, tiny_models, tmp_path):
    settings = {
        "model": str(tiny_models[1]),
        "prompts": ["car", "van, parked"],
        "mode": "mc-dropout",
    }
    made = cpviz.calibrate(street, "detection", shift="none", limit=5, **settings)
    made.save(tmp_path / "boxes.cpviz")
    app = open_page("data", task="detection")
    app.file_uploader(key="calibration-0").upload("notes.cpviz", b"words")
    rerun(button(rerun(app), "Use the calibration").click())
    assert "Cannot read the calibration notes.cpviz" in shown_text(app, "error")
    app = open_page("data", task="detection")
    app.file_uploader(key="calibration-0").upload(
        "b.cpviz", (tmp_path / "boxes.cpviz").read_bytes()
    )
    rerun(button(rerun(app), "Use the calibration").click())
    assert "Calibrated from a file, on 5 frames" in shown_text(app)


def test_kitti_is_downloaded_after_its_licence_with_cancel_and_resume(
    street, tmp_path, monkeypatch
):
    shutil.make_archive(tmp_path / "mirror/data_semantics", "zip", street)
    asked, may_answer = threading.Event(), threading.Event()

    class Mirror(SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.set()
            may_answer.wait()
            super().do_GET()

    handler = partial(Mirror, directory=tmp_path / "mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        monkeypatch.setenv("CPVIZ_KITTI_URL", f"http://127.0.0.1:{mirror.server_port}")
        try:
            app = open_page("data")
            assert "NonCommercial" in shown_text(app) and not asked.is_set()
            rerun(button(app, "Accept the licence and download").click())
            rerun(button(app, "Cancel").click())
            may_answer.set()
            assert not (home_dir() / "downloads/kitti_semantics").exists()
            settle(rerun(button(settle(app), "Resume").click()))
        finally:
            may_answer.set()
            mirror.shutdown()
    assert app.query_params["data"].endswith("kitti_semantics") and metrics(app)["Frames"] == "44"


def test_a_mistyped_name_is_corrected_and_keeps_its_settings(unexplained):
    app = open_page("data", data=unexplained)
    save_table(app, {1: {"Class": "raod"}, 0: {"Class": "sky"}}, "Save the names")
    save_table(app, {1: {"Dynamic": True}}, "Save the classes")
    app = open_page("data", data=unexplained)
    table = save_table(app, {1: {"Class": "road"}}, "Save the changes", 1).data_editor[0].value
    assert (list(table["Class"]), list(table["Dynamic"])) == (["sky", "road"], [False, True])


def test_an_uploads_masks_and_boxes_are_named_apart_and_no_path_is_shown(unexplained, tmp_path):
    save_all(
        unexplained, {"labels/a.txt": "0 .5 .5 .5 .5", "masks/a.png": np.full((8, 8), 7, "u1")}
    )
    archive = Path(shutil.make_archive(tmp_path / "trip", "zip", unexplained))
    app = upload(open_page("data"), {"trip.zip": archive.read_bytes()})
    assert "The masks in trip.zip/masks hold" in shown_text(app, "warning")
    picker = next(each for each in app.file_uploader if each.key.startswith("class-file"))
    picker.upload("classes.csv", b"id,name\n0,sky\n7,road")
    rerun(button(rerun(app), "Use the class file").click())
    assert "The YOLO labels in trip.zip/labels hold the ids 0" in shown_text(app, "warning")
    save_table(app, {0: {"Class": "car"}}, "Save the names")
    assert list(app.data_editor[0].value["Class"]) == ["sky", "road", "car"]


def test_a_shared_server_reads_only_what_it_lists(tmp_path, monkeypatch):
    pictures = dict.fromkeys(["images/public/a.png", "images/private/b.png"])
    images = [{"id": name, "file_name": name} for name in pictures]
    document = json.dumps({"images": images, "annotations": [], "categories": []})
    public = save_all(tmp_path, pictures | {"annotations/all.json": document}) / "images/public"
    monkeypatch.setenv("CPVIZ_DATA", str(public))
    monkeypatch.setenv("CPVIZ_SHARED", "1")
    found = metrics(open_page("data", data=public))
    assert (found["Frames"], found["With boxes"]) == ("1", "0")


def test_the_servers_class_file_leaves_other_data_alone(street, unexplained, monkeypatch):
    monkeypatch.setenv("CPVIZ_DATA", os.pathsep.join(map(str, (street, unexplained))))
    monkeypatch.setenv("CPVIZ_CLASSES", "camvid")
    assert metrics(open_page("data", data=street))["With masks"] == "44"
    assert "bicyclist" in list(open_page("data", data=unexplained).data_editor[0].value["Class"])
