"""The Risk–coverage, Weather, Failures and Sequence pages, run in this process."""

from urllib.parse import parse_qsl

import PIL.Image
import pytest

import cpviz
from cpviz.analysis.notes import Notebook
from cpviz.core.storage import home_dir
from cpviz.dashboard.widgets.bookmarks import noted_address
from cpviz.data.layouts import open_dataset
from cpviz.render.export import footage
from cpviz.render.export.video import write_video
from cpviz.scoring.scorer import Shot
from cpviz.weather import Weather
from tests.dashboard.harness import (
    button,
    charts,
    metrics,
    open_note,
    open_page,
    rerun,
    settle,
    shown_text,
    wide_tables,
)
from tests.models import tiny

pytestmark = pytest.mark.usefixtures("listed", "small_grid")
PIXELS = {"task": "segmentation", "limit": 10, "alpha": 0.3}
BOXES = PIXELS | {"task": "detection"}


@pytest.fixture
def photos(tmp_path):
    for index in range(3):
        PIL.Image.fromarray(tiny.picture(seed=index + 1)).save(tmp_path / f"*{index}*.png")
    return tmp_path


def test_risk_coverage_shows_what_the_engine_measures(street, tiny_models):
    app = settle(open_page("risk_coverage", **PIXELS))
    [result] = cpviz.evaluate(street, "segmentation", model=tiny_models[0], limit=10, alphas=0.3)
    shown = metrics(app)
    assert (shown["Target"], shown["Coverage"]) == ("70%", f"{result['coverage']:.1%}")
    assert result.promise.aim in shown_text(app)
    assert list(charts(app)) == ["Risk against coverage", "Promised against measured"]
    by_class = charts(settle(open_page("risk_coverage", **PIXELS, view="classes")))
    assert list(by_class) == ["Coverage of each class", "Groups of classes"]
    [spread] = charts(settle(open_page("risk_coverage", **PIXELS, view="splits"))).values()
    assert spread["data"][0]["x"] == pytest.approx(result.figures["coverage"].by_split)


def test_other_modes_and_tables_are_scored_only_on_request(model_runs):
    app = settle(open_page("risk_coverage", **PIXELS, view="tables"))
    assert set(model_runs) == {"vanilla"}
    assert next(iter(wide_tables(app).values()))[["rule", "mode"]].values.tolist() == [
        ["entropy", "vanilla"],
        ["sets", "vanilla"],
    ]
    app.toggle("modes").set_value(True)
    assert (len(next(iter(wide_tables(settle(app)).values()))), len(model_runs)) == (8, 40)
    app = settle(open_page("risk_coverage", **PIXELS, modes=True))
    names = [each["name"] for each in charts(app)["Risk against coverage"]["data"]]
    assert [name.split(" (")[0] for name in names] == [
        *("Vanilla", "MC dropout", "Hybrid", "TTA", "α = 0.3")
    ]


def test_detection_says_when_the_target_is_out_of_reach():
    app = settle(open_page("risk_coverage", **BOXES))
    assert "Unreachable" in shown_text(app)
    assert "Boxes" in metrics(app)


@pytest.mark.parametrize("name", ["risk_coverage", "weather"])
def test_pages_that_measure_ask_for_labels(name, photos):
    assert "needs labels" in shown_text(open_page(name, data=photos), "empty")


@pytest.mark.parametrize("address", [PIXELS, BOXES])
def test_the_weather_grid_starts_on_request_unless_cached(address, model_runs):
    app = settle(open_page("weather", **address))
    assert (model_runs, charts(app)) == ([], {})
    button(app, "Fill in the grid").click()
    cells = charts(settle(app))["Coverage by weather"]["data"][1]["customdata"]
    assert [weather for weather, _ in cells] == ["clear", "fog:3", "night:5"] * 5
    later = settle(open_page("weather", **address, cell="night:5", cell_method="wqlcp"))
    assert "Fill in the grid" not in [each.label for each in later.button]
    assert any("in night" in each.value and "against WQLCP" in each.value for each in later.html)
    assert later.get("bidi_component")
    assert "Shift signals" in charts(settle(open_page("weather", **address, view="signals")))
    assert len(settle(open_page("weather", **address, view="methods")).table[0].value) == 5


def test_failures_are_ranked_and_lead_to_inspect():
    app = settle(open_page("failures", **PIXELS, rank="abstained", weather="fog"))
    shares = [
        float(each.value.split(">")[1].split("%")[0])
        for each in app.html
        if "of pixels abstained" in each.value
    ]
    assert len(shares) == len(app.get("image")) == 9
    assert shares == sorted(shares, reverse=True)
    link = next(each for each in app.get("page_link") if "frame=" in each.proto.query_string)
    assert "weather=fog" in link.proto.query_string


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        (PIXELS | {"view": "slices"}, "Brackets count regions"),
        (PIXELS | {"view": "confusion"}, " → "),
        (PIXELS | {"rank": "damage"}, "Choose a weather"),
        (PIXELS | {"class": "train"}, "Nothing found"),
        (PIXELS | {"class": "road", "rank": "abstained", "page": 99}, "10 frames"),
        (PIXELS | {"view": "false", "class": "cyclist"}, "Red pixels"),
        (PIXELS | {"view": "missed", "class": "road"}, "road: taken for"),
        (PIXELS | {"view": "kinds"}, "wrong regions, grouped"),
        (PIXELS | {"like": "000003_10"}, "This frame"),
        (BOXES | {"view": "kinds", "group": "false boxes", "kind": 1}, "most typical first"),
        (BOXES | {"view": "confusion", "class": "person", "size": "over 160 px tall"}, "Nothing"),
        (BOXES | {"view": "missed"}, "without a box of their class"),
        (BOXES | {"view": "confusion"}, "car → Badly placed"),
        (BOXES | {"view": "slices"}, "Brackets count objects"),
    ],
)
def test_each_view_of_failures(address, expected):
    app = settle(open_page("failures", **address))
    assert expected in shown_text(app)
    # The random detector reaches no target, which leaves all the more to show.
    assert all(each.startswith("Unreachable.") for each in shown_text(app, "error").splitlines())
    assert "do not apply" not in shown_text(app)


def test_a_crop_leads_to_its_object_and_to_others_like_it(drawn):
    app = settle(open_page("failures", **BOXES, view="missed", outcome="Badly placed"))
    assert "car: badly placed" in shown_text(app, "card-title")
    links = [dict(parse_qsl(each.proto.query_string)) for each in app.get("page_link")]
    close, like = (next(each for each in links if name in each) for name in ("zoom", "like"))
    settle(open_page(**close))
    assert list(drawn["focus"]) in drawn["first"].frame.objects.xyxy.round().tolist()
    open_page(**close | {"frame": "000040_10"})
    assert drawn["focus"] is None
    assert "This one, then the others" in shown_text(settle(open_page("failures", **like)))


def test_a_link_to_a_cell_sets_the_filter():
    app = settle(open_page("failures", **BOXES, view="confusion", true="car", said="Badly placed"))
    assert (app.selectbox("class").value, app.selectbox("outcome").value) == ("car", "Badly placed")
    assert settle(button(app, "Clear").click().run()).selectbox("class").value == "*"


def test_unlabelled_frames_are_ranked_by_abstention(photos, street):
    address = PIXELS | {"data": photos, "calibration": street, "shift": "none"}
    app = settle(open_page("failures", **address))
    assert app.selectbox("rank").options == ["Abstention", "Weather damage"]
    assert "*0*" in shown_text(app, "caption")
    assert "needs labels" in shown_text(settle(open_page("failures", **address, view="slices")))


def test_a_note_is_kept_for_the_next_session():
    app = settle(open_page("failures", **PIXELS, rank="abstained", weather="rain"))
    open_note(app).set_value("<b>odd</b> kerb")
    rerun(button(app, "Save").click())
    later = settle(open_page("failures", **PIXELS, view="bookmarks"))
    assert any("&lt;b&gt;odd&lt;/b&gt; kerb" in each.value for each in later.html)
    assert "rain:3" in shown_text(later)
    open_note(later)
    button(later, "Remove").click()
    assert "No bookmarks yet" in shown_text(settle(later))
    assert "rain:3" in shown_text(settle(rerun(button(later, "Undo").click())))


def test_a_version_1_note_leads_to_what_it_recorded(street):
    settings = {"task": "detection", "model": "detr", "mode": "tta", "method": "margins"}
    data = open_dataset(street)
    note = Notebook(home_dir(), data).save(
        data.entries[1], "", "fog:2", settings | {"alpha": "0.2"}
    )
    assert noted_address(note, Shot(data.entries[1], Weather.parse(note.weather))) == {
        **{"task": "detection", "detector": "detr", "mode": "tta", "box_rule": "margins"},
        **{"alpha": "0.2", "frame": "000001_10", "weather": "fog", "severity": 2},
    }


def test_a_note_records_its_whole_view_once_and_no_secret(tiny_models, street):
    view = {"frame": "000002_10", "weather": "fog", "severity": "2", "shift": "none", "limit": "10"}
    view |= {"alpha": "0.2", "detector_prompts": "car, bus", "box_rule": "margins"}
    app = open_page(**view, token="secret")
    open_note(app).set_value("first")
    rerun(button(app, "Save").click())
    later = open_page(frame="000002_10", limit=10)
    open_note(later).set_value("second")
    rerun(button(later, "Save").click())
    [(_, note)] = Notebook(home_dir() / "notes", open_dataset(street)).notes()
    assert (note.text, note.weather, note.settings["alpha"]) == ("second", "fog:2", "0.2")
    models = dict(zip(("segmenter", "detector"), map(str, tiny_models), strict=True))
    usual = {"data": str(street), "task": "both", "mode": "vanilla", "pixel_rule": "sets"}
    assert note.address == view | models | usual


def test_a_long_video_is_played_in_parts_and_exported(tmp_path, street, monkeypatch, model_runs):
    monkeypatch.setattr(footage, "REEL_FRAMES", 4)
    pictures = (tiny.picture(seed=index) for index in range(10))
    write_video(tmp_path / "clip.mp4", pictures, [frame / 25 for frame in range(11)])
    address = {"data": tmp_path / "clip.mp4", "calibration": street, "shift": "none", "at": 6}
    app = settle(open_page("sequence", **PIXELS, **address))
    assert app.selectbox("reel").options == ["Frames 1 to 4", "Frames 5 to 8", "Frames 9 to 10"]
    assert [each["name"] for each in charts(app)["Timeline"]["data"][:-1]] == ["Abstained"]
    # The alarm judges runs, so the frames just before this part are scored too.
    assert len(model_runs) == 10 + 8
    assert app.toggle("online").disabled
    assert "never guaranteed" in shown_text(app)
    button(app, "Make an MP4").click()
    assert "Download the MP4" in [each.label for each in settle(app).get("download_button")]
    assert len(model_runs) == 10 + 10
    timeline = charts(settle(app.selectbox("every").set_value(2).run()))["Timeline"]
    assert app.selectbox("reel").options == ["Frames 1 to 8", "Frames 9 to 10"]
    assert timeline["data"][0]["customdata"] == [1, 3, 5, 7]
    assert timeline["layout"]["shapes"][-1]["x0"] == 0.16
    assert (app.query_params["every"], len(model_runs)) == ("2", 10 + 10)
