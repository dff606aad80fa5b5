"""A shared server, and starting one. Nothing here listens beyond loopback."""

import shutil
import socket

import pytest
from streamlit import net_util
from streamlit.web.server.server_util import is_url_from_allowed_origins

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.core.storage import home_dir
from cpviz.dashboard.server.hosting import Hosting
from cpviz.dashboard.server.internals import skip_address_lookups
from cpviz.dashboard.server.launch import environment, launch
from tests.dashboard.harness import button, open_note, open_page, rerun, shown_text, unfold, upload

pytestmark = pytest.mark.usefixtures("listed")


@pytest.fixture
def shared(monkeypatch):
    monkeypatch.setenv("CPVIZ_SHARED", "1")


@pytest.mark.usefixtures("shared")
def test_only_listed_paths_open(street, tmp_path, monkeypatch):
    offered = shutil.copytree(street / "image_2", tmp_path / "offered")
    private = shutil.copytree(street / "image_2", tmp_path / "offered-not")
    (offered / "shortcut").symlink_to(private)
    monkeypatch.setenv("CPVIZ_DATA", str(offered))
    for path in (private, offered / "../offered-not", offered / "shortcut", tmp_path / "missing"):
        app = open_page("data", data=path)
        assert "does not offer" in shown_text(app, "error") and not app.metric
    for other in (private, private / "saved.cpviz"):
        assert "does not offer" in shown_text(open_page(calibration=other), "error")
    app = open_page("data", data=offered / "000000_10.png")
    assert app.metric[0].value == "1"
    assert [tab.label for tab in app.tabs] == ["Upload", "Model", "Calibration"]


@pytest.mark.usefixtures("shared")
def test_only_listed_models_load(tiny_models, monkeypatch):
    app = open_page("data", segmenter="clipseg", detector=tiny_models[0])
    assert "segmenter = clipseg" in shown_text(app, "warning")
    unfold(app, "Models and prompts")
    assert [app.selectbox(key=name).value for name in ("segmenter", "detector")] == [
        str(model) for model in tiny_models
    ]
    monkeypatch.setenv("CPVIZ_MODELS", str(tiny_models[1]))
    assert Hosting.current().models(Task.SEGMENTATION) == ()


@pytest.mark.usefixtures("shared")
def test_visitors_do_not_reach_each_others_uploads(street, monkeypatch):
    picture = (street / "image_2/000000_10.png").read_bytes()
    link = upload(open_page("data"), {"mine.png": picture}).query_params
    other = open_page("data", **link)
    assert "This upload is not here" in shown_text(other, "error")
    assert not any("mine" in option for option in other.selectbox(key="data").options)
    # Not even if the operator lists a folder that holds them.
    monkeypatch.setenv("CPVIZ_DATA", str(home_dir()))
    for path in (home_dir(), next(home_dir().rglob("mine.png")), home_dir() / "uploads"):
        assert "does not offer" in shown_text(open_page("data", data=path), "error")


@pytest.mark.parametrize(("setting", "seen"), [("", "a van"), ("1", "")])
def test_notes_last_on_loopback_and_are_private_when_shared(setting, seen, monkeypatch):
    monkeypatch.setenv("CPVIZ_SHARED", setting)
    first = open_page(limit=10, task="segmentation")
    open_note(first).set_value("a van")
    assert open_note(rerun(button(first, "Save").click())).value == "a van"
    assert open_note(open_page(limit=10, task="segmentation")).value == seen


def test_a_missing_folder_a_bad_model_and_a_busy_port_are_messages(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        with pytest.raises(CpvizError, match="gone' does not exist"):
            launch([tmp_path / "gone"], port, "127.0.0.1")
        with pytest.raises(CpvizError, match=f"port {port}: .* Choose another --port"):
            launch([], port, "127.0.0.1")
    with pytest.raises(CpvizError, match="There is no model 'nonsense'"):
        launch([], port, "127.0.0.1", ["nonsense"])


def test_another_origin_is_refused_without_a_lookup(monkeypatch):
    lookups = []
    for name in ("get_external_ip", "get_internal_ip"):
        monkeypatch.setattr(net_util, name, lambda: lookups.append("asked"))
    assert not is_url_from_allowed_origins("http://other.example") and len(lookups) == 2
    skip_address_lookups()
    assert not is_url_from_allowed_origins("http://other.example") and len(lookups) == 2


def test_on_loopback_only_local_names_are_answered(monkeypatch):
    hosts = "STREAMLIT_SERVER_ALLOWED_HOSTS"
    assert set(environment([], "127.0.0.1", [], None)[hosts].split()) == {"localhost", "127.0.0.1"}
    monkeypatch.setenv(hosts, "demo.example")
    assert environment([], "0.0.0.0", [], None)[hosts] == "demo.example"
