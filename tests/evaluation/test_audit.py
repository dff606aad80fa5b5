import json
import shutil

import numpy as np
import pytest
import torch

import cpviz
from cpviz.analysis.marks import Mark, Marks
from cpviz.analysis.suspects import doubt_image, doubt_mask
from cpviz.core.predictions import PixelPrediction
from cpviz.data.dataset import Frame
from cpviz.data.layouts import open_dataset
from cpviz.render.disputes import crop_doubt
from cpviz.scoring.scorer import Shot
from tests.cli.conftest import run  # noqa: F401
from tests.sources import made
from tests.streets import write_streets

PLANTED = {2: "missing", 5: "swapped", 9: "misplaced"}


def write_spoilt(folder, planted=PLANTED):
    """Data whose first object is spoilt in some frames, and a good detector's results."""
    data, random = made.write_yolo(folder / "data"), np.random.default_rng(0)
    for at, how in planted.items():
        (kind, (x, *rest)), *others = made.scene(at)[0]
        spoilt = {"swapped": [((kind + 1) % 3, (x, *rest))], "misplaced": [(kind, (x + 30, *rest))]}
        text = made.yolo_text((*each, "") for each in spoilt.get(how, []) + others)
        (data / "labels" / f"{at:06d}.txt").write_text(text)
    rows = []
    for at in range(40):
        boxes = [(*each, random.uniform(0.5, 0.9)) for each in made.scene(at)[0]]
        boxes += [(0, [5 + 30 * n, 215, 20, 20], random.uniform(0.01, 0.2)) for n in range(10)]
        rows += [{"image_id": at, "category_id": k, "bbox": b, "score": s} for k, b, s in boxes]
    return data, made.write_results(folder / "model", rows)


@pytest.fixture(scope="module")
def spoilt(tmp_path_factory):
    return write_spoilt(tmp_path_factory.mktemp("audited"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_planted_errors_come_first_and_no_file_changes(run, spoilt):  # noqa: F811
    (data, model), before = spoilt, contents(spoilt[0].parent)
    words = ("audit", data, "--task", "detection", "--model", model)
    rows = json.loads(run(*words, "--json"))
    assert {int(row["frame"]): row["kind"] for row in rows[:3]} == PLANTED
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)
    assert rows[3]["score"] < 0.1 < rows[2]["score"]
    [missing] = [row for row in rows[:3] if row["kind"] == "missing"]
    kind, (x, y, width, height) = made.scene(2)[0][0]
    assert (missing["xyxy"], missing["predicted"]) == (
        [x, y, x + width, y + height],
        made.CLASSES[kind],
    )
    assert f"Unlabelled {made.CLASSES[kind]}?" in run(*words)
    assert contents(data.parent) == before


def test_costs_are_what_correcting_the_labels_saves(tmp_path):
    wrong = dict.fromkeys(range(12), "misplaced")
    data, model = write_spoilt(tmp_path / "wrong", wrong)
    found = cpviz.audit(data, "detection", model=model, alpha=0.1)
    right, _ = write_spoilt(tmp_path / "right", {})
    corrected = cpviz.audit(right, "detection", model=model, alpha=0.1)
    objects = np.mean([len(made.scene(at)[0]) for at in range(40)])
    assert found.boxes_per_frame == pytest.approx(objects + 10)
    first = found.setters[: len(wrong)]
    assert {(int(each.entry.name), each.doubt.kind) for each in first} == set(wrong.items())
    assert first[0].cost.left == pytest.approx(found.boxes_per_frame - first[0].cost.alone)
    assert first[-1].cost.left == pytest.approx(corrected.boxes_per_frame, abs=0.2)
    assert corrected.boxes_per_frame <= objects
    assert {each.doubt.kind for each in corrected.setters} == {"hard"}


def test_a_disputed_region_is_suspect_and_a_disputed_edge_is_not():
    truth = np.zeros((40, 60), np.int16)
    truth[:, 40:] = 1
    said = torch.tensor(truth).long()
    said[:, 38:] = 1
    truth[10:20, 5:15] = 2
    chances = torch.nn.functional.one_hot(said, 3).permute(2, 0, 1) * 0.97 + 0.01
    frame = Frame("a", np.zeros((40, 60, 3), np.uint8), truth)
    [doubt] = doubt_mask(frame, PixelPrediction(chances, torch.zeros(0)))
    assert (doubt.label, doubt.said, doubt.xyxy) == (2, 0, (5, 10, 15, 20))


def test_a_mislabelled_region_is_found_and_drawn(tmp_path):
    data = open_dataset(write_streets(tmp_path / "data", count=3))
    (folder := tmp_path / "model").mkdir()
    for at, entry in enumerate(data.entries):
        said = entry.load().mask.copy()
        if at == 1:
            said[said == data.mask_classes.index("car")] = data.mask_classes.index("bus")
        chances = np.eye(len(data.mask_classes), dtype=np.float32)[said].transpose(2, 0, 1)
        np.save(folder / f"{entry.name}.npy", chances)
    made.with_classes(folder, data.mask_classes)
    found = cpviz.audit(data, "segmentation", model=folder)
    [suspect] = found.suspects
    assert (suspect.entry, str(suspect)) == (data.entries[1], "bus, not car?")
    assert suspect.row()["xyxy"] == [2, 12, 38, 44]
    red, _, blue = crop_doubt(found.scorer, Shot(suspect.entry), suspect.doubt)[70:170, 70:170].T
    assert red.min() > 120 and blue.max() < 150


def test_a_picture_is_suspect_by_the_lead_of_another_class():
    prediction = PixelPrediction(torch.tensor([0.1, 0.9]).view(2, 1, 1), torch.zeros(0))
    doubts = [[*doubt_image(Frame("a", None, image_class=at), prediction)] for at in (0, 1)]
    assert [[each.score for each in own] for own in doubts] == [[pytest.approx(0.8)], []]


def test_marks_outlast_a_move_and_a_correction_but_not_another_picture(spoilt, tmp_path):
    data, model = spoilt
    first, second, *_ = cpviz.audit(data, "detection", model=model).suspects
    marks = Marks(tmp_path / "marks", open_dataset(data))
    marks.set(first, Mark.MODEL)
    marks.set(first, Mark.LABEL)
    marks.set(second, Mark.MODEL)
    marks.set(second, None)
    (tmp_path / "marks" / "mark-damaged.json").write_text("[")
    assert (marks.of(first), marks.of(second)) == (Mark.LABEL, None)
    assert marks.unreadable() == ["mark-damaged.json"]
    moved, _ = write_spoilt(tmp_path / "corrected", {})
    [row] = Marks(marks.folder, open_dataset(moved)).rows()
    assert row == first.row() | {"mark": "label error", "saved": row["saved"]}
    shutil.copy(moved / "images" / "000030.jpg", moved / "images" / f"{first.entry.name}.jpg")
    assert Marks(marks.folder, open_dataset(moved)).rows() == []
