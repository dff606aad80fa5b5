"""`cpviz check` and `cpviz export`, on detections whose misses and false boxes are planted."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import cpviz
from cpviz.analysis.requirements.checking import check_requirements
from cpviz.analysis.requirements.file import Requirement, RequirementsFile
from cpviz.api.check import Check
from cpviz.core.choices import Task
from cpviz.data.layouts import open_dataset
from cpviz.scoring.scorer import Shot
from cpviz.scoring.sources import open_model
from cpviz.weather import Weather
from tests.api.test_export import MANUAL
from tests.data.samples import kitti_object
from tests.streets import tiny_model, write_class_folders, write_streets

FRAMES = 80
OBJECTS = [
    ("Pedestrian", (5, 10, 25, 70), 10),
    ("Pedestrian", (30, 10, 42, 40), 45),
    ("Car", (60, 20, 110, 70), 15),
]
EASY = 'name = "Easy"\nclasses = ["person"]\ncoverage = 0.7\nmax_false_boxes = 2'
HEAD = 'version = 1\ndata = "kitti"\ntask = "detection"\nmodel = "results.json"\n'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rows = "".join(
        f"{kind} 0 0 0 {' '.join(map(str, xyxy))} 1 1 1 0 1.6 {metres} 0\n"
        for kind, xyxy, metres in OBJECTS
    )
    return kitti_object(tmp_path_factory.mktemp("gate") / "kitti", *[rows] * FRAMES).parent


def write(folder, *require, scores=lambda frame: (0.9, 0.3, 0.8), false=lambda frame: [0.1]):
    """Each box has an IoU of 0.8 with its object. False boxes are pedestrians."""
    rows = []
    for frame in range(FRAMES):
        own = [
            (kind, [left, top, right - left, 0.8 * (bottom - top)], score)
            for (kind, (left, top, right, bottom), _), score in zip(
                OBJECTS, scores(frame), strict=True
            )
        ]
        own += [
            ("Pedestrian", [115 + 9 * at, 10, 8, 50], each) for at, each in enumerate(false(frame))
        ]
        rows += [
            {"image_id": f"{frame:06d}", "category_name": kind, "bbox": box, "score": score}
            for kind, box, score in own
            if score
        ]
    (folder / "results.json").write_text(json.dumps(rows))
    path = folder / "requirements.toml"
    path.write_text("\n[[require]]\n".join([HEAD, *require]), encoding="utf-8")
    return path


def code(printed):
    return int(printed[0]) if printed[0].isdigit() else 0


def test_filters_choose_the_objects(folder):
    filters = ("", "max_distance_m = 30", "min_height_px = 50", "iou = 0.85")
    asked = (f'classes = ["person"]\ncoverage = 0.6\n{each}' for each in filters)
    path = write(folder, *asked, "coverage = 0.9", scores=lambda frame: (0.9, 0, 0.8))
    rows = cpviz.check(path).row()["requirements"]
    assert [each["objects"] for each in rows] == [160, 80, 80, 160, 240]
    assert [each["coverage"] for each in rows] == pytest.approx([0.5, 1, 1, 0, 2 / 3])


def test_a_met_requirement_gives_thresholds_that_keep_it(folder, run, tmp_path):
    cars = 'classes = ["Car"]\ncoverage = 0.5\nmax_false_boxes = 1'
    path = write(folder, EASY, cars)
    found = json.loads(run("check", path, "--json", "--export", tmp_path / "thresholds.json"))
    assert (found["verdict"], found["exit_code"]) == ("met", 0)
    assert found["thresholds"] == pytest.approx({"Pedestrian": 0.295, "Car": 0.795}, abs=0.006)
    assert [each["false_boxes_per_frame"] for each in found["requirements"]] == [0, 0]
    assert "more than 12 such objects" in found["requirements"][0]["reason"]
    file = json.loads((tmp_path / "thresholds.json").read_text())
    scores = np.outer([0.3, 0.1], np.array(file["classes"]) == "Pedestrian")
    assert MANUAL["class_sets"](file, scores).any(1).tolist() == [True, False]
    assert len(file["test_vectors"]) == 4


def test_classes_that_no_requirement_names_get_no_threshold(folder):
    file = cpviz.check(write(folder, EASY)).export()
    assert dict(zip(file["classes"], file["thresholds"], strict=True))["Car"] is None


def test_exit_codes_and_summaries(folder, run, tmp_path):
    close = 'name = "<b>|*Close*"\nclasses = ["Car"]\ncoverage = 0.99'
    hopeless = 'name = "Hopeless"\niou = 0.9\ncoverage = 0.9'
    assert code(run("check", write(folder, EASY, close), "--export", tmp_path / "no.json")) == 3
    assert not (tmp_path / "no.json").exists()
    summaries = ("--markdown", tmp_path / "summary.md", "--junit", tmp_path / "junit.xml")
    assert code(run("check", write(folder, EASY, close, hopeless), *summaries)) == 1
    suite = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert {case.get("name"): case[0].tag for case in suite} == {
        "Easy": "system-out",
        "<b>|*Close*": "skipped",
        "Hopeless": "failure",
    }
    assert [suite.get(each) for each in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    summary = (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert r"undecided | \<b\>\|\*Close\* |" in summary
    assert "more labelled frames" in summary


def test_requirements_that_exclude_each_other_are_not_both_met(folder):
    quiet = 'name = "Quiet"\nclasses = ["person"]\nmax_false_boxes = 0.7'
    easy, other = cpviz.check(write(folder, EASY, quiet, false=lambda frame: [0.5])).outcomes
    assert (easy.verdict, other.verdict) == ("met", "not met")
    assert "shares with Easy" in other.reason
    assert cpviz.check(write(folder, quiet, false=lambda frame: [0.5])).verdict == "met"


@pytest.mark.parametrize(
    ("change", "regressed"),
    [
        ({}, False),
        ({"scores": lambda frame: (0.45, 0.15, 0.4), "false": lambda frame: [0.05]}, False),
        ({"scores": lambda frame: (0.9, 0.3 * (frame > 2), 0.8)}, False),
        ({"scores": lambda frame: (0.9, 0.3 * (frame > 14), 0.8)}, True),
        ({"false": lambda frame: [0.95] * (frame % 2)}, True),
    ],
)
def test_a_baseline_fails_on_a_regression_and_not_on_noise(
    folder, run, tmp_path, change, regressed
):
    (old := tmp_path / "old.json").write_text(run("check", write(folder, EASY), "--json"))
    result = cpviz.check(write(folder, EASY, **change), old)
    assert (result.verdict, result.exit_code) == ("met", regressed)
    assert list(result.regressions) == ["Easy"] * regressed


def test_a_baseline_of_other_frames_is_compared_without_pairs(folder, tmp_path):
    def missing(first, last):
        return write(folder, EASY, scores=lambda at: (0.9, 0.3 * (not first <= at < last), 0.8))

    old = cpviz.check(missing(0, 10)).row()
    old["baseline"]["Easy"]["frames"] = [f"other {at}" for at in range(FRAMES)]
    (path := tmp_path / "old.json").write_text(json.dumps(old))
    assert not cpviz.check(missing(0, 20), path).regressions
    assert "The baseline found 93.8%" in cpviz.check(missing(0, 50), path).regressions["Easy"]
    with pytest.raises(cpviz.CpvizError, match="Nothing can be compared"):
        cpviz.check(write(folder, f"{EASY}\niou = 0.6"), path)


@pytest.mark.parametrize(
    ("require", "message"),
    [
        ("coverage = 95", "coverage must be a share"),
        ("coverage = nan", "coverage must be a share"),
        ("coverge = 0.9", "'coverge' does not apply"),
        ("max_abstained = 0.1", "'max_abstained' does not apply"),
        ('classes = "person"\ncoverage = 0.9', "a list of names"),
        ('classes = ["cow"]\ncoverage = 0.9', "names the class 'cow'"),
        ('name = "Idle"', "asks for nothing"),
        ("coverage = ", "is not TOML"),
        ('coverage = 0.9\nweather = "fog:3"', "Simulated weather"),
        ("coverage = 0.9\nmax_objects = 2", "a frame holds 3"),
        (f"{EASY}\n[[require]]\n{EASY}", "is taken"),
    ],
)
def test_a_faulty_file_is_no_verdict(folder, run, require, message):
    printed = run("check", write(folder, require))
    assert (code(printed), message in printed) == (2, True)


def test_faulty_arguments_are_no_verdict(folder, run):
    path = write(folder, EASY)
    for words, message in (
        ([folder / "absent.toml"], "Cannot read"),
        ([path, "--baseline", folder / "results.json"], "is no baseline"),
        ([path, "--junit", path], "is read by this command"),
        ([path, "--export", folder / "results.json"], "is read by this command"),
    ):
        printed = run("check", *words)
        assert (code(printed), message in printed) == (2, True)


def test_a_file_is_written_as_it_is_read():
    own = Requirement('Fußgänger "nah" \\ 🚶', ("person",), 30, coverage=0.95, max_false_boxes=0)
    file = RequirementsFile("C:\\data", Task.DETECTION, (own,), "owlvit", 0.97, tiled=False)
    saved = file.text().replace("\n", "\r\n").encode("utf-8-sig")
    assert RequirementsFile.parse(saved, "saved") == file


def with_entries(folder, change, *require, **planted):
    write(folder, **planted)
    data = open_dataset(folder / "kitti")
    data = replace(
        data, entries=tuple(replace(each, **change(at)) for at, each in enumerate(data.entries))
    )
    source = open_model(Task.DETECTION, folder / "results.json", data)
    return check_requirements(data, source, require, 0.9).outcomes


def test_a_real_condition_chooses_its_frames(folder):
    [night] = with_entries(
        folder,
        lambda at: {"condition": "night" if at < 30 else "day"},
        Requirement("", ("Car",), weather="Night", coverage=0.9),
        scores=lambda frame: (0.9, 0.3, 0.8 * (frame >= 27)),
    )
    assert (night.frames, night.coverage, night.verdict) == (30, pytest.approx(0.1), "not met")
    assert [(each.frame, each.distance_m) for each in night.missed_objects] == [
        (frame, 15) for frame in range(27)
    ]


def test_a_sequence_can_fail_a_requirement_and_never_prove_one(folder):
    easy, hopeless = with_entries(
        folder,
        lambda at: {"sequence": f"drive {at // 20}", "position": at},
        Requirement("", coverage=0.3),
        Requirement("", iou=0.9, coverage=0.9),
    )
    assert (easy.verdict, hopeless.verdict) == ("undecided", "not met")
    assert "Neighbouring frames" in easy.reason


def test_related_frames_count_as_one(folder):
    [own] = with_entries(folder, lambda at: {"group": str(at % 4)}, Requirement("", coverage=0.7))
    assert own.verdict == "undecided"


def test_pixels_are_counted_as_the_exported_thresholds_decide(tmp_path):
    data = open_dataset(write_streets(tmp_path))
    source = open_model(Task.SEGMENTATION, tiny_model(Task.SEGMENTATION), data)
    asked = Requirement("Cars", ("car",), weather="fog:3", coverage=0.3, max_abstained=1)
    checked = check_requirements(data, source, [asked], 0.6)
    [outcome], file = checked.outcomes, Check(**vars(checked)).export()
    car, found, abstained = file["classes"].index("car"), [], []
    for entry in data.entries:
        scored = checked.sample.scorers[0].scored(Shot(entry, Weather("fog", 3)))
        maps = scored.prediction.at(scored.frame.mask.shape).permute(1, 2, 0)
        sets = MANUAL["class_sets"](file, maps)
        found += sets[scored.frame.mask == car, car].tolist()
        abstained.append((sets.sum(-1) > 1).mean())
    assert (outcome.items, outcome.coverage) == (
        len(found),
        pytest.approx(np.mean(found), abs=1e-3),
    )
    assert outcome.cost == pytest.approx(np.mean(abstained), abs=0.01)
    assert 0.3 < outcome.coverage < 1


def test_classified_images_are_counted_one_by_one(tmp_path):
    data = open_dataset(write_class_folders(tmp_path))
    source = open_model(Task.CLASSIFICATION, tiny_model(Task.CLASSIFICATION), data)
    checked = check_requirements(data, source, [Requirement("", coverage=0.6)], 0.9)
    [outcome] = checked.outcomes
    assert (outcome.verdict, outcome.items, outcome.judged.most_items) == ("met", 30, 1)
    assert Check(**vars(checked)).export()["thresholds"] == [*checked.thresholds.values()]


def test_a_distance_filter_needs_distances(tmp_path):
    data = open_dataset(write_streets(tmp_path, 2))
    source = open_model(Task.DETECTION, tiny_model(Task.DETECTION), data)
    with pytest.raises(
        cpviz.CpvizError, match=r"filters by distance, but the labels of .* give none"
    ):
        check_requirements(data, source, [Requirement("", max_distance_m=30, coverage=0.9)], 0.9)


def test_export_writes_what_the_predictor_gives(folder, run, tmp_path):
    write(folder)
    saved, out = tmp_path / "saved.cpviz", tmp_path / "out.json"
    cpviz.calibrate(folder / "kitti", "detection", model=folder / "results.json").save(saved)
    assert "α = 0.2. Guaranteed" in run("export", saved, "--alpha", 0.2, "--out", out)
    assert json.loads(out.read_text()) == cpviz.load(saved).export(alpha=0.2)
    assert json.loads(run("export", saved, "--method", "margins", "--json"))["margin"] > 0.2
    assert "is read by this command" in run("export", saved, "--out", saved)


@pytest.mark.parametrize("command", ["calibrate", "report"])
def test_an_output_never_replaces_the_predictions(folder, run, command):
    write(folder)
    before = (results := folder / "results.json").read_bytes()
    words = folder / "kitti", "--task", "detection", "--model", results, "--out", results
    assert "is read by this command" in run(command, *words)
    assert results.read_bytes() == before


def test_another_model_is_refused_without_blaming_prompts_that_nobody_gave(folder, run, tmp_path):
    write(folder)
    data, saved = folder / "kitti", tmp_path / "prompted.cpviz"
    model = tiny_model(Task.DETECTION)
    cpviz.calibrate(data, "detection", model=model, shift="none", limit=2).save(saved)
    words = "--model", folder / "results.json", "--out", tmp_path / "out"
    assert "was made with other model weights" in run(
        "predict", data, "--calibration", saved, *words
    )
