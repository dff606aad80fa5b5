import shutil
import threading
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import torch

from cpviz.conformal.rules import RULES, rules_for
from cpviz.conformal.rules.pixel_sets import Sets
from cpviz.conformal.summaries.boxes import EXCUSED
from cpviz.core.choices import Mode, Shift, Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.dataset import Frame
from cpviz.data.layouts import open_dataset
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.running import evaluate
from cpviz.evaluation.sample import Sample
from cpviz.evaluation.verdicts import Standing
from cpviz.models.adapter import Runtime
from cpviz.scoring import records
from cpviz.scoring.scorer import Shot
from cpviz.scoring.sources import model as scoring
from cpviz.scoring.sources.model import ModelSource
from cpviz.weather import Weather
from tests.data.samples import dataset_from_frames
from tests.evaluation.experiments import experiment
from tests.models import tiny
from tests.streets import photo, tiny_model, write_class_folders, write_streets

FOG = Weather("fog", 3)


@pytest.fixture
def streets(tmp_path):
    return write_streets(tmp_path / "streets")


def result(asked, alpha=0.3):
    return evaluate(asked).results([alpha])[0]


def all_figures(evaluation, alpha=0.3):
    [found] = evaluation.results([alpha])
    return [
        *(each.value for each in found.figures.values()),
        *(found.aurc, found.alarm_rate, found.row().get("ceiling")),
        *(share for share, _ in found.by_class.values()),
        *sorted(share for _, share in evaluation.frame_coverage(alpha)),
    ]


def test_only_the_first_frames_of_large_demo_data_take_costly_passes(streets, model_runs):
    data = replace(open_dataset(streets), costly_frames=6)
    foggy = evaluate(experiment(data, weather=FOG, shift=Shift.NONE, splits=20))
    assert (foggy.frames.tolist(), foggy.at(0.3).n_calibration) == ([*range(6)], 6)
    assert len(model_runs) == 12 + 6
    assert "first 6 frames" in foggy.at(0.3).notes()[-1]
    assert evaluate(experiment(data, mode=Mode.MC_DROPOUT)).scored == 6
    assert evaluate(experiment(data, weather=FOG, calibration_weather=FOG, limit=9)).scored == 9


def test_alpha_split_and_rule_never_rerun_the_model(streets, model_runs):
    first = result(experiment(streets))
    assert len(model_runs) == 12
    for method in rules_for(Task.SEGMENTATION):
        result(experiment(streets, method=method, splits=5), alpha=0.2)
    assert result(experiment(streets)).row() == first.row()
    assert len(model_runs) == 12


@pytest.mark.parametrize(
    ("task", "shift"),
    [(Task.SEGMENTATION, Shift.ADAPTIVE), (Task.SEGMENTATION, Shift.WQLCP), (Task.DETECTION, None)],
)
def test_the_size_of_batches_changes_no_figure(streets, monkeypatch, task, shift):
    asked = experiment(streets, task, shift=shift, splits=3)
    at_once = all_figures(evaluate(asked))
    monkeypatch.setattr(records, "BATCH", 5)
    assert all_figures(evaluate(asked)) == pytest.approx(at_once, abs=1e-5)


def test_an_unreachable_target_also_tells_that_frames_are_too_few(streets):
    few, enough = (result(experiment(streets, Task.DETECTION), each).promise for each in (0.1, 0.3))
    assert few.standing is enough.standing is Standing.UNREACHABLE
    assert "needs at least 9 frames, and has 6" in few.reason and "at least" not in enough.reason


def test_a_picture_that_the_model_refuses_is_skipped_by_name(tmp_path, model_runs, monkeypatch):
    predict = scoring.predict

    def refusing(adapter, images, *rest, **named):
        if any(len(image) == 1 for image in images):
            raise FrameError("It is too narrow.")
        return predict(adapter, images, *rest, **named)

    monkeypatch.setattr(scoring, "predict", refusing)
    folder = write_class_folders(tmp_path / "pets")
    PIL.Image.fromarray(photo(99)[:1]).save(folder / "cat" / "line.png")
    found = result(experiment(folder, Task.CLASSIFICATION))
    assert found.omissions.skipped == ("cat/line: It is too narrow.",)
    assert found.n_calibration + found.n_test == len(model_runs) == 30


def test_a_changed_image_or_mode_is_scored_anew(streets, model_runs):
    result(experiment(streets))
    PIL.Image.fromarray(tiny.picture(seed=99)).save(streets / "training/image_2/000001_10.png")
    result(experiment(streets))
    assert len(model_runs) == 13
    result(experiment(streets, mode=Mode.TTA))
    assert model_runs.count(Mode.TTA) == 12


def test_an_interrupted_run_resumes(streets, model_runs):
    def stop_at_six(stage, done, total):
        if stage == "Scoring frames" and done == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluate(experiment(streets), stop_at_six)
    assert result(experiment(streets)).n_test == 6
    assert len(model_runs) == 12


def test_equal_work_from_eight_threads_is_done_once(streets, model_runs):
    asked, rows = experiment(streets), []
    threads = [threading.Thread(target=lambda: rows.append(result(asked).row())) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert rows == [rows[0]] * 8
    assert len(model_runs) == 12


def test_a_frame_that_fitted_the_head_is_left_out_even_when_re_encoded(tmp_path):
    folder = write_streets(tmp_path, 7, first=0)
    fitted = folder / "training/image_2/000000_10.png"
    PIL.Image.open(fitted).save(fitted.with_suffix(".jpg"), quality=95)
    fitted.unlink()
    found = result(experiment(folder))
    assert (found.omissions.excluded, found.n_calibration + found.n_test) == (1, 6)


def test_test_data_that_repeats_calibration_frames_is_left_out(streets, tmp_path):
    other = open_dataset(write_streets(tmp_path / "other", 6, first=11))
    found = result(experiment(streets, test_data=other, shift=Shift.NONE))
    assert (found.n_calibration, found.n_test, found.omissions.excluded) == (12, 4, 2)
    assert found.promise.standing is Standing.BORROWED


def test_unreadable_frames_are_skipped_and_named(streets):
    image = streets / "training/image_2/000003_10.png"
    image.write_bytes(image.read_bytes()[:200])
    PIL.Image.new("L", (9, 9), 7).save(streets / "training/semantic/000004_10.png")
    found = result(experiment(streets))
    assert (found.row()["n_skipped"], found.n_calibration + found.n_test) == (2, 10)
    assert "000003_10.png" in found.omissions.skipped[0]
    assert "000004_10.png" in found.omissions.skipped[1]


def test_adaptive_is_the_default_off_the_pool_and_counts_copies_once(streets, model_runs):
    found = result(experiment(streets, weather=FOG))
    assert (found.row()["shift"], found.n_calibration) == ("adaptive", 6)
    assert len(model_runs) == 6 * 6 + 6
    assert found.promise.standing is Standing.MIX
    assert result(experiment(streets, weather=FOG), 0.1).promise.standing is Standing.TOO_FEW
    assert experiment(streets, weather=FOG, calibration_weather=FOG).chosen_shift is Shift.NONE
    assert experiment(streets, weather=FOG, method="entropy").chosen_shift is Shift.NONE


@pytest.mark.parametrize(
    ("options", "holds"),
    [
        ({}, True),
        ({"weather": FOG}, False),
        ({"weather": FOG, "calibration_weather": FOG}, True),
        ({"weather": FOG, "shift": Shift.NONE}, False),
        ({"calibration_weather": FOG}, False),
        ({"weather": FOG, "bank": ("rain", "snow")}, False),
        ({"weather": Weather("fog", 2.5)}, False),
        ({"method": "entropy"}, False),
        ({"confidence": 0.99}, False),
        *(
            ({"shift": each}, False)
            for each in (Shift.RLSCP, Shift.WQLCP, Shift.WEIGHTED, Shift.ONLINE)
        ),
    ],
)
def test_a_guarantee_is_shown_only_where_it_holds(streets, options, holds):
    assert result(experiment(streets, **options)).promise.holds is holds


def test_a_sequence_gets_no_exact_guarantee():
    frames = [Frame(str(at), photo(at), np.zeros((48, 64), np.int16)) for at in range(1, 41)]
    drive = dataset_from_frames(frames, mask_classes=("road",), sequence="drive")
    found = result(experiment(drive))
    assert (found.n_calibration, found.n_test) == (20, 10)
    assert "not independent" in found.promise.reason


def test_a_blind_detector_is_unreachable_with_its_ceiling(streets):
    shutil.rmtree(streets / "training/semantic")
    shutil.rmtree(streets / "training/instance")
    (streets / "training/label_2").mkdir()
    for image in (streets / "training/image_2").iterdir():
        label = "Car 0 0 0 1 1 2 47 1 1 1 0 0 0 0\n"
        (streets / "training/label_2" / f"{image.stem}.txt").write_text(label)
    found = result(experiment(streets, Task.DETECTION))
    row = found.row()
    assert (row["unreachable"], row["guaranteed"], row["ceiling"]) == (True, False, 0)
    assert "Even keeping every box covers 0.0%" in row["promise"]


@pytest.mark.parametrize("shift", [each for each in Shift if each is not Shift.CONDITIONS])
def test_classification_takes_every_shift_method(tmp_path, shift):
    asked = experiment(write_class_folders(tmp_path), Task.CLASSIFICATION, shift=shift, splits=30)
    assert 0.6 < result(asked)["coverage"] <= 1


def test_unmatched_classes_are_reported_and_none_matching_is_an_error(tmp_path):
    asked = experiment(write_class_folders(tmp_path / "a", ("cat", "owl")), Task.CLASSIFICATION)
    assert result(asked).omissions.unmatched == ("owl",)
    strangers = open_dataset(write_class_folders(tmp_path / "b", ("elk", "owl")))
    with pytest.raises(CpvizError, match=r"No class of b \(elk, owl\)"):
        evaluate(replace(asked, data=strangers))


def test_a_subset_of_imagenet_is_judged_among_its_own_classes(tmp_path):
    model = tiny.save_classifier(tmp_path / "model", [f"class {index}" for index in range(1000)])
    data = open_dataset(write_class_folders(tmp_path / "data", ("n01443537", "n15075141"), 3))
    found = evaluate(Experiment(data, ModelSource.open(Task.CLASSIFICATION, model)))
    assert found.calibration.identity.classes == ("class 1", "class 999")
    assert found.at(0.01)["set_size"] == 2


def test_one_frame_cannot_be_split(tmp_path):
    with pytest.raises(CpvizError, match="too few frames to split: 1"):
        evaluate(experiment(write_streets(tmp_path, 1)))


@pytest.mark.cuda
@pytest.mark.parametrize("task", [Task.SEGMENTATION, Task.DETECTION])
def test_an_evaluation_on_the_gpu_agrees_with_the_cpu(streets, monkeypatch, task):
    monkeypatch.setenv("CPVIZ_PRECISION", "float32")
    figures = {}
    for device in ("cpu", "cuda"):
        monkeypatch.setenv("CPVIZ_DEVICE", device)
        evaluation = evaluate(experiment(streets, task, Mode.TTA, weather=FOG))
        calibration = evaluation.calibration
        assert evaluation._thresholds.total_loss.device.type == device
        entry, coverage = evaluation.frame_coverage(0.3)[0]
        inspection = Inspection.of(
            evaluation.sample.scorers[0].scored(Shot(entry, FOG)), calibration
        )
        assert float(inspection.metrics([0.3])["coverage"]) == pytest.approx(coverage, abs=0.01)
        figures[device] = {
            name: each.value for name, each in evaluation.results([0.3])[0].figures.items()
        }
    assert figures["cuda"] == pytest.approx(figures["cpu"], rel=0.03, abs=0.005)


@pytest.mark.parametrize(
    ("task", "method", "shift"),
    [
        (Task.SEGMENTATION, "class-sets", Shift.ADAPTIVE),
        (Task.SEGMENTATION, "abstain", Shift.WEIGHTED),
        (Task.SEGMENTATION, "sets", Shift.WQLCP),
        (Task.DETECTION, "margins", Shift.ONLINE),
        (Task.DETECTION, "sets", Shift.ADAPTIVE),
    ],
)
def test_figures_on_the_gpu_equal_the_cpus(streets, monkeypatch, gpu, task, method, shift):
    asked = experiment(streets, task, method=method, shift=shift, weather=FOG)
    record = Sample.of(asked).scorers[0].scored(Shot(asked.data.entries[0])).record

    def figures(device):
        runtime = Runtime(torch.device(device), torch.float32)
        monkeypatch.setattr("cpviz.evaluation.evaluation.pick_runtime", lambda: runtime)
        evaluation = evaluate(asked)
        assert evaluation._thresholds.total_loss.device.type == device
        calibration = evaluation.calibration
        return [*all_figures(evaluation), *calibration.levels([0.3], record).flatten().tolist()]

    assert figures("cuda") == pytest.approx(figures("cpu"), abs=2e-3)


def test_a_limit_samples_every_class_folder(tmp_path):
    sample = Sample.of(experiment(write_class_folders(tmp_path), Task.CLASSIFICATION, limit=10))
    assert {entry.name.split("/")[0] for entry in sample.entries} == {"cat", "dog", "fox"}


def test_neighbours_of_a_fitted_frame_are_left_out_too():
    frames = [Frame(str(at), photo(at), np.zeros((48, 64), np.int16)) for at in range(40)]
    drive = dataset_from_frames(frames, mask_classes=("road",), sequence="drive")
    [pool] = Sample.of(experiment(drive)).pools
    assert (len(pool.excluded), pool.entries[0].position) == (11, 11)


def test_splits_are_many_only_where_they_cost_no_passes(streets):
    assert experiment(streets).split_count(120) == 200
    assert experiment(streets).split_count(50_000) == 2
    assert experiment(streets, weather=FOG).split_count(120) == 1
    assert experiment(streets, weather=FOG, calibration_weather=FOG).split_count(120) == 200
    with pytest.raises(CpvizError, match="from 1 to 2,000; got '100000"):
        experiment(streets, splits=10**400)


def test_the_first_of_many_splits_is_the_single_one_and_each_frame_gets_its_verdict(streets):
    many, one = (evaluate(experiment(streets, splits=count, limit=10)) for count in (7, 1))
    assert many.at(0.3).figures["coverage"].by_split[0] == pytest.approx(one.at(0.3)["coverage"])
    scorer, entries = many.sample.scorers[0], many.experiment.data.entries
    inside, beyond = (
        Inspection.of(scorer.scored(Shot(entries[at])), many.calibration) for at in (0, 11)
    )
    assert inside.promise(0.3) == many.at(0.3).promise and inside.promise(0.3).holds
    assert beyond.promise(0.3).standing is Standing.BORROWED


def test_prompts_without_labels_are_named_and_not_judged(streets):
    source = ModelSource.open(Task.DETECTION, tiny_model(Task.DETECTION), prompts=["car", "wheel"])
    evaluation = evaluate(Experiment(open_dataset(streets), source))
    assert "It covers car; no label judges wheel." in str(evaluation.at(0.3).promise)
    [summary] = (batch.summary for batch in evaluation.batches)
    wheels = summary["box.match"][summary["box.top"] == 1]
    assert len(wheels) and (wheels == EXCUSED).all()


def test_a_new_rule_takes_one_class_and_one_registration(streets, monkeypatch):
    class Blanket(Sets):
        name, title, guards_groups = "blanket", "One threshold", False

    monkeypatch.setattr("cpviz.conformal.rules.RULES", [*RULES, Blanket])
    found = result(experiment(streets, method="blanket"))
    assert (found.promise.holds, list(found.thresholds)) == (True, ["overall"])
