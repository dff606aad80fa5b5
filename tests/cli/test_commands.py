import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import pytest

import cpviz
from cpviz.analysis import presets
from cpviz.analysis.notes import Notebook
from cpviz.core.choices import Task
from cpviz.data.layouts import GENERATED, open_dataset
from cpviz.data.scenes import generated_scenes
from cpviz.models.training.vae import load_vae
from cpviz.render.export.video import write_video
from tests.streets import photo, tiny_model, write_class_folders, write_streets


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    return write_streets(tmp_path_factory.mktemp("streets"), 20)


def model_for(task):
    return "--task", task, "--model", tiny_model(task)


def test_help_imports_no_heavy_library():
    code = "import sys, cpviz.cli; print({'torch', 'numpy', 'streamlit'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("task", "keys"),
    [
        (Task.SEGMENTATION, "coverage_static coverage_dynamic kept silent_errors set_size"),
        (Task.DETECTION, "boxes_per_frame set_size precision ceiling unreachable"),
    ],
)
def test_evaluate_prints_only_json(run, streets, task, keys):
    rows = json.loads(run("evaluate", streets, *model_for(task), "--splits", 3, "--json"))
    assert [row["alpha"] for row in rows] == [0.2, 0.1, 0.05]
    first = rows[0]
    assert (first["mode"], first["method"], first["shift"]) == ("vanilla", "sets", "none")
    assert (first["n_calibration"], first["n_test"]) == (10, 10)
    assert set(first) >= {"task", "model", "coverage", "aurc", *keys.split()}


def test_evaluate_prints_a_table_with_the_promise(run, streets):
    text = run("evaluate", streets, *model_for(Task.SEGMENTATION), "--alpha", 0.25, "--limit", 12)
    assert "6 calibration frames, 6 test frames" in text
    assert "α = 0.25. Guaranteed: on average the true class is in the set for at least 75%" in text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--alpha", "1.5"), "α must lie between 0 and 1"),
        (("--confidence", "90"), "confidence must lie between"),
        (("--weather", "hail:2"), "Unknown weather 'hail'"),
        (("--method", "best-match"), "does not apply to segmentation"),
        (("--test-data", "nowhere"), "nowhere does not exist"),
        (("--test-classes", "a.txt"), "Give that data too"),
        (("--splits", "1000000000"), "--splits"),
        (("--splits", "0"), "--splits"),
        (("--prompt", "road"), "takes no prompts"),
        (("--model", "nonsense"), "There is no model 'nonsense'"),
        (("--task", "classification"), "is a model for segmentation"),
        (("--task", "detection"), "is a model for segmentation"),
    ],
)
def test_bad_options_name_the_cause(run, streets, words, cause):
    assert cause in run("evaluate", streets, *model_for(Task.SEGMENTATION), *words)


def test_data_without_the_tasks_labels_is_named(run, streets):
    message = run("evaluate", streets, *model_for(Task.CLASSIFICATION))
    assert "no labels for classification, only for segmentation and detection" in message


def test_predict_writes_the_masks_that_the_api_gives(run, streets, tmp_path):
    saved, out = tmp_path / "saved.cpviz", tmp_path / "out"
    assert "Guaranteed" in run("calibrate", streets, *model_for(Task.SEGMENTATION), "--out", saved)
    images = write_streets(tmp_path / "new", 2, first=50) / "training/image_2"
    (images / "000099_10.png").write_text("not a picture")
    assert "2 frames" in run(
        "predict", images, "--calibration", saved, "--out", out, "--alpha", 0.6
    )
    expected = cpviz.load(saved).predict(images / "000050_10.png", 0.6)
    mask = np.asarray(PIL.Image.open(out / "masks/000050_10.png"))
    assert (mask == np.where(expected.abstained, 255, expected.top)).all()
    assert (np.load(out / "sets/000050_10.npz")["sets"] == expected.sets).all()
    assert PIL.Image.open(out / "overlays/000050_10.png").size == (64, 48)
    assert "000099_10.png" in json.loads((out / "predictions.json").read_text())["skipped"][0]
    assert "holds other files" in run("predict", images, "--calibration", saved, "--out", images)


def test_predict_scores_every_nth_frame_and_keeps_the_speed(run, streets, tmp_path):
    saved, out, clip = tmp_path / "saved.cpviz", tmp_path / "out", tmp_path / "clip.mp4"
    run("calibrate", streets, *model_for(Task.SEGMENTATION), "--shift", "none", "--out", saved)
    write_video(clip, map(photo, range(50, 57)), np.arange(8) / 25)
    assert "3 frames" in run("predict", clip, "--calibration", saved, "--out", out, "--every", 3)
    rows = json.loads((out / "predictions.json").read_text())["frames"]
    times = {row["name"]: row["seconds"] for row in rows}
    assert times == {"clip/000000": 0, "clip/000003": 0.12, "clip/000006": 0.24}
    timings = [each.timing for each in open_dataset(out / "videos/clip.mp4").entries]
    assert timings == [(0, 0.12), (0.12, 0.24), pytest.approx((0.24, 0.28))]
    found = dict(cpviz.load(saved).predict_video(clip, every=3))
    assert list(found) == [0, 0.12, 0.24]
    assert (np.load(out / "sets/clip/000003.npz")["sets"] == found[0.12].sets).all()
    with pytest.raises(cpviz.CpvizError, match="0 videos"):
        next(cpviz.load(saved).predict_video(streets))


def test_predict_writes_boxes_as_kitti_and_coco(run, streets, tmp_path):
    saved, out = tmp_path / "saved.cpviz", tmp_path / "out"
    run(
        "calibrate",
        streets,
        *model_for(Task.DETECTION),
        "--method",
        "margins",
        "--shift",
        "none",
        "--out",
        saved,
    )
    run("predict", streets / "training/image_2/000001_10.png", "--calibration", saved, "--out", out)
    [frame] = json.loads((out / "predictions.json").read_text())["frames"]
    coco = json.loads((out / "boxes.coco.json").read_text())
    lines = (out / "labels/000001_10.txt").read_text().splitlines()
    assert sum(len(box["set"]) for box in frame["boxes"]) == len(coco["annotations"]) == len(lines)
    assert coco["images"][0]["file_name"] == "000001_10.png"
    assert set(frame["boxes"][0]) == {"xyxy", "score", "set", "outer_xyxy"}


def test_a_sweep_writes_the_papers_tables_and_resumes_without_the_cache(
    run, streets, tmp_path, model_runs, monkeypatch
):
    models = [
        word
        for task in (Task.SEGMENTATION, Task.DETECTION)
        for word in ("--model", tiny_model(task))
    ]
    words = (
        "sweep",
        streets,
        "--preset",
        "paper",
        *models,
        "--limit",
        2,
        "--out",
        tmp_path / "out",
    )
    assert "32 experiments" in run(*words)
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names >= {f"table-{n}.{kind}" for n in range(1, 6) for kind in ("csv", "md", "tex")}
    assert names >= {"figure-1.png", "figure-1.pdf"}
    first = pd.read_csv(tmp_path / "out/table-1.csv")
    assert list(first.rule) == ["entropy"] * 4 + ["sets"] * 4
    assert list(first["mode"][:4]) == ["vanilla", "mc-dropout", "tta", "hybrid"]
    rows = json.loads((tmp_path / "out/results.json").read_text())
    assert first["kept labelled at 80%"][0] == pytest.approx(rows[0]["kept_labelled"])
    assert first["not certified"][4] == "80% ‡, 90% ‡, 95% ‡"
    model_runs.clear()
    monkeypatch.setenv("CPVIZ_CACHE", str(tmp_path / "empty"))
    run(*words)
    assert not model_runs


def test_the_weather_preset_sets_our_method_beside_the_others(run, streets, tmp_path):
    words = ("--preset", "weather", "--weather", "fog:2", "--alpha", 0.3, "--limit", 8)
    run("sweep", streets, *model_for(Task.SEGMENTATION), *words, "--out", tmp_path)
    [table] = tmp_path.glob("*0.3.csv")
    variants = ["none", "adaptive", "rlscp", "wqlcp", "weighted", "adaptive, kind left out"]
    assert list(pd.read_csv(table)) == ["tested on", *variants, "recalibrated"]


def test_the_slides_preset_keeps_fitted_images_out_of_every_row(run, tmp_path, monkeypatch):
    monkeypatch.setattr(presets, "DEFAULT_STEPS", 2)
    data, out = write_class_folders(tmp_path / "pets"), tmp_path / "out"
    words = ("--preset", "slides", "--weather", "clear", "--weather", "fog:2", "--alpha", 0.2)
    run("sweep", data, *model_for(Task.CLASSIFICATION), *words, "--out", out)
    rows = json.loads((out / "results.json").read_text())
    assert {row["n_calibration"] + row["n_test"] for row in rows} == {24}
    assert len(pd.read_csv(out / "ablation-of-beta-0.2.csv")) == 4
    assert len(pd.read_csv(out / "coverage-and-set-size-0.2.csv")) == 12
    assert (out / "figure-1.png").read_bytes().startswith(b"\x89PNG")


def test_a_fitted_vae_remembers_its_frames(run, streets, tmp_path):
    out = tmp_path / "vae.safetensors"
    assert "5 frames" in run("fit", streets, "--part", "vit-vae", "--steps", 2, "--out", out)
    assert load_vae(out).form == "vit"
    assert "exists" in run("fit", streets, "--part", "vit-vae", "--out", out)
    words = ("--shift", "rlscp", "--vae", out, "--json")
    assert (
        json.loads(run("evaluate", streets, *model_for(Task.SEGMENTATION), *words))[0]["n_excluded"]
        == 5
    )


def test_fit_counts_and_names_the_frames_that_it_skips(run, tmp_path, monkeypatch):
    (write_streets(tmp_path, 3) / "training/image_2/000002_10.png").write_text("no picture")
    remarks = []
    monkeypatch.setattr("cpviz.cli.fit.remark", remarks.extend)
    words = ("--part", "conv-vae", "--steps", 1, "--frames", 3, "--out", tmp_path / "vae")
    assert "2 frames" in run("fit", tmp_path, *words)
    assert remarks[0] == "Frames skipped: 1." and "000002_10.png" in remarks[1]


def test_download_shows_the_licence_and_waits_for_consent(run, monkeypatch, tmp_path):
    monkeypatch.setattr("typer.confirm", lambda *_, **__: sys.exit("declined"))
    assert "NonCommercial" in run("download", "--out", tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_report_holds_the_dashboards_notes_as_text(run, streets, tmp_path, monkeypatch):
    monkeypatch.setenv("CPVIZ_HOME", str(tmp_path))
    dataset = open_dataset(streets)
    Notebook(tmp_path / "notes", dataset).save(dataset.entries[3], "<b>kerb</b>", "fog:2", {})
    run("report", streets, *model_for(Task.SEGMENTATION), "--no-tour", "--out", tmp_path / "r.html")
    assert "&lt;b&gt;kerb&lt;/b&gt;" in (tmp_path / "r.html").read_text()


def test_no_file_is_replaced_unasked(run, streets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("calibration.cpviz").write_text("mine")
    assert "exists" in run("calibrate", streets, *model_for(Task.SEGMENTATION))
    assert "is a folder" in run("calibrate", streets, *model_for(Task.SEGMENTATION), "--out", ".")
    assert Path("calibration.cpviz").read_text() == "mine"
    Path("report.html").write_text("mine")
    assert "exists" in run("report", streets, *model_for(Task.SEGMENTATION))


@pytest.mark.parametrize(
    "option", ["--model", "--method", "--weather", "--test-data", "--classes", "--vae", "--prompt"]
)
def test_a_long_value_is_cut_in_its_message(run, streets, option):
    words = (*model_for(Task.DETECTION), "--shift", "rlscp", "--limit", 4)
    message = run("evaluate", streets, *words, option, "long " * 1000)
    assert message.startswith("Error:") and "long long" in message and len(message) < 500


def test_a_sweep_replaces_its_own_files_and_no_others(run, streets, tmp_path):
    words = ("sweep", streets, *model_for(Task.SEGMENTATION), "--mode", "vanilla", "--limit", 4)
    (tmp_path / "results.csv").write_text("mine")
    assert "results.csv is not as a sweep wrote it" in run(*words, "--out", tmp_path)
    mine = (tmp_path / "results.csv").rename(tmp_path / "table-9.csv")
    run(*words, "--out", tmp_path)
    assert (tmp_path / "table-2.md").exists()
    (edited := tmp_path / "table-2.tex").write_text("mine")
    assert "table-2.tex is not as a sweep wrote it" in run(*words, "--out", tmp_path)
    assert "Wrote 2 experiments" in run(*words, "--weather", "clear", "--out", tmp_path)
    assert list(tmp_path.glob("table-2.*")) == [edited]
    assert mine.read_text() == edited.read_text() == "mine"


@pytest.mark.parametrize("command", ["evaluate", "calibrate"])
def test_a_cluster_scores_the_frames(run, streets, tmp_path, model_runs, monkeypatch, command):
    sent = []

    class Workers(ThreadPoolExecutor):
        def submit(self, work, shots):
            sent.extend(shots)
            return super().submit(work, shots)

    @contextmanager
    def cluster(name):
        with Workers(1) as workers:
            yield workers if name == "3" else None

    monkeypatch.setattr("cpviz.api.datasets.dask_executor", cluster)
    words = (command, streets, *model_for(Task.SEGMENTATION), "--shift", "none", "--limit", 10)
    words += ("--out", tmp_path / "saved") * (command == "calibrate")
    assert run(*words, "--cluster", 3) == run(*words)
    assert len(sent) == len(model_runs) == 10


def test_every_command_takes_the_generated_scenes(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(GENERATED, "generated", lambda: generated_scenes(4, (96, 48)))
    model = model_for(Task.SEGMENTATION)
    for expected, command, *words in (
        ("2 calibration frames", "evaluate", *model, "--test-data", "generated", "--limit", 2),
        ("4 frames of Generated scenes", "calibrate", *model, "--shift", "none"),
        ("Wrote 4 frames", "predict", "--calibration", "calibration.cpviz"),
        ("Wrote 2 experiments", "sweep", *model, "--mode", "vanilla", "--weather", "clear"),
        ("Wrote report.html", "report", *model, "--no-tour"),
        ("Fitted on 1 frame", "fit", "--part", "conv-vae", "--steps", 1),
    ):
        assert expected in run(command, "generated", *words)
