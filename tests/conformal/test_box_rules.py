from dataclasses import replace

import pytest
import torch

from cpviz.conformal.calibrator import calibrate
from cpviz.conformal.curves import risk_curve
from cpviz.conformal.grid import LOOSEST, NEVER, probability_level
from cpviz.conformal.rules.box_sets import BestMatch, BoxClassSets, BoxSets, Margins
from cpviz.conformal.summaries.boxes import EXCUSED, FALSE_ALARM, match_boxes, summarise_boxes
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.choices import Task
from cpviz.core.geometry import share_inside
from tests.conformal.simulated import evidence_of, for_boxes, objects, overall

CAR, FAR_CAR, VAN = [0, 0, 100, 100], [200, 0, 240, 40], [400, 0, 500, 100]
TRUTH = objects([CAR, FAR_CAR, VAN], [0, 0, 0], [False, False, True], [[600, 0, 700, 100]])
XYXY = torch.tensor([[5.0, 5, 95, 95], CAR, FAR_CAR, VAN, [610, 10, 630, 30], [800, 0, 900, 90]])
SCORES = torch.tensor([[0.9, 0], [0.8, 0], [0.3, 0.6], [0.7, 0], [0.7, 0], [0.2, 0]])
NOTHING = torch.zeros(0, 4), torch.zeros(0, 2)


def measured(rule, summary, cutoff):
    levels = probability_level(torch.tensor(cutoff)).expand(1, summary.frames, 1)
    return overall(rule.meter(summary)(levels))


def test_matching_follows_the_devkit():
    matching = match_boxes(XYXY, SCORES, TRUTH)
    assert matching.judged.tolist() == [0, 1]
    assert matching.entry.tolist() == probability_level(torch.tensor([0.9, 0.3])).tolist()
    assert matching.top_entry[1] == NEVER
    assert matching.box_match.tolist() == [
        0,
        FALSE_ALARM,
        FALSE_ALARM,
        EXCUSED,
        EXCUSED,
        FALSE_ALARM,
    ]


def test_a_class_set_covers_what_the_top_class_misses():
    summary = summarise_boxes(XYXY, SCORES, TRUTH)
    assert measured(for_boxes(BoxSets, 2), summary, 0.25) == pytest.approx(
        dict.fromkeys(("coverage", "coverage_pooled", "coverage_vehicles"), 1)
        | {"boxes_per_frame": 5, "false_boxes_per_frame": 2, "set_size": 1.2}
        | {"precision": 1 / 3, "recall": 1 / 2, "risk": 2 / 3}
    )
    assert measured(for_boxes(BestMatch, 2), summary, 0.25)["coverage"] == 0.5
    decision = for_boxes(BoxSets, 2).decide(XYXY, SCORES, probability_level(torch.tensor([0.25])))
    assert decision.retained.tolist() == [True] * 5 + [False]
    assert decision.sets[2].tolist() == [True, True]


def test_frames_without_objects_or_boxes():
    summary = Summary.join(
        [
            summarise_boxes(XYXY, SCORES, TRUTH),
            summarise_boxes(*NOTHING, TRUTH),
            summarise_boxes(XYXY, SCORES, objects([], [])),
            summarise_boxes(*NOTHING, objects([], [])),
        ]
    )
    figures = measured(for_boxes(BoxSets, 2), summary, 0.25)
    assert (figures["coverage"], figures["boxes_per_frame"]) == (0.5, 2.5)
    assert (
        calibrate(for_boxes(BoxSets, 2), evidence_of(for_boxes(BoxSets, 2), summary)).units.item()
        == 2
    )


def test_boxes_on_an_unlabelled_frame_are_not_false_alarms():
    assert (summarise_boxes(XYXY, SCORES, None)["box.match"] == EXCUSED).all()


def test_the_outer_box_contains_the_object():
    rule, summary = for_boxes(Margins, 2), Summary.join([summarise_boxes(XYXY, SCORES, TRUTH)] * 30)
    evidence = evidence_of(rule, summary)
    outer = rule.decide(
        XYXY, SCORES, calibrate(rule, evidence).levels([0.1], evidence.signals)[0][0, 0]
    )
    assert share_inside(torch.tensor([CAR]).float(), outer.outer_xyxy[:1]).item() == 1
    assert outer.outer_xyxy[0].tolist() == pytest.approx(CAR, abs=0.2)


def test_best_match_takes_the_higher_quantile_of_pooled_objects():
    rule = for_boxes(BestMatch, 2)
    frames = [
        summarise_boxes(XYXY[:1], torch.tensor([[score / 20, 0]]), objects([CAR], [0]))
        for score in range(1, 12)
    ]
    evidence = evidence_of(rule, Summary.join(frames))
    level = calibrate(rule, evidence).levels([0.2], evidence.signals)[0][0, 0, 0]
    assert level == probability_level(torch.tensor(3 / 20))


def test_objects_that_are_never_found_count_as_full_risk():
    summary = summarise_boxes(XYXY[:1], SCORES[:1], TRUTH)
    assert risk_curve(for_boxes(BoxSets, 2), [summary]).aurc == pytest.approx(0.5)


def test_an_ignored_object_excuses_its_own_class_only_and_low_boxes_are_not_judged():
    xyxy, scores = (
        torch.tensor([VAN, VAN, [800.0, 0, 900, 24]]),
        torch.tensor([[0.7, 0], [0, 0.7], [0.7, 0]]),
    )
    assert match_boxes(xyxy, scores, TRUTH).box_match.tolist() == [
        EXCUSED,
        FALSE_ALARM,
        FALSE_ALARM,
    ]
    assert match_boxes(xyxy, scores, replace(TRUTH, least_height=25)).box_match[2] == EXCUSED
    assert match_boxes(xyxy, scores, TRUTH, unlabelled=[1]).box_match[1] == EXCUSED


def test_a_score_of_zero_never_enters_a_set():
    rule, wrong_class = for_boxes(BoxSets, 2), torch.tensor([[0, 0.9]])
    assert match_boxes(XYXY[:1], wrong_class, TRUTH).entry[0] == NEVER
    assert rule.decide(XYXY[:1], wrong_class, torch.tensor([LOOSEST])).sets.tolist() == [[0, 1]]


def test_crowds_part_pooled_coverage_from_the_mean_over_frames():
    crowd = objects([[50 * at, 200, 50 * at + 40, 300] for at in range(30)], [0] * 30)
    found = summarise_boxes(XYXY[:1], SCORES[:1], objects([CAR], [0]))
    summary = Summary.join([found] * 19 + [summarise_boxes(*NOTHING, crowd)])
    figures = measured(for_boxes(BoxSets, 2), summary, 0.5)
    assert (figures["coverage"], figures["coverage_pooled"]) == pytest.approx((0.95, 19 / 49))


@pytest.mark.parametrize("kind", [BoxSets, BoxClassSets])
@pytest.mark.parametrize(("with_people", "own_threshold"), [(35, True), (20, False)])
def test_people_get_their_own_threshold_given_enough_frames(kind, with_people, own_threshold):
    rule = kind(Task.DETECTION, ["car", "person"], ["vehicles", "people"])
    xyxy, scores = (
        torch.tensor([CAR, FAR_CAR, VAN]).float(),
        torch.tensor([[0.9, 0], [0, 0.2], [0.5, 0]]),
    )
    both, car = (
        summarise_boxes(xyxy, scores, objects([CAR, FAR_CAR][:n], [0, 1][:n])) for n in (2, 1)
    )
    evidence = evidence_of(rule, summary := Summary.join([both] * with_people + [car] * 400))
    thresholds = calibrate(rule, evidence)
    levels = thresholds.levels([0.1], evidence.signals)[0]
    assert rule.decide(xyxy, scores, levels[0, 0]).retained.tolist() == [True, own_threshold, False]
    assert ("people" in [each.name for each in thresholds.reach(0.1).fallback]) != own_threshold
    figures = overall(rule.meter(summary)(levels))
    assert (figures["coverage_people"], figures["boxes_per_frame"]) == (
        own_threshold,
        1 + own_threshold,
    )
