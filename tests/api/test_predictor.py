import errno
from dataclasses import replace
from pathlib import Path

import PIL.Image
import pytest
import supervision as sv

import cpviz
from cpviz.core.choices import Mode, Task
from cpviz.core.tensor_files import save_tensor_file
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
    stored = calibrated(streets, Task.SEGMENTATION, shift="none").stored
    with pytest.raises(cpviz.CpvizError, match=f"{cause}. Calibrate anew"):
        stored.require(replace(stored.scope, **change))


def test_a_large_picture_gets_output_at_its_own_size(streets):
    large = PIL.Image.fromarray(tiny.picture(seed=77)).resize((1400, 1800))
    assert calibrated(streets, Task.SEGMENTATION, shift="none").predict(large).sets.shape == (
        19,
        1800,
        1400,
    )


def test_a_full_disk_leaves_the_saved_calibration_whole(streets, tmp_path, monkeypatch):
    predictor, path = calibrated(streets, Task.SEGMENTATION, shift="none"), tmp_path / "saved.cpviz"
    predictor.save(path)
    saved = path.read_bytes()

    def half_written(self, content):
        with self.open("wb") as file:
            file.write(content[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(cpviz.CpvizError, match="No space left"):
        predictor.save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (saved, [path])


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
