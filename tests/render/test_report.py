"""What a report holds, and how it is written."""

import html
import re
from dataclasses import replace

import PIL.Image
import pytest

import cpviz
from cpviz.analysis.notes import Notebook
from cpviz.core.choices import Shift, Task
from cpviz.core.storage import home_dir
from cpviz.data.layouts import GENERATED
from cpviz.data.scenes import generated_scenes
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.running import evaluate
from cpviz.render.export import report
from cpviz.render.export.report_frames import telling_frames
from cpviz.render.layers import ALPHAS
from cpviz.scoring.scorer import Shot
from cpviz.weather import Weather
from tests.cli.conftest import run  # noqa: F401
from tests.models import tiny
from tests.render.staged import MODEL_FOLDER, MODELS, MadeUp
from tests.render.written import Written
from tests.streets import tiny_model

DATA, DETECTOR = generated_scenes(16, (160, 48)), MODELS[Task.DETECTION]
SOURCE, STOP = MadeUp.open(Task.DETECTION, DETECTOR, DATA), ALPHAS.index(0.3)
NIGHT = Weather("night", 3)


@pytest.fixture
def make(run, tmp_path, monkeypatch):  # noqa: F811
    """Runs the command, and reads its file."""
    monkeypatch.setitem(GENERATED, "generated", lambda: DATA)
    monkeypatch.setenv("CPVIZ_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(report, "get_plotlyjs", lambda: "")
    monkeypatch.setattr("cpviz.render.export.report_findings._charts", lambda *_: {})

    def call(*words, data="generated", out=None):
        path = tmp_path / "report.html"
        usual = "--model", DETECTOR, "--alpha", 0.3, "--splits", 1, "--out", out or path
        printed = run("report", data, *usual, *words)
        if out or not printed.startswith("Wrote"):
            return printed
        return Written(path.read_text(encoding="utf-8"))

    return call


def boxes_in(evaluation, entry, weather=None):
    scored = evaluation.sample.scorers[0].scored(Shot(entry, weather))
    return int(Inspection.of(scored, evaluation.calibration).decide(0.3).retained.sum())


def shown_boxes(written, view):
    return float(written.figure(view, "detection", "boxes_per_frame", STOP))


def test_without_bookmarks_it_shows_typical_and_hard_test_frames(pixels):
    sample = pixels.evaluation.sample
    tested = [sample.entries[frame] for frame in sample.splits[0].test]
    ranked = sorted(tested, key=lambda each: float(pixels.inspect(each).metrics([0.1])["coverage"]))
    picks = telling_frames([pixels.evaluation], 0.1)
    assert [pick.shot.entry for pick in picks] == [ranked[len(ranked) // 2], *ranked[:4]]


def test_the_switches_offer_what_is_scored_or_asked_for(make, monkeypatch, tmp_path):
    monkeypatch.setenv("CPVIZ_CACHE", str(tmp_path / "cache"))
    evaluation = evaluate(
        Experiment(DATA, SOURCE, weather=NIGHT, calibration_weather=NIGHT, splits=1)
    )
    written = make("--no-tour", "--switch", "fog:2")
    offered = {name for name in written.views if "/" in name}
    assert offered == {"clear/vanilla", "night:3/vanilla", "fog:2/vanilla"}
    assert len({written.frame(name)["name"] for name in offered}) == 1

    frame, result = written.frame("night:3/vanilla"), evaluation.at(0.3)
    [entry] = [each for each in DATA.entries if each.name == frame["name"]]
    assert shown_boxes(written, "night:3/vanilla") == boxes_in(evaluation, entry, NIGHT)
    assert frame["readouts"][0]["promises"][STOP]["standing"] == result.promise.standing
    measured = written.scene("night:3/vanilla")["measured"]["detection"]
    assert measured["texts"]["coverage"][STOP] == f"{result['coverage']:.1%}"

    clear = evaluate(Experiment(DATA, SOURCE, splits=1)).at(0.3)
    promised, figures, reach = written.verdict
    assert clear.promise.headline[1:] in promised and "says nothing about other weather" in reach
    assert f"On 8 test frames, the detector covered {clear['coverage']:.1%} of objects" in figures
    assert "or all" in make("--switch", "hail")


def test_a_bookmark_has_its_own_setting_or_no_picture(make, tmp_path, monkeypatch):
    notebook, view = Notebook(home_dir() / "notes", DATA), {"task": "detection", "alpha": "0.3"}
    view |= {"detector": DETECTOR, "splits": "1"}
    file = tmp_path / "few.cpviz"
    cpviz.calibrate(DATA, "detection", model=DETECTOR, shift="none", limit=2).save(file)
    notes = [
        ("night:3", {}, view | {"layers": "boxes", "zoom": "1,2,30,40@generated-000"}),
        ("night:3", {}, view | {"shift": "none", "limit": "10"}),
        ("clear", {}, view | {"calibration": str(file)}),
        ("night:3", {"task": "detection", "alpha": "0.3"}, None),
        ("clear", {}, view | {"calibration": f"/{MODEL_FOLDER}/gone.cpviz"}),
        ("clear", {}, view | {"mode": "tta"}),
        ("clear", {}, view | {"shift": "from a later version"}),
    ]
    for number, (entry, note) in enumerate(zip(DATA.entries, notes, strict=False)):
        notebook.save(entry, f"words {number}", *note)
    written = make("--no-tour", "--alpha", 0.1)

    at_night = Experiment(DATA, SOURCE, weather=NIGHT, calibration_weather=NIGHT, splits=1)
    in_clear = replace(at_night, shift=Shift.NONE, calibration_weather=None, limit=10)
    for number, asked in ((1, at_night), (2, in_clear), (4, at_night)):
        name, evaluation = f"bookmark-{number}", evaluate(asked)
        assert shown_boxes(written, name) == boxes_in(evaluation, DATA.entries[number - 1], NIGHT)
        assert written.views[name]["about"].endswith(f"on {evaluation.calibration.origin}.")
        assert written.views[name]["state"]["alpha"] == 0.3
    first = written.views["bookmark-1"]
    assert (first["state"]["layers"], first["focus"]) == (["boxes"], [1, 2, 30, 40])
    assert "from a file, on 2 frames" in written.views["bookmark-3"]["about"]
    assert shown_boxes(written, "bookmark-3") >= 40 > shown_boxes(written, "bookmark-1")
    assert not written.views.keys() & {"bookmark-5", "bookmark-6", "bookmark-7"}
    for words in ("older note", "gone.cpviz, cannot", "no longer as it was", "does not know its"):
        assert written.page.count(words) == 1
    assert MODEL_FOLDER not in written.page

    monkeypatch.setitem(report.MOST_BOOKMARKS, "file", 1)
    written = make("--no-tour")
    assert [name for name in written.views if "bookmark" in name] == ["bookmark-1"]
    assert re.findall(r'class="note">words (\d)', written.page) == list("0123456")


@pytest.mark.parametrize("from_file", [False, True])
def test_photos_without_labels_get_no_guarantee_and_no_measurement(make, tmp_path, from_file):
    (photos := tmp_path / "photos").mkdir()
    for number in range(2):
        PIL.Image.fromarray(tiny.picture(seed=number)).save(photos / f"{number}.png")
    model, file = tiny_model(Task.SEGMENTATION), tmp_path / "streets.cpviz"
    cpviz.calibrate(DATA, "segmentation", model=model, shift="none", limit=6).save(file)
    words = ("--calibration", file) if from_file else ("--shift", "none", "--limit", 6, "--no-tour")
    written = make(*words, "--model", model, data=photos)
    assert {"clear/vanilla", "fog:3/vanilla", "frame-2"} <= written.views.keys()
    for name in ("clear/vanilla", "fog:3/vanilla", "frame-2"):
        assert not written.scene(name)["measured"]
        standings = {each["standing"] for each in written.frame(name)["readouts"][0]["promises"]}
        assert not any(each.startswith("Guaranteed") for each in standings)
    assert "not checked" in written.verdict[0]
    assert re.match("Nothing was measured.* 6 frames of Generated scenes", written.verdict[1])
    assert not re.search(
        "Guaranteed|Measured on", html.unescape(written.page.partition("<script")[0])
    )
    if from_file:
        assert "made with other" in make(*words, "--model", MODELS[Task.SEGMENTATION], data=photos)


def test_a_full_file_keeps_every_layer_for_its_bookmarks_alone(make, monkeypatch):
    monkeypatch.setattr(report, "_ROOM_IN_A_FILE", 0)
    Notebook(home_dir() / "notes", DATA).save(DATA.entries[-1], "", "clear", {})
    words = "--model", MODELS[Task.SEGMENTATION], "--limit", 4, "--switch", "fog", "--no-tour"
    written = make(*words)
    assert written.scene("bookmark-1")["extras"].keys() == {"entropy", "grid"}
    assert not written.scene("fog:3/vanilla")["extras"]
    assert "no entropy" in written.views["fog:3/vanilla"]["about"]


def test_a_site_replaces_only_its_own_files(make, tmp_path):
    site = tmp_path / "site"
    assert make("--no-tour", "--limit", 6, out=f"{site}/").startswith("Wrote")
    mine = [site / "CNAME", site / "cpviz-files/mine.js"]
    for each in mine:
        each.write_text("mine")
    earlier = set(site.glob("cpviz-files/cpviz-*"))
    assert make("--no-tour", "--limit", 8, out=site).startswith("Wrote")
    page, now = (site / "index.html").read_text(encoding="utf-8"), set(site.glob("*/cpviz-*"))
    assert earlier - now and all(each.stem.removeprefix("cpviz-") in page for each in now)
    assert [each.read_text() for each in mine] == ["mine", "mine"]

    for content in (page.replace("<h1>", "<h1>Ours: "), "my own page"):
        (site / "index.html").write_text(content, encoding="utf-8")
        assert "so it is kept" in make(out=site)
        assert (site / "index.html").read_text(encoding="utf-8") == content


def test_no_frame_beyond_the_limit_is_pictured(make):
    written = make("--limit", 2, "--no-tour")
    assert {written.frame(name)["name"] for name in written.views} <= {
        each.name for each in DATA.entries[:2]
    }


def test_a_recording_that_shares_a_picture_with_the_calibration_gets_no_guarantee(pixels):
    own = pixels.inspect(pixels.evaluation.experiment.data.entries[0])
    filmed = replace(own.shot.entry, sequence="clip", labelled=frozenset())
    assert own.promise(0.3).holds
    assert not replace(own, shot=Shot(filmed)).promise(0.3).holds
