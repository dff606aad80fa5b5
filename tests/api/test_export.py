import json
import re
from pathlib import Path

import numpy as np
import pytest

import cpviz
from cpviz.conformal.rules import rules_for
from cpviz.core.choices import Task
from tests.streets import tiny_model, write_streets

CLASSES = ["road", "sky", "pole", "wall", "fence", "car", "truck", "person"]
ALPHAS = (0.6, 0.3, 0.1, 0.02, 0.001)
MANUAL = {}
_PAGE = (Path(__file__).parents[2] / "docs" / "requirements.md").read_text(encoding="utf-8")
exec(re.search(r"```python\n(.*?)```", _PAGE, re.DOTALL)[1], MANUAL)


def probabilities(random, *shape):
    """With the true classes, which are drawn from them."""
    maps = random.dirichlet([0.3] * len(CLASSES), shape).astype(np.float32)
    return maps, (maps.cumsum(-1) < random.random((*shape, 1)) * 0.9999).sum(-1)


def boxes(random):
    left = np.arange(6)[:, None] * 100.0
    true = left + np.array([0, 0, 50, 50])
    scores = random.random((6, len(CLASSES))) ** 2 * (random.random((6, len(CLASSES))) > 0.01)
    return (true + random.uniform(-4, 4, (6, 4)), scores), (true, random.integers(5, 8, 6))


def exported(predictor, alpha, folder):
    predictor.export(folder / "thresholds.json", alpha)
    file = json.loads((folder / "thresholds.json").read_text())
    assert file["promise"]["text"] == str(predictor.promise(alpha))
    assert file["test_vectors"]
    for vector in file["test_vectors"]:
        assert (
            np.flatnonzero(MANUAL["class_sets"](file, vector["scores"])).tolist() == vector["set"]
        )
    return file


@pytest.mark.parametrize(
    ("task", "method"),
    [(task, each) for task in (Task.SEGMENTATION, Task.CLASSIFICATION) for each in rules_for(task)],
)
def test_the_manuals_function_equals_apply_on_probabilities(tmp_path, task, method):
    random, images = np.random.default_rng(0), task is Task.CLASSIFICATION
    maps, truth = probabilities(random, *((200,) if images else (30, 6, 6)))
    maps = maps if images else np.moveaxis(maps, -1, 1)
    predictor = cpviz.calibrate_probabilities(maps, truth, classes=CLASSES, method=method)
    new = probabilities(random, *((500,) if images else (20, 25)))[0]
    new.reshape(-1, len(CLASSES))[:2] = np.eye(len(CLASSES))[1], [1 / len(CLASSES)] * len(CLASSES)
    for alpha in ALPHAS:
        sets = predictor.apply(new if images else np.moveaxis(new, -1, 0), alpha).sets
        ours = MANUAL["class_sets"](exported(predictor, alpha, tmp_path), new)
        np.testing.assert_array_equal(ours, sets if images else np.moveaxis(sets, 0, -1))


@pytest.mark.parametrize("method", rules_for(Task.DETECTION))
def test_the_manuals_function_equals_apply_on_boxes(tmp_path, method):
    random = np.random.default_rng(0)
    frames = zip(*(boxes(random) for _ in range(60)), strict=True)
    predictor = cpviz.calibrate_boxes(*frames, classes=CLASSES, method=method)
    xyxy, scores = map(np.vstack, zip(*(boxes(random)[0] for _ in range(30)), strict=True))
    for alpha in ALPHAS:
        file, kept = exported(predictor, alpha, tmp_path), predictor.apply((xyxy, scores), alpha)
        ours = np.argwhere(MANUAL["class_sets"](file, scores)).tolist()
        assert ours == sorted(np.column_stack([kept.data["box_id"], kept.class_id]).tolist())
        outer = MANUAL["outer_boxes"](file, kept.xyxy)
        np.testing.assert_allclose(outer, kept.data.get("outer_xyxy", kept.xyxy), atol=1e-3)
    file = exported(predictor, 0.3, tmp_path)
    assert [bool(each["set"]) for each in file["test_vectors"][:2]] == [False, True]
    assert "tiling" not in " ".join(file["presumes"])


def test_an_adaptive_calibration_exports_the_fixed_thresholds_of_its_frames(tmp_path):
    options = {"model": tiny_model(Task.DETECTION), "alpha": 0.4}
    data = write_streets(tmp_path / "streets", 6)
    cpviz.calibrate(data, "detection", **options).save(tmp_path / "adaptive.cpviz")
    plain, adaptive = (
        cpviz.calibrate(data, "detection", shift="none", **options),
        cpviz.load(tmp_path / "adaptive.cpviz"),
    )
    assert adaptive.calibration.thresholds.shift == "adaptive"
    for method in ("sets", "margins"):
        expected, file = (each.using(method).export() for each in (plain, adaptive))
        assert file["promise"].pop("text").startswith(f"{expected['promise'].pop('text')} These")
        assert file == expected
    assert "cpviz's tiling" in " ".join(file["presumes"])


def test_thresholds_that_follow_the_frame_are_never_exported():
    stored = cpviz.load(Path(__file__).parents[1] / "stored" / "v1" / "calibration.cpviz")
    with pytest.raises(cpviz.CpvizError, match="--shift none"):
        stored.export()
