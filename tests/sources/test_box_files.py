import json
import shutil

import numpy as np
import pytest
import supervision as sv
from typer.testing import CliRunner

import cpviz
from cpviz import CpvizError
from cpviz.api.datasets import experiment
from cpviz.cli import app
from cpviz.core.choices import Mode, Task
from cpviz.data.layouts import open_dataset, open_pictures
from cpviz.evaluation.running import evaluate
from cpviz.scoring.sources import open_model
from cpviz.scoring.sources.outside import finding
from tests.sources import made


def opened(model, data):
    return open_model(Task.DETECTION, model, data)


def boxes(model, data, number=3):
    """As (class, xywh, score), from the best."""
    source, entry = opened(model, data), data.entries[number]
    [found] = source.predict([entry], [entry.load()], [0])
    xywh = sv.xyxy_to_xywh(found.xyxy.double().numpy()).round(2).tolist()
    return [
        (source.identity.classes[kind], xywh[box], round(float(found.scores[box, kind]), 3))
        for box, kind in found.scores.nonzero().tolist()
    ]


def expected(number=3):
    rows = sorted(made.scene(number)[1], key=lambda row: -row[2])
    return [(made.CLASSES[kind], box, score) for kind, box, score in rows]


def figures(model, data):
    [result] = cpviz.evaluate(data, "detection", model=model, alphas=0.3, splits=3)
    return result


def threshold(predictor, kind):
    thresholds = predictor.thresholds()
    return thresholds[predictor.calibration.rule.groups[kind]]


@pytest.mark.parametrize("alpha", [0.25, 0.5])
def test_recall_is_pycocotools_at_the_same_threshold(coco_folder, tmp_path, alpha):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    coco_folder = shutil.copytree(coco_folder, tmp_path / "data")
    document = json.loads((coco_folder / "annotations.json").read_text())
    # One box then fits two objects, and may count for only one.
    document["annotations"] += [
        row | {"id": 1000 + row["id"], "bbox": [row["bbox"][0] + 6, *row["bbox"][1:]]}
        for row in document["annotations"][::4]
    ]
    (coco_folder / "annotations.json").write_text(json.dumps(document))
    rows = made.results(range(38), 500, 7)
    predictor = cpviz.calibrate(
        coco_folder, "detection", model=made.write_results(tmp_path, rows, None), alpha=alpha
    )
    hit = np.zeros(2)
    for frame in predictor.inspect(open_dataset(coco_folder)):
        objects = len(frame.frame.objects)
        hit += float(frame.metrics([alpha])["recall"]) * objects, objects
    kept = [row for row in rows if row["score"] >= threshold(predictor, row["category_id"] - 7)]
    labels = COCO(str(coco_folder / "annotations.json"))
    judge = COCOeval(labels, labels.loadRes(kept), "bbox")
    judge.params.iouThrs, judge.params.areaRng = np.array([0.5]), [[0, 1e10]]
    judge.evaluate()
    matches = np.concatenate([each["gtMatches"][0] for each in judge.evalImgs if each])
    assert len(kept) < len(rows) and 0.4 < hit[0] / hit[1] < 0.9
    assert tuple(hit.round(3)) == ((matches > 0).sum(), len(matches))


def test_every_form_gives_the_boxes_as_written(yolo_data, coco_folder, tmp_path):
    named = [
        row | {"image_id": f"{row['image_id']:06d}.jpg", "category_name": made.CLASSES[kind]}
        for row in made.results()
        for kind in [row.pop("category_id")]
    ]
    yolo = made.with_classes(made.write_rows(tmp_path / "run" / "labels").parent)
    forms = [
        made.write_results(tmp_path / "from-0", made.results()),
        made.write_results(tmp_path / "from-1", made.results(first_class=1)),
        made.write_results(tmp_path / "named", named, None),
        made.write_results(tmp_path / "gaps", made.results(first_class=1), ["N/A", *made.CLASSES]),
        tmp_path / "from-0",
        yolo,
        yolo / "labels",
        shutil.make_archive(tmp_path / "zipped", "zip", yolo),
        made.write_rows(tmp_path / "kitti", made.kitti_text),
    ]
    assert [boxes(form, yolo_data) for form in forms] == [expected()] * len(forms)
    assert len({figures(form, yolo_data)["coverage"] for form in (*forms[::4], yolo)}) == 1
    with_ids = made.write_results(tmp_path / "ids", made.results(range(40), 500, 7), None)
    assert boxes(with_ids, open_dataset(coco_folder)) == expected()


def test_boxes_are_scaled_with_a_large_picture(tmp_path):
    data = open_pictures(made.write_pictures(tmp_path / "large", [0], (4000, 2200)))
    row = {"image_id": 0, "category_id": 0, "bbox": [400, 200, 800, 600], "score": 0.5}
    assert boxes(made.write_results(tmp_path, [row]), data, 0) == [
        ("car", [200, 100, 400, 300], 0.5)
    ]


def test_only_other_classes_with_the_same_corners_share_a_box(yolo_data, tmp_path):
    rows = [
        {"image_id": 0, "category_id": kind, "bbox": [5, 5, 20, 20], "score": score}
        for kind, score in ((0, 0.5), (1, 0.25), (0, 0.125))
    ]
    entry = yolo_data.entries[0]
    [found] = opened(made.write_results(tmp_path, rows), yolo_data).predict(
        [entry], [entry.load()], [0]
    )
    assert found.scores.tolist() == [[0.5, 0.25, 0], [0.125, 0, 0]]


def changed(change):
    return [row | change(row) for row in made.results()]


def as_corners(row):
    x, y, w, h = row["bbox"]
    return {"bbox": [x, y, x + w, y + h]}


def as_centre(row):
    x, y, w, h = row["bbox"]
    return {"bbox": [x + w / 2, y + h / 2, w, h]}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (changed(as_corners), "two corners"),
        (changed(as_centre), "start with their centre"),
        (changed(lambda row: {"bbox": [each / 320 for each in row["bbox"]]}), "shares of the"),
        (changed(lambda row: {"score": float("nan")}), "NaN"),
        (changed(lambda row: {"score": 55}), "score 55"),
        (changed(lambda row: {"bbox": [1, 2, 3]}), "image '0': a bbox is four numbers"),
        (changed(lambda row: {"bbox": [9, 9, -3, 3]}), "ends before it starts"),
        (made.results(first_image=900), "it has '900', and the data has '000000'"),
        (made.results(first_class=5), "class id '5', which classes.txt does not name"),
        (changed(lambda row: {"category_id": 1}), "from 0 or from 1"),
        ([{"id": 1}], "'image_id' is missing"),
        ([], "no detections"),
    ],
)
def test_a_faulty_results_file_is_refused_with_its_cause(yolo_data, tmp_path, rows, message):
    with pytest.raises(CpvizError, match=message) as raised:
        opened(made.write_results(tmp_path, rows), yolo_data)
    assert str(tmp_path) not in str(raised.value)


def test_labels_are_no_model(yolo_data, coco_folder, tmp_path):
    labels = made.write_yolo(tmp_path / "data", 3)
    for model in (labels, labels / "labels", coco_folder, coco_folder / "annotations.json"):
        with pytest.raises(CpvizError, match="as labels do"):
            opened(model, yolo_data)
    with pytest.raises(CpvizError, match="pictures or masks"):
        opened(labels / "images", yolo_data)


def test_a_bad_row_stops_the_run_instead_of_hiding_its_frame(yolo_data, tmp_path):
    folder = made.with_classes(made.write_rows(tmp_path / "rows"))
    (folder / "000001.txt").write_text("0 0.5 0.5 0.1 0.1 0.9\n0 0.5 0.5 0.1 0.1 nan\n")
    with pytest.raises(CpvizError, match=r"000001\.txt, line 2: 'nan'"):
        figures(folder, yolo_data)


def test_notes_name_a_cut_a_wrong_size_and_missing_frames(yolo_data, tmp_path):
    def notes(rows):
        return " ".join(opened(made.write_results(tmp_path, rows), yolo_data).notes())

    assert notes(made.results()) == ""
    assert "is below 0.26" in notes([row for row in made.results() if row["score"] >= 0.25])
    assert "beyond" in notes(changed(lambda row: {"bbox": [2 * each for each in row["bbox"]]}))
    assert "Hardly any" in notes(changed(lambda row: {"bbox": [each / 3 for each in row["bbox"]]}))
    assert "no prediction for 10 of 40 frames, such as 000030" in notes(made.results(range(30)))


def test_objects_in_frames_without_predictions_are_missed(yolo_data, tmp_path):
    model = made.write_results(tmp_path, made.results(range(20)))
    evaluation = evaluate(experiment(yolo_data, "detection", model=model, splits=1))
    covered = {entry.position: share for entry, share in evaluation.frame_coverage(0.1)}
    assert evaluation.scored == 40
    assert {share for position, share in covered.items() if position >= 20} == {0}


@pytest.mark.parametrize("checked_at_each_use", [2000, 0])
def test_edited_files_are_noticed(yolo_data, tmp_path, monkeypatch, checked_at_each_use):
    monkeypatch.setattr(finding, "_FILES_CHECKED_AT_EACH_USE", checked_at_each_use)
    folder = made.with_classes(made.write_rows(tmp_path / "rows"))
    file = made.write_results(tmp_path / "file", made.results())
    before = [opened(model, yolo_data) for model in (folder, file)]
    assert before == [opened(model, yolo_data) for model in (folder, file)]
    coverage = figures(folder, yolo_data)["coverage"]
    assert figures(file, yolo_data)["coverage"] == coverage
    for number in range(20, 40):
        (folder / f"{number:06d}.txt").write_text("")
    made.write_results(file.parent, made.results(range(20)))
    assert figures(folder, yolo_data)["coverage"] == figures(file, yolo_data)["coverage"] < coverage
    assert opened(file, yolo_data) != before[1]
    assert opened(folder, yolo_data) != before[0] or not checked_at_each_use


def test_weather_modes_and_other_tasks_are_refused(yolo_data, tmp_path):
    model = made.write_results(tmp_path, made.results())
    for options in ({"weather": "fog:3"}, {"mode": Mode.TTA}):
        with pytest.raises(CpvizError, match="cannot be run again"):
            cpviz.evaluate(yolo_data, "detection", model=model, **options)
    with pytest.raises(CpvizError, match="for detection, not for segmentation"):
        cpviz.evaluate(yolo_data, "segmentation", model=model)


def test_one_id_never_serves_two_datasets_pictures(yolo_data, tmp_path):
    other = made.write_yolo(tmp_path / "other", 2)
    shutil.copy(
        made.write_pictures(tmp_path / "new", [77]) / "000077.jpg", other / "images/000001.jpg"
    )
    with pytest.raises(CpvizError, match=r"'1' in results\.json may be a frame of"):
        cpviz.evaluate(
            yolo_data,
            "detection",
            model=made.write_results(tmp_path, made.results()),
            test_data=other,
        )


def test_a_saved_calibration_serves_new_results_and_its_exports_read_back(coco_folder, tmp_path):
    old = made.write_results(tmp_path / "old", made.results(range(40), 500, 7), None)
    cpviz.calibrate(coco_folder, "detection", model=old, alpha=0.4).save(tmp_path / "own.cpviz")
    pictures = made.write_pictures(tmp_path / "pictures", range(50, 56))
    new = made.write_results(tmp_path / "new", made.results(range(50, 56), 0, 7), None)
    command = ["predict", pictures, "--calibration", tmp_path / "own.cpviz", "--model", new]
    ran = CliRunner().invoke(app, [*map(str, command), "--out", str(tmp_path / "out")])
    assert ran.exit_code == 0, ran.exception
    predictor = cpviz.load(tmp_path / "own.cpviz")
    kept = [
        row for row in expected(52) if row[2] >= threshold(predictor, made.CLASSES.index(row[0]))
    ]
    assert 0 < len(kept) < len(expected(52))
    index = json.loads((tmp_path / "out" / "predictions.json").read_text())
    assert [box["set"] for box in index["frames"][2]["boxes"]] == [[row[0]] for row in kept]
    for export in ("boxes.coco.json", "labels"):
        read_back = boxes(tmp_path / "out" / export, open_pictures(pictures), 2)
        assert [row[1:] for row in read_back] == [row[1:] for row in kept]

    kinds, xywh, scores = map(np.array, zip(*made.scene(52)[1], strict=True))
    applied = predictor.apply(sv.Detections(sv.xywh_to_xyxy(xywh), None, scores, kinds))
    assert sorted(applied.confidence) == sorted(row[2] for row in kept)
