import numpy as np
import pytest
import torch

from cpviz.conformal.calibrator import calibrate
from cpviz.conformal.curves import risk_curve
from cpviz.conformal.grid import LOOSEST, entropy_cutoff
from cpviz.conformal.rules.entropy import Abstain, Entropy
from cpviz.conformal.rules.pixel_rule import PixelRule
from cpviz.conformal.rules.pixel_sets import Aps, ClassSets, Naive, Raps, Sets
from cpviz.conformal.shift.methods import Signals
from cpviz.conformal.summaries.pixels import read_tally, summarise_pixels
from cpviz.conformal.summaries.scores import Score, class_levels, pixel_entropy, top_class
from cpviz.conformal.summaries.summary import Summary
from tests.conformal.simulated import (
    evidence_of,
    for_pixels,
    noisy_pixels,
    overall,
)

RULES = {
    "sets": for_pixels(Sets),
    "class-sets": for_pixels(ClassSets),
    "aps": for_pixels(Aps),
    "raps": for_pixels(Raps),
    "abstain": for_pixels(Abstain),
    "entropy": for_pixels(Entropy),
}


def calibrated(rule, probabilities, truth, alpha=0.1):
    summary = summarise_pixels(probabilities, truth, tuple(Score))
    evidence = evidence_of(rule, summary)
    calibration = calibrate(rule, evidence)
    return summary, calibration, calibration.levels([alpha], evidence.signals)[0]


def frame_mean(hit, counted):
    shares = (hit & counted).sum((1, 2)) / counted.sum((1, 2))
    return float(shares.nanmean())


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_figures_from_summaries_equal_those_from_the_pixels(rule):
    probabilities, truth = noisy_pixels()
    summary, _, levels = calibrated(rule, probabilities, truth)
    figures = overall(rule.meter(summary)(levels))
    decision = rule.decide(probabilities, levels[0])
    covered, labelled = decision.sets.gather(1, truth.clamp(min=0)[:, None])[:, 0], truth >= 0
    expected = {
        "coverage": frame_mean(covered, labelled),
        "coverage_static": frame_mean(covered, labelled & (truth < 2)),
        "coverage_dynamic": frame_mean(covered, truth >= 2),
        "coverage_people": frame_mean(covered, truth == 3),
        "coverage_pooled": float(covered[labelled].float().mean()),
        "kept": float((~decision.abstained).float().mean()),
        "abstained": float(decision.abstained.float().mean()),
        "kept_labelled": frame_mean(~decision.abstained, labelled),
        "silent_errors": frame_mean(~decision.abstained & (decision.top != truth), labelled),
    }
    expected["risk"] = expected["silent_errors"] / expected["kept_labelled"]
    if isinstance(rule, Sets):
        sizes = (decision.sets.sum(1) * labelled).sum((1, 2)) / labelled.sum((1, 2))
        expected["set_size"] = float(sizes.mean())
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert 0.05 < expected["kept"] < 0.95
    _, regions, shares = rule.meter(summary)(levels)
    assert [float(shares[0, regions.of_class == at].mean()) for at in range(4)] == pytest.approx(
        [frame_mean(covered, truth == index) for index in range(4)], abs=1e-5
    )


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_the_viewers_bits_are_the_rules_decisions(rule):
    probabilities, truth = noisy_pixels()
    _, thresholds, _ = calibrated(rule, probabilities, truth)
    levels = thresholds.levels([0.01, 0.05, 0.1, 0.3], Signals(torch.zeros(1)))[0, :, 0]
    pixels = probabilities[0].flatten(1)
    expected = PixelRule.abstention_bits(rule, pixels, levels)
    assert np.array_equal(rule.abstention_bits(pixels, levels), expected)
    assert len(set(expected)) > 2


def test_the_lattice_estimates_cost_closely_on_large_frames():
    probabilities, truth = noisy_pixels(20, (150, 200))
    rule = RULES["sets"]
    summary, _, levels = calibrated(rule, probabilities, truth)
    sizes = rule.decide(probabilities, levels[0]).sets.sum(1)[truth >= 0].float()
    figures = overall(rule.meter(summary)(levels))
    assert figures["set_size"] == pytest.approx(float(sizes.mean()), abs=0.015)


def test_a_batch_is_summarised_as_its_frames_are():
    probabilities, truth = noisy_pixels(3)
    singly = Summary.join([summarise_pixels(probabilities[[at]], truth[[at]]) for at in range(3)])
    for name, column in summarise_pixels(probabilities, truth).columns.items():
        torch.testing.assert_close(singly[name], column)


def test_the_confusion_table_counts_wrong_pixels():
    probabilities = torch.tensor([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7], [0.1, 0.1, 0.8]]).T
    summary = summarise_pixels(probabilities[None, :, None], torch.tensor([[[0, 1, -1]]]))
    assert [column.tolist() for column in read_tally(summary, "confusion")] == [[0], [1], [2], [1]]


def test_ties_go_to_the_first_class_as_in_argmax():
    probabilities = torch.tensor([[[0.2, 0.5], [0.4, 0.5], [0.4, 0.0]]])
    top, entropy = top_class(probabilities), pixel_entropy(probabilities)
    assert top.tolist() == [[1, 0]]
    assert float(entropy[0, 1]) == pytest.approx(np.log(2))


def test_the_papers_rule_is_the_higher_quantile_of_pooled_entropies():
    probabilities, truth = noisy_pixels()
    _, _, levels = calibrated(RULES["entropy"], probabilities, truth)
    entropies = torch.special.entr(probabilities).sum(1)[truth >= 0]
    exact, level = np.quantile(entropies, 0.9, method="higher"), levels[0, 0, 0]
    assert entropy_cutoff(level - 1, 4) < exact <= entropy_cutoff(level, 4)


def test_a_rare_class_falls_back_to_its_group_and_is_marked():
    probabilities, truth = noisy_pixels()
    truth[3:][truth[3:] == 3] = -1
    _, calibration, levels = calibrated(RULES["class-sets"], probabilities, truth)
    reach = calibration.reach(0.1)
    assert ([each.name for each in reach.fallback], reach.unmet) == (["people", "person"], ())
    assert levels[0, 0, -1] == levels[0, 0, 2] < LOOSEST


@pytest.mark.parametrize("frames_with_road_users", [0, 3])
def test_a_rare_group_falls_back_and_is_named(frames_with_road_users):
    probabilities, truth = noisy_pixels()
    rest = truth[frames_with_road_users:]
    rest[rest >= 2] = -1
    _, calibration, levels = calibrated(RULES["sets"], probabilities, truth)
    fallback = [each.name for each in calibration.reach(0.1).fallback]
    assert fallback == ["dynamic", "vehicles", "people"]
    assert levels[0, 0, 4] == levels[0, 0, 0] < LOOSEST


def test_naive_sets_stop_once_they_hold_the_mass():
    probabilities = torch.tensor([0.6, 0.25, 0.1, 0.05])[None, :, None, None]
    rule = for_pixels(Naive)
    _, _, levels = calibrated(rule, probabilities, torch.zeros(1, 1, 1).long(), alpha=0.2)
    assert rule.decide(probabilities, levels[0]).sets.flatten().tolist() == [1, 1, 0, 0]


def test_raps_penalises_ranks_past_the_free_ones():
    probabilities = torch.tensor([1.0] + [0.0] * 19)
    aps, raps = (class_levels(probabilities, score) for score in (Score.APS, Score.RAPS))
    assert aps[1:].unique().numel() == raps[1:5].unique().numel() == 1
    assert (raps[4:].diff() > 0).all()


def test_aurc_matches_the_sorted_definition():
    probabilities, truth = noisy_pixels(10, (40, 40))
    truth = truth.clamp(min=0)
    order = torch.special.entr(probabilities).sum(1).flatten().argsort()
    wrong = (probabilities.argmax(1) != truth).flatten()[order]
    exact = float((wrong.cumsum(0) / torch.arange(1, len(wrong) + 1)).mean())
    curve = risk_curve(RULES["sets"], [summarise_pixels(probabilities, truth)])
    assert curve.aurc == pytest.approx(exact, abs=2e-3)
    assert (float(curve.x[-1]), float(curve.risk[-1])) == pytest.approx((1, wrong.numpy().mean()))
