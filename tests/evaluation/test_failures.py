from dataclasses import replace

import pandas as pd
import PIL.Image
import pytest
import torch

from cpviz.analysis import failures as module
from cpviz.analysis.facets import Facet
from cpviz.analysis.failures import Ranking, hunt_failures
from cpviz.conformal.grid import entropy_level
from cpviz.conformal.rules.box_sets import BestMatch
from cpviz.conformal.rules.entropy import Entropy
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.data.layouts import open_dataset
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.running import evaluate
from cpviz.scoring.scorer import Shot
from cpviz.weather import Weather
from tests.evaluation.experiments import experiment
from tests.evaluation.mistaken import (
    CAR,
    CLASSES,
    ROAD,
    SKY,
    box_mistakes,
    failures_of,
    mistakes_of,
    objects_of,
    pixel_mistakes,
)
from tests.streets import write_streets


def only(found, name=None, **more):
    chosen = {"class": name, **more}
    return found.where({Facet(facet): each for facet, each in chosen.items() if each})


def numbered(ranked):
    return [(int(entry.name[-3:]), round(value, 5)) for entry, value in ranked]


@pytest.mark.parametrize(
    ("ranking", "name", "expected"),
    [
        (Ranking.SILENT, None, [(1, 0.5), (0, 0.25)]),
        (Ranking.SILENT, "car", [(0, 0.5)]),
        (Ranking.SILENT, "road", []),
        (Ranking.MISSED, None, [(1, 0.75), (0, 0.25)]),
        (Ranking.MISSED, "car", [(1, 1), (0, 0.5)]),
        (Ranking.ABSTAINED, None, [(0, 0.25), (1, 0.25)]),
        (Ranking.ABSTAINED, "car", [(1, 1)]),
    ],
)
def test_frames_are_ranked_by_the_share_of_the_chosen_pixels(ranking, name, expected):
    assert numbered(only(failures_of(pixel_mistakes()), name).ranked(ranking)) == expected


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
    assert numbered(only(found, "sky").ranked(Ranking.DAMAGE)) == [(1, 0.66667)]
    assert failures_of(perfect, in_clear=pixel_mistakes()).ranked(Ranking.DAMAGE) == []


def test_without_labels_only_abstention_is_known():
    pixels = failures_of(pixel_mistakes(truth=[[-1] * 4] * 2))
    assert pixels.rankings == [Ranking.ABSTAINED]
    assert numbered(only(pixels, "road").ranked(Ranking.ABSTAINED)) == [(0, 0.33333), (1, 0.33333)]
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
    regions = only(found, "car", outcome="road").missed
    assert regions[["frame", "lost"]].values.tolist() == [[0, 0.5], [1, 1]]
    assert only(found, "road", outcome="car").missed.empty
    assert found.listed(found.missed)[["name", "outcome"]].values.tolist() == [
        ["sky", "road"],
        *[["car", "road"]] * 2,
    ]


def test_each_object_has_one_outcome():
    found = failures_of(box_mistakes())
    assert found.confusion[["class", "said", "right"]].values.tolist() == [
        ["car", "Found", True],
        ["car", "Score too low", False],
        ["person", "Found as second choice", True],
        ["person", "No box", False],
    ]
    assert found.missed["size"].tolist() == [170, 100]
    assert only(found, "car").missed[["left", "bottom"]].values.tolist() == [[200, 100]]
    amounts = {each: found.ranked(each)[0][1] for each in found.rankings}
    assert amounts == {Ranking.SILENT: 2, Ranking.MISSED: 2, Ranking.ABSTAINED: 1}


def test_the_papers_rule_has_no_second_choice():
    assert failures_of(box_mistakes(BestMatch)).missed["size"].tolist() == [
        170,
        100,
        30,
    ]


def test_objects_are_sliced_by_what_the_labels_tell():
    found = failures_of(box_mistakes())
    slices = pd.concat(found.slices(by) for by in found.options if by is not Facet.OUTCOME)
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
        ["distance", "within 15 m", 1, 1],
        ["distance", "15 to 30 m away", 0, 1],
        ["distance", "30 to 50 m away", 1, 1],
        ["condition", "fog", 0.5, 4],
    ]


def test_a_class_has_its_mean_over_frames_beside_its_pooled_pixels():
    car = failures_of(pixel_mistakes()).slices(Facet.CLASS).set_index("slice").loc["car"]
    assert (car["coverage"], car["pooled"]) == pytest.approx((1 / 4, 1 / 3))


CAR_BOX, BESIDE, ELSEWHERE = [0, 0, 100, 100], [60, 0, 160, 100], [300, 0, 400, 100]
SURE, FAINT, PERSON = [0.9, 0], [0.1, 0], [0.1, 0.8]


@pytest.mark.parametrize(
    ("boxes", "scores", "missed", "false"),
    [
        ([], [], ["No box"], []),
        ([CAR_BOX], [FAINT], ["Score too low"], []),
        ([CAR_BOX], [PERSON], ["Wrong class"], ["Wrong class"]),
        ([BESIDE, CAR_BOX], [SURE, FAINT], ["Badly placed"], ["Badly placed"]),
        ([BESIDE], [PERSON], ["No box"], ["Nothing there"]),
        ([CAR_BOX, CAR_BOX, ELSEWHERE], [SURE] * 3, [], ["Duplicate", "Nothing there"]),
    ],
)
def test_each_failure_says_why(boxes, scores, missed, false):
    found = failures_of(mistakes_of(boxes, scores, objects_of([CAR_BOX], [0])))
    assert found.facets(found.missed)[Facet.OUTCOME].tolist() == missed
    assert found.facets(found.false_boxes)[Facet.OUTCOME].tolist() == false


def test_a_neighbours_box_is_not_badly_placed():
    found = failures_of(mistakes_of([BESIDE], [SURE], objects_of([CAR_BOX, BESIDE], [0, 0])))
    assert found.listed(found.missed)[["outcome", "left"]].values.tolist() == [["No box", 0]]


@pytest.mark.parametrize(
    ("chosen", "missed", "false"),
    [
        ({}, [400, 200], [600, 100]),
        ({"name": "person"}, [400], [600]),
        ({"size": "80 to 160 px tall"}, [200], [600]),
        ({"occlusion": "partly hidden"}, [], [100]),
        ({"distance": "15 to 30 m away", "name": "car"}, [200], []),
        ({"outcome": "Wrong class"}, [], [100]),
        ({"outcome": "No box", "condition": "fog"}, [400], []),
        ({"condition": "sun"}, [], []),
    ],
)
def test_crops_rankings_and_tables_follow_one_filter(chosen, missed, false):
    found = only(failures_of(box_mistakes()), **chosen)
    for rows, ranking, lefts in (
        (found.missed, Ranking.MISSED, missed),
        (found.false_boxes, Ranking.SILENT, false),
    ):
        assert found.listed(rows)["left"].tolist() == lefts
        assert sum(count for _, count in found.ranked(ranking)) == len(lefts)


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
