"""Which calibration a frame gets, and the work behind it."""

import shutil
import threading
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from streamlit.runtime.caching.cache_resource_api import clear_session_cache

import cpviz
from cpviz.core.choices import Mode, Shift, Task
from cpviz.dashboard.state import background
from cpviz.data.layouts import open_dataset
from cpviz.evaluation import running, selection
from cpviz.evaluation.calibration import Role
from cpviz.evaluation.calibration_file import load_calibration, save_calibration
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.sample import signature_of
from cpviz.evaluation.verdicts import UNFAMILIAR, Standing
from cpviz.scoring.scorer import Shot
from tests.dashboard.harness import (
    PATIENCE_SECONDS,
    button,
    open_page,
    rerun,
    running_jobs,
    settle,
    shown_text,
    unfold,
)

pytestmark = pytest.mark.usefixtures("listed", "drawn")

PIXELS = {"task": "segmentation"}


@pytest.fixture
def photos(street, tmp_path):
    """Other frames than those of `saved`."""
    early = shutil.ignore_patterns("0000[012]*")
    return shutil.copytree(street / "image_2", tmp_path / "photos", ignore=early)


@pytest.fixture(scope="module")
def saved(street, tiny_models, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "street.cpviz"
    cpviz.calibrate(street, "segmentation", model=tiny_models[0], shift="none", limit=30).save(path)
    return path


@pytest.fixture
def shipped(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "ASSETS", tmp_path / "assets")
    path = selection.shipped_path(Task.SEGMENTATION, Mode.VANILLA, Shift.NONE)
    path.parent.mkdir(parents=True)
    return shutil.copy(saved, path)


def standing(drawn):
    return drawn["first"].promise(0.1).standing


def test_with_no_data_it_opens_on_scenes_that_are_labelled_as_generated(monkeypatch, gate, drawn):
    monkeypatch.delenv("CPVIZ_DATA")
    app = open_page(**PIXELS)
    assert drawn["first"].shot.entry.name == "generated-000"
    assert any("Generated scenes, not photographs" in each.value for each in app.markdown)


def test_the_prediction_shows_until_the_datas_own_calibration_is_there(gate, drawn):
    app = open_page()
    assert not isinstance(drawn["first"], Inspection) and app.progress
    gate.set()
    settle(app)
    assert [each.calibration.task for each in drawn["scene"].parts] == list(Task)[:2]
    assert standing(drawn) is Standing.GUARANTEED
    assert "Calibrated on 22 frames of street" in shown_text(app)
    assert len(app.get("plotly_chart")) == 2


def test_the_shipped_calibration_stands_in_without_a_guarantee(shipped, gate, drawn):
    known = selection.load_calibration(shipped)
    open_page(**PIXELS)
    assert known.role(signature_of(drawn["first"].shot.entry)) <= selection.Role.HELD_OUT
    assert standing(drawn) is Standing.BORROWED
    app = open_page(frame="000040_10", **PIXELS)
    assert "shipped calibration" in shown_text(app) and standing(drawn) is Standing.BORROWED
    gate.set()
    assert "shipped" not in shown_text(settle(app)) and standing(drawn) is Standing.GUARANTEED


def test_too_few_frames_do_not_replace_a_calibration_that_works(shipped, monkeypatch, drawn):
    with monkeypatch.context() as patch:
        patch.setattr(selection.Records, "are_cached", lambda *_: False)
        text = shown_text(settle(open_page(limit=10, **PIXELS)))
    assert "cannot certify α = 0.1, so they do not decide what is drawn. This is the ship" in text
    assert standing(drawn) is Standing.BORROWED and not drawn["scene"].evaluations
    assert "own calibration is not drawn. Measured on 5 frames" in text

    settle(open_page(**PIXELS))
    text = shown_text(settle(open_page(limit=10, **PIXELS)))
    assert "so frames beyond the limit are used. Calibrated on 22 frames" in text
    assert standing(drawn) is Standing.GUARANTEED
    text = shown_text(settle(open_page(limit=10, alpha=0.5, **PIXELS)))
    assert "Calibrated on 5 frames of street. With so few, this one split may" in text


def test_unlabelled_frames_get_the_shipped_calibration_at_once(shipped, photos, drawn):
    app = open_page(data=photos, **PIXELS)
    assert "photos has no labels for segmentation. This is the shipped" in shown_text(app)
    assert standing(drawn) is Standing.BORROWED and not running_jobs()


def test_the_alarm_withdraws_nothing_from_a_borrowed_calibration(shipped, photos, drawn):
    own = load_calibration(shipped)
    # Random weights see all pictures alike, so it is the calibration that is made unfamiliar.
    alarm = replace(own.alarm, embeddings=-own.alarm.embeddings)
    save_calibration(replace(own, alarm=alarm), shipped)
    open_page(data=photos, **PIXELS)
    assert standing(drawn) is Standing.BORROWED
    assert UNFAMILIAR in drawn["first"].promise(0.1).reason


def test_the_card_tells_the_ceiling_that_was_measured_in_this_weather(drawn):
    settle(open_page(task="detection", weather="night", severity=5, shift="none", limit=20))
    [measured] = drawn["scene"].evaluations
    for result in measured.results([0.05, 0.1, 0.3, 0.5]):
        assert result["coverage"] <= result.ceiling + 1e-6
        assert result.ceiling == drawn["first"].situation.ceiling
        assert drawn["first"].promise(result.alpha) == result.promise


def test_another_mode_calibrates_anew_on_frames_that_the_user_can_choose(
    shipped, photos, street, gate, drawn
):
    app = open_page(data=photos, mode="mc-dropout", shift="none", limit=20, **PIXELS)
    assert not isinstance(drawn["first"], Inspection)
    assert "Calibrating on Generated scenes" in shown_text(app)
    rerun(unfold(app, "Rule and calibration").selectbox(key="calibration").set_value(str(street)))
    gate.set()
    assert "Calibrated on 20 frames of street" in shown_text(settle(app))
    assert drawn["first"].calibration.identity.mode is Mode.MC_DROPOUT
    assert standing(drawn) is Standing.BORROWED


def test_a_file_serves_only_what_it_was_made_for(saved, drawn):
    app = open_page(calibration=saved, limit=10, **PIXELS)
    assert "Calibrated from a file, on 30 frames" in shown_text(app)
    settle(rerun(app.segmented_control(key="mode").set_value("mc-dropout")))
    assert "The file is not used" in shown_text(app) and "other mode" in shown_text(app)
    assert drawn["first"].calibration.identity.mode is Mode.MC_DROPOUT


def test_a_detector_that_cannot_be_had_leaves_the_segmentation(drawn):
    app = settle(open_page(detector="nonsense", limit=10))
    assert "There is no model 'nonsense'" in shown_text(app, "error")
    assert [each.scorer.task for each in drawn["scene"].parts] == [Task.SEGMENTATION]


def test_frames_beyond_the_limit_get_no_guarantee(drawn):
    settle(open_page(limit=20, frame="000040_10", **PIXELS))
    assert drawn["first"].role is Role.NEW and standing(drawn) is not Standing.GUARANTEED


def test_the_curve_grows_as_frames_are_scored(monkeypatch):
    stops = {4: threading.Barrier(2), 12: threading.Barrier(2)}

    def stepwise(experiment, progress):
        for each in running.growing(experiment, progress):
            yield each
            for _ in range(2 * (each.scored in stops)):
                stops[each.scored].wait(PATIENCE_SECONDS)

    monkeypatch.setattr(background, "growing", stepwise)
    monkeypatch.setattr(running.Pace, "due", True)
    app = open_page(**PIXELS, limit=20)
    for frames, stop in stops.items():
        stop.wait(PATIENCE_SECONDS)
        [chart] = rerun(app).get("plotly_chart")
        stop.wait(PATIENCE_SECONDS)
        assert f'"{frames} frames scored' in chart.proto.spec


def test_an_evaluation_can_be_cancelled_and_resumed(gate):
    app = open_page(**PIXELS)
    [job] = running_jobs()
    rerun(button(app, "Cancel").click())
    job.wait()
    assert job.stopped and "Paused" in shown_text(rerun(app)) and not running_jobs()
    gate.set()
    settle(rerun(button(app, "Resume").click()))
    assert "Calibrated on 22 frames" in shown_text(app)


def test_an_evaluation_that_is_no_longer_shown_stops(gate):
    app = open_page(**PIXELS)
    [job] = running_jobs()
    rerun(app.segmented_control(key="task").set_value("detection"))
    job.wait()
    assert job.stopped


@pytest.mark.parametrize("closed", [False, True])
def test_the_next_frame_is_scored_ahead_unless_the_tab_is_closed(closed, street, drawn, model_runs):
    """Left in the queue, each closed tab's chores would hold its results in memory."""
    busy = threading.Event()
    background._PREFETCHER.submit(busy.wait, PATIENCE_SECONDS)
    settle(open_page(**PIXELS, limit=10, frame="000020_10"))
    if closed:
        clear_session_cache("test session id")
    busy.set()
    background._PREFETCHER.submit(int).result()
    following = Shot(open_dataset(street).entries[21])
    assert drawn["first"].scorer.has_prediction(following) != closed


def test_changing_alpha_runs_no_model(model_runs, drawn):
    app = settle(open_page(limit=10))
    background._PREFETCHER.submit(int).result()
    before = shown_text(app, "finding")
    model_runs.clear()
    app.query_params["alpha"] = "0.3"
    rerun(app)
    assert drawn["state"].alpha == 0.3 and shown_text(app, "finding") != before
    assert not model_runs


def test_the_neighbours_are_scored_ahead(street, tmp_path, shipped, drawn):
    for number in range(4):
        noise = np.random.default_rng(number).integers(0, 255, (64, 192, 3), np.uint8)
        PIL.Image.fromarray(noise).save(tmp_path / f"{number}.png")
    open_page(data=tmp_path, frame="1", **PIXELS)
    background._PREFETCHER.submit(int).result()
    reading, entries = drawn["first"], open_dataset(tmp_path).entries
    scored = [reading.scorer.has_prediction(replace(reading.shot, entry=each)) for each in entries]
    assert scored == [True, True, True, False]


def test_changed_files_get_new_results_and_bad_frames_are_counted(street, tmp_path):
    folder = shutil.copytree(street, tmp_path / "edited")
    app = settle(open_page(data=folder, limit=20, alpha=0.3, **PIXELS))
    before = shown_text(app, "finding")
    for mask in (folder / "semantic").iterdir():
        PIL.Image.new("L", (192, 64), 26).save(mask)
    assert shown_text(settle(rerun(app)), "finding") != before
    (folder / "image_2/000005_10.png").write_bytes(b"cut short")
    assert "Frames skipped: 1." in shown_text(settle(rerun(app)))
    rerun(app.selectbox(key="frame").set_value("000005_10"))
    assert "000005_10.png" in shown_text(app, "error")


def test_classes_that_the_model_lacks_are_named():
    app = settle(open_page(task="detection", detector_prompts="car", limit=10))
    assert "Not judged, as the model lacks them: person" in shown_text(app)


@pytest.mark.parametrize(
    ("rival", "captions", "setting"),
    [
        ("weather:fog", ["Clear", "Fog, 60 m visibility"], lambda each: each.shot.weather),
        ("mode:hybrid", ["Vanilla", "Hybrid"], lambda each: each.calibration.identity.mode),
        (
            "rule:entropy",
            ["Prediction sets", "Entropy (paper)"],
            lambda each: each.calibration.method,
        ),
        (
            "shift:adaptive",
            ["Calibrated in clear weather", "Adaptive: the weather is unknown"],
            lambda each: each.calibration.thresholds.shift,
        ),
    ],
)
def test_the_wipe_has_one_setting_changed(rival, captions, setting, drawn):
    settle(open_page(compare=rival, limit=10, **PIXELS))
    left, right = drawn["scene"], drawn["other"]
    assert [left.caption, right.caption] == captions
    assert setting(left.parts[0]) != setting(right.parts[0])
    assert left.parts[0].shot.entry == right.parts[0].shot.entry
