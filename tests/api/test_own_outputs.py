import numpy as np
import pytest
import supervision as sv

import cpviz
from tests.conformal.simulated import CLASSES, noisy_pixels


@pytest.fixture(scope="module")
def maps():
    probabilities, truth = noisy_pixels(80)
    return probabilities.numpy(), truth.numpy().astype(np.uint8)


def test_own_maps_are_covered_after_saving_and_loading(maps, tmp_path):
    probabilities, masks = maps
    made = cpviz.calibrate_probabilities(
        iter(probabilities[:40]), iter(masks[:40]), classes=CLASSES
    )
    made.save(tmp_path / "own.cpviz")
    predictor = cpviz.load(tmp_path / "own.cpviz")
    sets = np.stack([predictor.apply(each).sets for each in probabilities[40:]])
    labelled = masks[40:] != 255
    covered = np.take_along_axis(sets, masks[40:, None] % 4, 1)[:, 0][labelled]
    assert 0.89 < covered.mean() < 0.96
    assert "static classes, vehicles and people" in str(predictor.promise())
    assert (
        made.apply(probabilities[40], 0.2).sets == predictor.apply(probabilities[40], 0.2).sets
    ).all()


def test_kept_pixels_become_supervision_masks(maps):
    output = cpviz.calibrate_probabilities(*maps, classes=CLASSES).apply(maps[0][0])
    detections = output.to_detections()
    assert list(detections.data["class_name"]) == list(CLASSES)
    assert (detections.mask.any(0) == ~output.abstained).all()


@pytest.mark.parametrize("method", ["sets", "aps", "raps"])
def test_classified_images_each_count_as_a_unit(method):
    probabilities, labels = noisy_pixels(4000, (1, 1), classes=10, signal=3)
    probabilities, labels = probabilities[..., 0, 0].numpy(), labels.flatten().clamp(min=0).numpy()
    predictor = cpviz.calibrate_probabilities(probabilities[:2000], labels[:2000], method=method)
    output = predictor.apply(probabilities[2000:])
    assert output.sets[np.arange(2000), labels[2000:]].mean() == pytest.approx(0.9, abs=0.02)
    assert (output.top == probabilities[2000:].argmax(1)).all()
    assert (output.abstained == (output.sets.sum(1) > 1)).all()


def test_own_boxes_go_in_and_out_as_supervision_detections():
    xyxy = np.array([[0, 0, 10, 10], [20, 20, 30, 30]], np.float32)
    truth = sv.Detections(xyxy[:1], class_id=np.array([1]))
    seen = sv.Detections(xyxy, confidence=np.array([0.4, 0.2]), class_id=np.array([1, 0]))
    empty = sv.Detections.empty()
    predictor = cpviz.calibrate_boxes(
        [seen] * 20 + [empty], [truth] * 20 + [empty], classes=["bus", "car"]
    )
    retained = predictor.apply(seen)
    assert retained.xyxy.tolist() == [[0, 0, 10, 10]]
    assert retained.data["class_set"].tolist() == [[False, True]]
    assert retained.metadata["promise"] == predictor.promise()
    assert len(predictor.apply(empty)) == 0
    with pytest.raises(cpviz.CpvizError, match="or a pair of"):
        cpviz.calibrate_boxes([seen], [xyxy[:1]], classes=["bus", "car"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda p, m: (np.log(p), m), "softmax"),
        (lambda p, m: (p * np.nan, m), "add up to 1"),
        (lambda p, m: (p.transpose(0, 2, 3, 1), m), r"\(classes, h, w\)"),
        (lambda p, m: (p[0], m[0]), "map for each frame"),
        (lambda p, m: (p[..., 0, 0], m[:, 0]), r"\(images,\) class indices"),
        (lambda p, m: (p[..., 0, 0].tolist(), [0, 1]), "only 2 pair up"),
        (lambda p, m: (p, m[:, :5]), "do not fit"),
        (lambda p, m: (p, m[:5]), "only 5 pair up"),
        (lambda p, m: (p[:5], m), "only 5 pair up"),
        (lambda p, m: ([], []), "only 0 pair up"),
        (lambda p, m: (p, m % 4 + 7), "is not one of the 4 classes"),
        (lambda p, m: (p, m / 2), "whole class indices"),
    ],
)
def test_bad_maps_name_the_cause(maps, change, cause):
    with pytest.raises(cpviz.CpvizError, match=cause):
        cpviz.calibrate_probabilities(*change(*maps))


def test_a_ceiling_below_the_aim_is_seldom_called_guaranteed():
    box = np.array([[0, 0, 10, 10]], np.float32)
    found, missed, truth = (box, [[0.5]]), (box + 50, [[0.5]]), (box, [0])
    random, guaranteed = np.random.default_rng(0), 0
    for _ in range(40):
        seen = [found if draw < 0.88 else missed for draw in random.random(60)]
        guaranteed += cpviz.calibrate_boxes(seen, [truth] * 60, classes=["car"]).promise().holds
    assert guaranteed <= 4


def test_class_names_may_be_an_array_but_labels_must_be_indices():
    probabilities, names = np.full((30, 2), 0.5), np.array(["cat", "dog"])
    predictor = cpviz.calibrate_probabilities(probabilities, np.arange(30) % 2, classes=names)
    assert predictor.apply(probabilities).classes == ("cat", "dog")
    with pytest.raises(cpviz.CpvizError, match="indices, not names"):
        cpviz.calibrate_probabilities(probabilities, names.repeat(15))


def detected(class_id, confidence=0.9):
    box = np.array([[0, 0, 10, 10]], np.float32)
    return sv.Detections(box, confidence=np.array([confidence]), class_id=np.array([class_id]))


def test_detections_that_always_name_the_wrong_class_are_not_guaranteed():
    predictor = cpviz.calibrate_boxes([detected(0)] * 200, [detected(1)] * 200, classes=["a", "b"])
    assert predictor.promise().standing == "Unreachable"
    assert predictor.apply(detected(0)).class_id.tolist() == [0]


def test_apply_keeps_what_the_detections_carry_and_shows_its_threshold():
    predictor = cpviz.calibrate_boxes([detected(0, 0.5)] * 40, [detected(0)] * 40, classes=["car"])
    seen = sv.Detections(
        np.array([[0, 0, 2, 2], [1, 1, 3, 3], [2, 2, 4, 4]], np.float32),
        mask=np.eye(3, dtype=bool).repeat(3, 0).reshape(3, 3, 3),
        confidence=np.array([0.7, 0.1, 0.6]),
        class_id=np.zeros(3, int),
        tracker_id=np.array([7, 8, 9]),
        data={"speed": np.array([1.5, 2.5, 3.5])},
        metadata={"camera": "left"},
    )
    kept = predictor.apply(seen)
    assert (kept.tracker_id.tolist(), kept["speed"].tolist()) == ([7, 9], [1.5, 3.5])
    assert np.array_equal(kept.mask, seen.mask[[0, 2]]) and kept.metadata["camera"] == "left"
    assert kept.metadata["thresholds"] == predictor.thresholds()
    assert 0.45 < predictor.thresholds()["overall"] <= 0.5
