import pytest
import torch

from cpviz.conformal.curves import risk_curve
from cpviz.conformal.grid import NEVER, probability_level
from cpviz.conformal.rules.box_sets import BestMatch, BoxSets, Margins
from cpviz.conformal.summaries.boxes import EXCUSED, FALSE_ALARM, match_boxes, summarise_boxes
from cpviz.conformal.summaries.summary import Summary
from cpviz.conformal.thresholds import calibrate
from cpviz.core.geometry import share_inside
from tests.conformal.simulated import evidence_of, objects, overall

CAR, FAR_CAR, VAN = [0, 0, 100, 100], [200, 0, 240, 40], [400, 0, 500, 100]
TRUTH = objects([CAR, FAR_CAR, VAN], [0, 0, 0], [False, False, True], [[600, 0, 700, 100]])
XYXY = torch.tensor([[5.0, 5, 95, 95], CAR, FAR_CAR, VAN, [610, 10, 630, 30], [800, 0, 900, 90]])
SCORES = torch.tensor([[0.9, 0], [0.8, 0], [0.3, 0.6], [0.7, 0], [0.7, 0], [0.2, 0]])
NOTHING = torch.zeros(0, 4), torch.zeros(0, 2)


def measured(rule, summary, cutoff):
    levels = probability_level(torch.tensor(cutoff)).expand(1, summary.frames, 1)
    return overall(rule.meter(summary)(torch.arange(summary.frames), levels))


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
    assert measured(BoxSets(), summary, 0.25) == pytest.approx(
        {"coverage": 1, "boxes_per_frame": 5, "set_size": 1.2, "precision": 1 / 3, "risk": 2 / 3}
    )
    assert measured(BestMatch(), summary, 0.25)["coverage"] == 0.5
    decision = BoxSets().decide(XYXY, SCORES, probability_level(torch.tensor([0.25])))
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
    figures = measured(BoxSets(), summary, 0.25)
    assert (figures["coverage"], figures["boxes_per_frame"]) == (0.5, 2.5)
    assert calibrate(BoxSets(), evidence_of(BoxSets(), summary)).units.item() == 2


def test_boxes_on_an_unlabelled_frame_are_not_false_alarms():
    assert (summarise_boxes(XYXY, SCORES, None)["box.match"] == EXCUSED).all()


def test_the_outer_box_contains_the_object():
    rule, summary = Margins(), Summary.join([summarise_boxes(XYXY, SCORES, TRUTH)] * 30)
    evidence = evidence_of(rule, summary)
    outer = rule.decide(
        XYXY, SCORES, calibrate(rule, evidence).levels([0.1], evidence.signals)[0, 0]
    )
    assert share_inside(torch.tensor([CAR]).float(), outer.outer_xyxy[:1]).item() == 1
    assert outer.outer_xyxy[0].tolist() == pytest.approx(CAR, abs=0.2)


def test_best_match_takes_the_higher_quantile_of_pooled_objects():
    rule = BestMatch()
    frames = [
        summarise_boxes(XYXY[:1], torch.tensor([[score / 20, 0]]), objects([CAR], [0]))
        for score in range(1, 12)
    ]
    evidence = evidence_of(rule, Summary.join(frames))
    level = calibrate(rule, evidence).levels([0.2], evidence.signals)[0, 0, 0]
    assert level == probability_level(torch.tensor(3 / 20))


def test_objects_that_are_never_found_count_as_full_risk():
    summary = summarise_boxes(XYXY[:1], SCORES[:1], TRUTH)
    assert risk_curve(BoxSets(), [summary]).aurc == pytest.approx(0.5)
