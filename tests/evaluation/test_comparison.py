import json
from dataclasses import replace

import numpy as np
import pytest

import cpviz
from cpviz.analysis.comparison import Outcome, compare_sides
from cpviz.analysis.sides import evaluate_together
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.layouts import open_dataset
from cpviz.data.signature import image_signature
from cpviz.evaluation.experiment import Experiment
from cpviz.render.disputes import mark_change
from cpviz.scoring.scorer import Shot
from cpviz.scoring.sources import open_model
from cpviz.scoring.sources.model import ModelSource
from tests.cli.conftest import run  # noqa: F401
from tests.sources import made
from tests.streets import tiny_model, write_streets

ALPHA = 0.3


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return made.write_yolo(tmp_path_factory.mktemp("compared") / "data")


def perfect(classes=3, false=0):
    """Finds each object of the first `classes`, beside `false` boxes a frame."""
    wrong = [(0, [5 + 30 * at, 215, 20, 20]) for at in range(false)]
    return [
        {"image_id": at, "category_id": kind, "bbox": box, "score": 0.9}
        for at in range(40)
        for kind, box in made.scene(at)[0] + wrong
        if kind < classes
    ]


def compare(data, folder, a, b, b_classes=made.CLASSES):
    files = made.write_results(folder / "a", a), made.write_results(folder / "b", b, b_classes)
    return cpviz.compare(data, "detection", files, alphas=ALPHA, splits=20)[0]


def test_a_side_has_the_figures_that_it_has_alone(data, tmp_path):
    found = compare(data, tmp_path, made.results(), made.results())
    model = tmp_path / "a" / "results.json"
    [alone] = cpviz.evaluate(data, "detection", model=model, alphas=ALPHA, splits=20)
    assert {name: each.a for name, each in found.differences.items()} == pytest.approx(
        {name: each.value for name, each in alone.figures.items()} | {"aurc": alone.aurc}
    )
    assert {each.interval for each in found.differences.values()} == {(0, 0)}
    assert (found.outcome, len(found.changes)) == (Outcome.UNDECIDED, 0)


def test_a_class_that_one_model_lacks_counts_as_missed(data, tmp_path):
    found = compare(data, tmp_path, perfect(), perfect(classes=2), made.CLASSES[:2])
    kinds = [np.array([kind for kind, _ in made.scene(at)[0]]) for at in range(40)]
    tests = [[kinds[at] for at in split.test] for split in found.a.evaluation.sample.splits]
    means = {
        "coverage": lambda frames: np.mean([(each != 2).mean() for each in frames]),
        "coverage_pooled": lambda frames: (np.concatenate(frames) != 2).mean(),
        "recall": lambda frames: (np.concatenate(frames) != 2).mean(),
        "coverage_people": lambda frames: 1,
        "coverage_vehicles": lambda frames: np.mean(
            [(each[each != 1] == 0).mean() for each in frames if (each != 1).any()]
        ),
    }
    for name, mean in means.items():
        difference = found.differences[name]
        assert (difference.a, difference.b) == pytest.approx((1, np.mean([*map(mean, tests)])))
    assert found.differences["aurc"].b == pytest.approx(1 - means["coverage"](kinds))
    assert (found.outcome, found.b.lacking) == (Outcome.WORSE, ["bus"])
    assert found.verdict().startswith("results.json (B) is worse than results.json (A).")
    assert "Not judged" not in " ".join(found.notes())
    assert found.newly_missed["class"].tolist() == ["bus"] * (np.concatenate(kinds) == 2).sum()
    assert found.newly_found.empty


def test_verdicts_follow_the_direction_of_each_metric(data, tmp_path):
    found = compare(data, tmp_path, perfect(false=2), perfect())
    assert found.differences["false_boxes_per_frame"].mean == pytest.approx(-2)
    assert found.differences["precision"].mean > 0
    outcomes = found.row()["outcomes"]
    assert [outcomes[name] for name in ("coverage", "false_boxes_per_frame", "precision")] == [
        *("undecided", "better", "better")
    ]
    assert found.outcome is Outcome.BETTER
    assert compare(data, tmp_path, perfect(false=2), perfect(2)).outcome is Outcome.TRADE_OFF


def test_the_luck_of_a_threshold_is_no_verdict(data, tmp_path):
    def twin(seed):
        random = np.random.default_rng(seed)
        return [row | {"score": random.uniform(0.05, 1)} for row in perfect(false=8)]

    pairs = [compare(data, tmp_path, twin(2 * at), twin(2 * at + 1)) for at in range(12)]
    assert [each.outcome for each in pairs].count(Outcome.UNDECIDED) >= 10


def test_a_frame_that_fitted_or_fails_one_side_is_left_out_for_both(data, tmp_path, monkeypatch):
    dataset = open_dataset(data)
    a, b = (
        open_model(Task.DETECTION, made.write_results(tmp_path / name, rows), dataset)
        for name, rows in (("a", perfect(false=5)), ("b", perfect(false=6)))
    )
    fitted, predict = image_signature(dataset.entries[3].load().image)[None], type(b).predict

    def failing(source, entries, *rest):
        if source is b and dataset.entries[7] in entries:
            raise FrameError("Cannot.")
        return predict(source, entries, *rest)

    monkeypatch.setattr(type(b), "predict", failing)
    monkeypatch.setattr(type(b), "fitted_on", property(lambda own: fitted[: int(own is b)]))
    first = Experiment(dataset, a, splits=5)
    sides = evaluate_together([first, replace(first, source=b)])
    for side in sides:
        used = [side.evaluation.sample.entries[at] for at in side.evaluation.frames]
        assert not {dataset.entries[3], dataset.entries[7]} & set(used)
    row = compare_sides(*sides, [ALPHA])[0].row()
    assert (row["n_excluded"], row["n_skipped"]) == (1, 1)
    assert row["differences"]["false_boxes_per_frame"] == pytest.approx([1, 1, 1])


def test_pixels_of_a_lacking_class_count_as_missed(tmp_path):
    dataset = open_dataset(write_streets(tmp_path))
    first = Experiment(dataset, ModelSource.open(Task.SEGMENTATION, tiny_model(Task.SEGMENTATION)))
    blind = replace(first, data=replace(dataset, renames={"car": None}))
    [found] = compare_sides(*evaluate_together([first, blind]), [0.01])
    # At this α every class is in every set. A car is 32 × 36 of 48 × 64 pixels.
    assert found.differences["coverage"].mean == pytest.approx(-0.375)
    assert "silent_errors" not in found.differences
    assert set(found.newly_missed["class"]) == {"car"}
    assert "rules nothing out" in found.verdict()
    shot = Shot(dataset.entries[0])
    picture, frame = mark_change(found.a, found.b, shot, "car", 0.01, 64), shot.load()
    is_car = frame.mask == dataset.mask_classes.index("car")
    assert ((picture != frame.image).any(2) == is_car).all()


def test_the_command_prints_a_row_for_each_alpha(run, data, tmp_path):  # noqa: F811
    a, b = (made.write_results(tmp_path / str(at), perfect(false=at)) for at in (1, 3))
    words = ("compare", data, "--task", "detection", "--model", a, "--model", b, "--splits", 5)
    rows = json.loads(run(*words, "--alpha", 0.3, "--alpha", 0.4, "--json"))
    assert [(row["alpha"], row["outcome"]) for row in rows] == [(0.3, "worse"), (0.4, "worse")]
    assert rows[0]["differences"]["boxes_per_frame"] == pytest.approx([2, 2, 2])
    assert "False boxes: 3 against 1, worse." in run(*words, "--alpha", 0.3)


@pytest.mark.parametrize("models", [(), ("a",), ("a", "b", "c"), "ab"])
def test_it_takes_two(data, models):
    with pytest.raises(CpvizError, match="two models"):
        cpviz.compare(data, "detection", models)
