import io
import json
import zipfile

import numpy as np
import pytest

import cpviz
from cpviz.dashboard.server import hosting
from cpviz.dashboard.shell import PAGES
from cpviz.scoring.sources.model import ModelSource
from tests.browser import chromium, page  # noqa: F401
from tests.dashboard.conftest import drawn, listed  # noqa: F401
from tests.dashboard.driving import await_frame, await_idle, figure
from tests.dashboard.harness import button, open_page, rerun, settle, shown_text, unfold
from tests.sources import made
from tests.sources.test_onnx import SEGMENTER, segmenter
from tests.streets import write_streets


@pytest.fixture
def tiny_models():
    return ()


@pytest.fixture
def street(coco_folder):
    return coco_folder


@pytest.fixture
def own_data(listed, monkeypatch):  # noqa: F811
    """No model is listed, and none may be loaded."""
    monkeypatch.setattr(ModelSource, "open", lambda *asked: pytest.fail(f"It loads {asked[1]}."))


def send_model(files):
    app = open_page("data", task="detection", detector="gone.json")
    [uploader] = [each for each in app.file_uploader if each.key.startswith("model-files")]
    for name, content in files.items():
        uploader.upload(name, content)
    return rerun(button(rerun(app), "Use the model").click())


def test_listed_results_open_on_every_page_and_no_other_model_does(own_data, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "CPVIZ_MODELS", str(made.write_results(tmp_path, made.results(range(40), 500, 7)))
    )
    pages = {name: settle(open_page(name)) for name in PAGES}
    assert [shown_text(app, "error") for app in pages.values()] == [""] * len(PAGES)
    for name, words in {
        "inspect": "Weather and modes are off. These predictions are read from files",
        "risk_coverage": "put the coverage between",
        "weather": "Simulated weather is off",
        "sequence": "has no drive or video",
        "tour": "A detector boxes what it is sure of",
    }.items():
        assert words in shown_text(pages[name])


def test_a_faulty_model_leaves_the_sidebar_to_choose_another(own_data):
    app = unfold(open_page(task="detection", detector="gone.json"), "Models and prompts")
    assert "gone.json does not exist" in shown_text(app, "error")
    assert app.selectbox("detector").value == "gone.json"


def test_an_uploaded_model_is_its_visitors_alone(own_data, drawn, tmp_path, monkeypatch):  # noqa: F811
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("run/results.json", json.dumps(made.results(range(40), 500, 7)))
    monkeypatch.setattr(hosting, "is_local_user", lambda: False)
    monkeypatch.setattr("cpviz.dashboard.pages.data.map_classes", lambda choices: None)
    app = settle(send_model({"run.zip": content.getvalue()}))
    assert len(drawn["first"].prediction.xyxy) == len(made.scene(0)[1])
    address = {name: "".join(value) for name, value in app.query_params.items()}
    assert address["detector"].startswith("upload:") and str(tmp_path) not in shown_text(app)
    assert (
        unfold(app, "Models and prompts").selectbox("detector").options[-1]
        == "Upload: results.json"
    )
    assert "do not apply: detector = upload:" in shown_text(open_page("data", **address))
    [stored] = tmp_path.glob("home/visitors/*/uploads/*/*/run/results.json")
    assert "do not apply: detector" in shown_text(open_page("data", detector=stored))


def test_an_uploaded_onnx_file_is_shown(own_data, drawn, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("CPVIZ_DATA", str(write_streets(tmp_path / "streets")))
    files = {"own.onnx": segmenter(tmp_path / "own.onnx").read_bytes()}
    assert "Put own.toml beside it" in shown_text(send_model(files), "error")
    send_model(files | {"own.toml": SEGMENTER.encode()})
    assert drawn["first"].prediction.probabilities.shape == (3, 48, 64)


def test_an_upload_is_never_loaded_as_a_checkpoint(own_data, tmp_path):
    app = send_model({"config.json": b"{}", "model.safetensors": b"0"})
    assert "holds no predictions" in shown_text(app, "error")
    assert not list((tmp_path / "home" / "uploads").iterdir())


@pytest.mark.browser
def test_show_opens_the_dashboard_on_a_function(coco_folder, page, monkeypatch):  # noqa: F811
    objects = made.scene(0)[0]

    def detect(image):
        xyxy = np.array([[x, y, x + w, y + h] for _, (x, y, w, h) in objects])
        return xyxy, 0.9 * np.eye(3)[[kind for kind, _ in objects]]

    detect.classes = made.CLASSES
    monkeypatch.setenv("STREAMLIT_SERVER_HEADLESS", "true")
    dashboard = cpviz.show(coco_folder, model=detect, wait=False)
    try:
        page.goto(dashboard.url)
        await_frame(page, "000000")
        await_idle(page)
        figure(page, "detection", "coverage").get_by_text("100").wait_for()
        assert page.locator(".card").count() == 1
    finally:
        page.close()
        dashboard.close()
