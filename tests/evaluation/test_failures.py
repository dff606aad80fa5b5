from dataclasses import replace

import PIL.Image
import pytest
import torch

from cpviz.analysis import failures as module
from cpviz.analysis.failures import Ranking, hunt_failures
from cpviz.conformal.grid import entropy_level
from cpviz.conformal.rules.box_sets import BestMatch
from cpviz.conformal.rules.entropy import Entropy
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.data.layouts import open_dataset
from cpviz.evaluation.evaluation import evaluate
from cpviz.evaluation.inspection import Inspection
from cpviz.scoring.scorer import Shot
from cpviz.weather import Weather
from tests.evaluation.experiments import experiment
from tests.evaluation.mistaken import (
    CAR,
    CLASSES,
    ROAD,
    SAID,
    SKY,
    TRUTH,
    box_mistakes,
    failures_of,
    pixel_mistakes,
)
from tests.streets import write_streets


def numbered(ranked):
    return [(int(entry.name[-3:]), round(value, 5)) for entry, value in ranked]


@pytest.mark.parametrize(
    ("ranking", "name", "expected"),
    [
        (Ranking.SILENT, None, [(1, 0.5), (0, 0.25)]),
        (Ranking.SILENT, "car", [(0, 0.25)]),
        (Ranking.SILENT, "road", []),
        (Ranking.MISSED, None, [(1, 0.75), (0, 0.25)]),
        (Ranking.MISSED, "car", [(0, 0.25), (1, 0.25)]),
        (Ranking.ABSTAINED, None, [(0, 0.25), (1, 0.25)]),
        (Ranking.ABSTAINED, "car", [(1, 0.25)]),
    ],
)
def test_frames_are_ranked_by_their_pixels(ranking, name, expected):
    assert numbered(failures_of(pixel_mistakes()).ranked(ranking, name)) == expected


def test_an_entropy_rule_abstains_by_entropy():
    level = int(entropy_level(torch.tensor(0.6), 3))
    found = failures_of(
        pixel_mistakes(rule=Entropy(Task.SEGMENTATION, CLASSES, ["static"] * 3), level=level)
    )
    assert numbered(found.ranked(Ranking.ABSTAINED)) == [(0, 0.25), (1, 0.25)]
    assert numbered(found.ranked(Ranking.MISSED)) == [(1, 0.75), (0, 0.5)]


def test_damage_is_what_was_kept_and_right_in_clear_weather():
    perfect = pixel_mistakes([[ROAD, ROAD, CAR, CAR], [SKY, SKY, SKY, CAR]])
    found = failures_of(pixel_mistakes(), in_clear=perfect)
    assert numbered(found.ranked(Ranking.DAMAGE)) == [(1, 0.75), (0, 0.5)]
    assert numbered(found.ranked(Ranking.DAMAGE, "sky")) == [(1, 0.5)]
    assert failures_of(perfect, in_clear=pixel_mistakes()).ranked(Ranking.DAMAGE) == []


def test_without_labels_only_abstention_is_known():
    pixels = failures_of(pixel_mistakes(truth=[[-1] * 4] * 2))
    assert pixels.rankings == [Ranking.ABSTAINED]
    assert numbered(pixels.ranked(Ranking.ABSTAINED, "road")) == [(0, 0.25), (1, 0.25)]
    boxes = failures_of(box_mistakes(labelled=False))
    assert (boxes.labelled, numbered(boxes.ranked(Ranking.ABSTAINED))) == (False, [(0, 1)])


def test_the_confusion_of_pixels_leads_to_frames():
    found = failures_of(pixel_mistakes())
    assert found.confusion[["class", "said", "count", "frames", "right"]].values.tolist() == [
        ["road", "road", 2, 1, True],
        ["sky", "road", 2, 1, False],
        ["sky", "sky", 1, 1, True],
        ["car", "road", 2, 2, False],
        ["car", "car", 1, 1, True],
    ]
    assert found.confusion["share"].tolist() == pytest.approx([1, 2 / 3, 1 / 3, 2 / 3, 1 / 3])
    assert numbered(found.confused("car", "road")) == [(0, 1), (1, 1)]
    assert found.confused("road", "car") == found.confused("", "") == []


def test_each_object_has_one_outcome():
    found = failures_of(box_mistakes())
    assert found.confusion[["class", "said", "right"]].values.tolist() == [
        ["car", "Found", True],
        ["car", "Score too low", False],
        ["person", "Found as second choice", True],
        ["person", "No box", False],
    ]
    assert found.missed_objects()["size"].tolist() == [170, 100]
    assert found.missed_objects("car")[["left", "bottom"]].values.tolist() == [[200, 100]]
    amounts = {each: found.ranked(each)[0][1] for each in found.rankings}
    assert amounts == {Ranking.SILENT: 2, Ranking.MISSED: 2, Ranking.ABSTAINED: 1}


def test_the_papers_rule_has_no_second_choice():
    assert failures_of(box_mistakes(BestMatch)).missed_objects()["size"].tolist() == [
        170,
        100,
        30,
    ]


def test_objects_are_sliced_by_class_size_and_occlusion():
    slices = failures_of(box_mistakes()).slices
    assert slices[["by", "slice", "coverage", "items"]].values.tolist() == [
        ["class", "car", 0.5, 2],
        ["class", "person", 0.5, 2],
        ["size", "under 40 px tall", 1, 1],
        ["size", "40 to 80 px tall", 1, 1],
        ["size", "80 to 160 px tall", 0, 1],
        ["size", "over 160 px tall", 0, 1],
        ["occlusion", "fully visible", 0.5, 2],
        ["occlusion", "partly hidden", 1, 1],
        ["occlusion", "largely hidden", 0, 1],
    ]


def test_a_slice_of_few_frames_is_never_the_worst():
    said, truth = [SAID[0]] * 10 + [[ROAD] * 4], [TRUTH[0]] * 10 + [[1] * 4]
    found = failures_of(pixel_mistakes(said, truth))
    assert found.slices.set_index("slice").loc["sky", "coverage"] == 0
    assert found.worst_slices.iloc[0].tolist() == ["class", "car", 0.5, 10, 10]


@pytest.mark.parametrize("task", [Task.SEGMENTATION, Task.DETECTION])
def test_a_hunt_agrees_with_each_frames_own_figures(task, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_FRAMES_AT_ONCE", 3)
    folder = write_streets(tmp_path, 11, first=0)
    PIL.Image.new("L", (5, 5)).save(folder / "training/semantic/000004_10.png")
    data, fog = open_dataset(folder), Weather("fog", 2)
    evaluation = evaluate(experiment(data, task, splits=0))
    scorer, stored = evaluation.sample.scorers[0], evaluation.calibration
    *_, found = hunt_failures(scorer, data, None, fog, stored, 0.5)
    with pytest.raises(CpvizError, match=r"No frame of.*000004_10"):
        list(
            hunt_failures(scorer, replace(data, entries=data.entries[4:5]), None, fog, stored, 0.5)
        )
    fitted = task is Task.SEGMENTATION
    assert (found.scored, found.omissions.excluded, len(found.omissions.skipped)) == (
        10 - fitted,
        fitted,
        1,
    )
    assert Ranking.DAMAGE in found.rankings
    ranked = found.ranked(Ranking.MISSED)
    assert ranked
    for entry, missed in ranked:
        shot = Shot(entry, fog)
        figures = Inspection.of(scorer.scored(shot), stored).metrics([0.5])
        assert missed == pytest.approx(1 - float(figures["coverage"]), abs=1e-5)
