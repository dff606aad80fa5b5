from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import supervision as sv

import cpviz
from cpviz.api.outputs import boxes_to_export, output_of
from cpviz.core.choices import Mode, Task
from cpviz.core.tensor_files import save_tensor_file
from cpviz.data.layouts import open_pictures
from tests.data.samples import picture, save
from tests.data.test_images import save_turned
from tests.models import tiny
from tests.streets import tiny_model, write_streets


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    return write_streets(tmp_path_factory.mktemp("streets"), 20)


def calibrated(streets, task, **options):
    return cpviz.calibrate(streets, task, model=tiny_model(task), **options)


@pytest.mark.parametrize("shift", ["none", "adaptive", "rlscp", "wqlcp", "sscp"])
def test_a_saved_calibration_decides_as_before(streets, tmp_path, shift):
    made = calibrated(streets, Task.SEGMENTATION, shift=shift, alpha=0.3)
    made.save(tmp_path / "saved.cpviz")
    before, after = (
        each.predict(tiny.picture(seed=77)) for each in (made, cpviz.load(tmp_path / "saved.cpviz"))
    )
    assert (before.sets == after.sets).all()
    assert before.promise == after.promise


def test_prompts_and_mode_travel_with_the_calibration(streets, model_runs):
    predictor = calibrated(
        streets, Task.DETECTION, prompts=["tree", "car"], mode="hybrid", shift="none"
    )
    model_runs.clear()
    detections = predictor.predict(PIL.Image.fromarray(tiny.picture(seed=77)), alpha=0.4)
    assert isinstance(detections, sv.Detections)
    assert set(detections.data["class_name"]) <= {"tree", "car"}
    assert model_runs == [Mode.HYBRID]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mode": Mode.TTA}, "mode"),
        ({"classes": ("a", "b")}, "prompts"),
        ({"revision": "x"}, "weights"),
    ],
)
def test_a_calibration_never_serves_another_set_up(streets, change, cause):
    own = calibrated(streets, Task.SEGMENTATION, shift="none").calibration
    other = replace(own, identity=replace(own.identity, **change))
    with pytest.raises(cpviz.CpvizError, match=f"{cause}. Give that model, or calibrate anew"):
        other.require(own.scorer(open_pictures(streets)))


def test_a_large_picture_gets_output_at_its_own_size(streets, monkeypatch):
    monkeypatch.setattr("cpviz.data.io.images.WORKING_PIXELS", 80 * 48)
    large = PIL.Image.fromarray(tiny.picture(seed=77)).resize((140, 180))
    predictor = calibrated(streets, Task.SEGMENTATION, shift="none")
    assert predictor.predict(large).sets.shape == (19, 180, 140)


def test_boxes_are_exported_in_the_pixels_of_their_file(streets, tmp_path, monkeypatch):
    predictor = calibrated(streets, Task.DETECTION, shift="none")
    monkeypatch.setattr("cpviz.data.io.images.WORKING_PIXELS", 80 * 48)
    [inspection] = predictor.inspect(open_pictures(save(tmp_path / "a.JPG")))
    boxes = boxes_to_export(inspection, output_of(inspection, 0.1))
    assert (boxes.file_name, boxes.size_wh) == ("a.JPG", (160, 96))
    each_class = inspection.prediction.xyxy[inspection.decide(0.1).sets.nonzero()[:, 0]]
    assert len(each_class) and boxes.xyxy.tolist() == (2 * each_class).tolist()


def test_a_pillow_image_gives_what_its_file_gives(streets, tmp_path):
    predictor = calibrated(streets, Task.SEGMENTATION, shift="none")
    sixteen_bits = save(tmp_path / "deep.png", picture()[..., 0] * np.uint16(257))
    for path in (save_turned(tmp_path / "turned.png", 6), sixteen_bits):
        with PIL.Image.open(path) as opened:
            assert np.array_equal(predictor.predict(opened).top, predictor.predict(path).top)


def test_mistaken_calls_name_the_cause(streets):
    predictor = calibrated(streets, Task.SEGMENTATION, shift="none")
    calls = {
        "give weather to `evaluate`": lambda: cpviz.calibrate(streets, "detection", weather="fog"),
        "no option 'alpha'": lambda: cpviz.evaluate(streets, "detection", alpha=0.1),
        "splits must be a whole number": lambda: cpviz.evaluate(
            streets, Task.SEGMENTATION, model=tiny_model(Task.SEGMENTATION), splits=10**9
        ),
        "α must lie between": lambda: predictor.promise(2),
        "one picture at a time": lambda: predictor.predict([picture(), picture(size_wh=(3, 3))]),
    }
    for cause, call in calls.items():
        with pytest.raises(cpviz.CpvizError, match=cause):
            call()


def test_files_that_are_no_calibration_of_this_release(tmp_path):
    (tmp_path / "text").write_text("hello")
    save_tensor_file(tmp_path / "future", "calibration", 99, {}, {})
    save_tensor_file(tmp_path / "head", "head", 1, {}, {})
    save_tensor_file(tmp_path / "bare", "calibration", 1, {}, {})
    causes = {
        "text": "Cannot read",
        "absent": "Cannot read",
        "future": "Upgrade",
        "head": "not a cpviz",
        "bare": "damaged",
    }
    for name, cause in causes.items():
        with pytest.raises(cpviz.CpvizError, match=cause):
            cpviz.load(tmp_path / name)
