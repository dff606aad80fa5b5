"""The address, the sidebar and messages."""

import tomllib

import pytest

from cpviz.core.links import join_prompts, split_prompts
from cpviz.core.storage import APP_ROOT
from cpviz.dashboard.shell import PAGES, script
from cpviz.data.io.limits import MAX_UPLOAD_BYTES
from cpviz.render import palette
from tests.dashboard.harness import experiments, open_page, rerun, settle, shown_text, unfold

pytestmark = pytest.mark.usefixtures("listed")

VIEW = {
    "frame": "000003_10",
    "task": "detection",
    "weather": "snow",
    "severity": "2",
    "mode": "mc-dropout",
    "alpha": "0.2",
    "detector_prompts": "car, bus",
    "box_rule": "margins",
    "shift": "none",
    "confidence": "0.9",
    "difficulty": "hard",
    "limit": "10",
    "splits": "20",
    "layers": "boxes,dropped",
}


def test_a_link_restores_every_choice():
    app = open_page(**VIEW)
    [experiment] = experiments()
    model = experiment.source.identity
    assert (model.classes, model.mode) == (("car", "bus"), "mc-dropout")
    assert (str(experiment.weather), experiment.method) == ("snow:2", "margins")
    assert (experiment.shift, experiment.confidence, experiment.limit) == ("none", 0.9, 10)
    assert app.selectbox(key="frame").value == "000003_10"
    assert app.query_params == VIEW


@pytest.mark.parametrize(
    "text", ["window, tree, wheel\n", "window\r\ntree\nwheel", "window, tree,\n\n wheel"]
)
def test_commas_and_new_lines_both_divide_prompts(text):
    open_page(task="detection", limit=10, detector_prompts=text)
    assert {each.source.identity.classes for each in experiments()} == {("window", "tree", "wheel")}


def test_any_prompts_survive_the_address():
    prompts = ("tabby, tabby cat", '12" wheel', '"stop" sign', "car")
    assert split_prompts(join_prompts(prompts)) == prompts


def test_a_change_reaches_the_address_and_the_links_and_a_default_leaves_them():
    app = unfold(open_page("data"), "Rule and calibration")
    rerun(app.selectbox(key="pixel_rule").set_value("abstain"))
    assert app.query_params == {"pixel_rule": "abstain"}
    assert {each.proto.query_string for each in app.page_link} == {"pixel_rule=abstain"}
    rerun(app.selectbox(key="pixel_rule").set_value("sets"))
    assert app.query_params == {}


def test_choices_outlive_a_page_that_hides_their_controls():
    app = open_page(**VIEW)
    for name in ("data", "inspect"):
        app.query_params = {}
        rerun(app.switch_page(script(name)))
    assert app.query_params == VIEW


def test_bad_values_in_a_link_are_named_and_dropped():
    names = {*VIEW, "present", "compare", "opacity", "wipe"} - {"detector_prompts", "severity"}
    app = open_page(**dict.fromkeys(names, "nan"))
    assert all(f"{name} = nan" in shown_text(app, "warning") for name in names)
    assert app.query_params == {}
    assert app.get("bidi_component")


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ({"data": "/no/such/folder"}, "/no/such/folder does not exist"),
        ({"data": "nul\0byte"}, "is not a path"),
        ({"data": "upload:../notes"}, "This upload is not here"),
        ({"segmenter": "nonsense"}, "There is no model 'nonsense'"),
        ({"detector_prompts": "car, Car"}, "more than once"),
        ({"calibration": "/no/such.cpviz"}, "Cannot read the calibration"),
        ({"shift": "weighted", "confidence": "0.9"}, "no guarantee to give"),
    ],
)
def test_what_cannot_be_done_is_a_message(address, cause):
    assert cause in shown_text(settle(open_page(limit=10, **address)), "error")


def test_users_text_stays_text(tmp_path):
    name = "<b>bold **[link](x)"
    (tmp_path / name).mkdir()
    app = open_page("data", data=tmp_path / name)
    assert name in shown_text(app, "heading") and name in shown_text(app, "error")
    assert not any("<b>" in each.value for each in (*app.html, *app.markdown))


def test_a_papers_rule_runs_as_published():
    open_page(pixel_rule="entropy", shift="adaptive", confidence=0.9, task="segmentation")
    [experiment] = experiments()
    assert (experiment.chosen_shift, experiment.confidence) == ("none", None)


def test_folders_of_one_name_can_be_told_apart(tmp_path, street):
    (tmp_path / "street").mkdir()
    options = open_page("data", data=tmp_path / "street").selectbox(key="data").options
    assert len(set(options)) == len(options) == 4


def test_every_page_has_its_script_and_every_control_its_help():
    assert all((APP_ROOT / script(name)).exists() for name in PAGES)
    app = unfold(
        unfold(open_page(weather="fog", limit=10), "Models and prompts"), "Rule and calibration"
    )
    assert {each.proto.label for each in app.get("page_link")} >= set(PAGES.values())
    assert app.text_area and app.selectbox(key="limit")
    kinds = (app.selectbox, app.segmented_control, app.select_slider, app.text_area, app.toggle)
    assert all(control.help for kind in kinds for control in kind)


def test_the_configuration_follows_the_code():
    config = tomllib.loads((APP_ROOT / ".streamlit/config.toml").read_text())
    assert config["server"]["maxUploadSize"] * 1024**2 == MAX_UPLOAD_BYTES
    assert config["server"]["address"] == "127.0.0.1"
    assert config["browser"]["gatherUsageStats"] is False
    for name, theme in palette.THEMES.items():
        colours = config["theme"][name]
        assert (colours["backgroundColor"], colours["textColor"]) == (theme.background, theme.text)
