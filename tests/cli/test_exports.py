"""What `predict` and the API hand over carries the coverage that was measured."""

import json
import shutil

import numpy as np
import PIL.Image
import pytest
import supervision as sv

import cpviz
from cpviz.core.choices import Task
from cpviz.data.layouts import open_pictures
from cpviz.render.export import prediction_files
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.scoring.sources import open_model
from tests.models import tiny
from tests.streets import photo, tiny_model, write_streets

KITTI = {"Car": "car", "Truck": "truck", "Pedestrian": "person", "Cyclist": "cyclist"}


def write_objects(folder, seeds):
    """KITTI's object layout. A frame's objects lie on the detector's boxes, with any class."""
    for part in ("image_2", "label_2"):
        (folder / part).mkdir(parents=True)
    for seed in seeds:
        PIL.Image.fromarray(photo(seed)).save(folder / f"image_2/{seed:06d}.png")
    pictures, truth = open_pictures(folder / "image_2"), {}
    scorer = Scorer.of(open_model(Task.DETECTION, tiny_model(Task.DETECTION), pictures), pictures)
    for seed, entry in zip(seeds, pictures.entries, strict=True):
        random, boxes = np.random.default_rng(seed), scorer.scored(Shot(entry)).prediction.xyxy
        chosen = random.permutation(len(boxes))[: 1 + seed % 3]
        rows = [(random.choice(list(KITTI)), boxes[at].tolist()) for at in chosen]
        lines = (f"{kind} 0 0 0 {' '.join(map(str, box))} 1 1 1 0 0 9 0\n" for kind, box in rows)
        (folder / f"label_2/{entry.name}.txt").write_text("".join(lines))
        truth[entry.name] = [(KITTI[kind], box) for kind, box in rows]
    return truth


def coverage(truth, rows_of):
    """The mean over frames of the share of objects that a row of their class overlaps by half."""

    def found(name, box, rows):
        own = np.array([xyxy for said, xyxy in rows if said == name], float).reshape(-1, 4)
        return (sv.box_iou_batch(np.array([box]), own) >= 0.5).any()

    shares = [[found(*each, rows_of[frame]) for each in truth[frame]] for frame in truth]
    return np.mean([np.mean(each) for each in shares])


def test_exported_boxes_cover_what_was_measured(run, tmp_path):
    known, new, out, saved = (tmp_path / name for name in ("known", "new", "out", "a.cpviz"))
    write_objects(known, range(1, 21))
    truth = write_objects(new, range(21, 41))
    options = {"model": tiny_model(Task.DETECTION), "shift": "none", "difficulty": "all"}
    [result] = cpviz.evaluate(known, "detection", test_data=new, alphas=0.3, **options)
    cpviz.calibrate(known, "detection", alpha=0.3, **options).save(saved)
    run("predict", new / "image_2", "--calibration", saved, "--out", out)

    kitti, coco, names, ids, tops = ({frame: [] for frame in truth} for _ in range(5))
    document, predictor = json.loads((out / "boxes.coco.json").read_text()), cpviz.load(saved)
    images = {each["id"]: each["file_name"][:-4] for each in document["images"]}
    classes = {each["id"]: each["name"] for each in document["categories"]}
    for each in document["annotations"]:
        x, y, w, h = each["bbox"]
        coco[images[each["image_id"]]].append((classes[each["category_id"]], [x, y, x + w, y + h]))
    for frame in truth:
        lines = map(str.split, (out / f"labels/{frame}.txt").read_text().splitlines())
        kitti[frame] = [(KITTI[fields[0]], fields[4:8]) for fields in lines]
        found = predictor.predict(new / f"image_2/{frame}.png")
        names[frame] = list(zip(found.data["class_name"], found.xyxy, strict=True))
        ids[frame] = [
            (classes[at + 1], box) for at, box in zip(found.class_id, found.xyxy, strict=True)
        ]
        tops[frame] = [names[frame][at] for at in np.unique(found["box_id"], return_index=True)[1]]
    for rows in (kitti, coco, names, ids):
        assert coverage(truth, rows) == pytest.approx(result["coverage"])
    assert coverage(truth, tops) < result["coverage"] < 1


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A model's folder, its calibration, and three pictures."""
    folder = tmp_path_factory.mktemp("made")
    streets, model = write_streets(folder / "streets"), tiny.save_segmenter(folder / "model")
    cpviz.calibrate(streets, "segmentation", model=model, shift="none").save(folder / "a.cpviz")
    return model, folder / "a.cpviz", write_streets(folder / "new", 3, 50) / "training/image_2"


def contents(folder):
    return {each.relative_to(folder): each.read_bytes() for each in folder.rglob("*.[pj]*")}


def test_calibrate_and_predict_show_the_thresholds(run, made, tmp_path):
    model, saved, pictures = made
    thresholds = cpviz.load(saved).thresholds()
    shown = f"Thresholds: overall {thresholds['overall']:.4g}, static"
    words = ("--task", "segmentation", "--model", model, "--shift", "none", "--out", tmp_path / "b")
    assert shown in run("calibrate", saved.with_name("streets"), *words)
    assert shown in run("predict", pictures, "--calibration", saved, "--out", tmp_path / "out")
    frames = json.loads((tmp_path / "out/predictions.json").read_text())["frames"]
    assert frames[0]["thresholds"] == cpviz.load(saved).predict(photo(50)).thresholds == thresholds


def test_two_runs_into_one_folder_do_not_mix(run, made, tmp_path, monkeypatch):
    _, saved, pictures = made
    words = ("predict", pictures, "--calibration", saved, "--out")
    run(*words, tmp_path / "alone")
    draw, second = prediction_files.draw_overlay, []

    def meanwhile(*given):
        monkeypatch.setattr(prediction_files, "draw_overlay", draw)
        second.append(run(*words, tmp_path / "out", "--alpha", 0.5))
        return draw(*given)

    monkeypatch.setattr(prediction_files, "draw_overlay", meanwhile)
    run(*words, tmp_path / "out")
    assert "Another run is writing" in second[0]
    assert "holds other files" in run(*words, tmp_path / "out", "--alpha", 0.5)
    assert contents(tmp_path / "out") == contents(tmp_path / "alone")


def test_a_moved_model_is_accepted_and_other_weights_are_not(run, made, tmp_path):
    model, saved, pictures = made
    words = ("predict", pictures, "--calibration", saved, "--model")
    moved, other = (shutil.copytree(model, tmp_path / name) for name in ("moved", "other"))
    weights = other / "model.safetensors"
    content = bytearray(weights.read_bytes())
    content[-4] ^= 1
    weights.write_bytes(content)
    shutil.copystat(model / weights.name, weights)
    model.rename(away := tmp_path / "away")
    try:
        assert "Wrote 3 frames" in run(*words, moved, "--out", tmp_path / "out")
        assert "other model weights" in run(*words, other, "--out", tmp_path / "refused")
    finally:
        away.rename(model)
    assert not list((tmp_path / "refused").glob("*"))
