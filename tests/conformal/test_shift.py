"""Worked examples, small enough to check with a pencil."""

import pytest
import torch

from cpviz.conformal.calibrator import Evidence, calibrate
from cpviz.conformal.grid import probability_cutoff, probability_level
from cpviz.conformal.rules.box_sets import BoxSets
from cpviz.conformal.rules.entropy import Abstain, Entropy
from cpviz.conformal.rules.pixel_sets import ClassSets, Sets
from cpviz.conformal.shift.density_ratio import density_ratio, fit_density_ratio
from cpviz.conformal.shift.difficulty import Looks
from cpviz.conformal.shift.methods import Signals
from cpviz.conformal.shift.online import STEP, OnlineThreshold
from cpviz.conformal.summaries.boxes import summarise_boxes
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.choices import Shift, Task
from cpviz.core.errors import CpvizError
from tests.conformal.simulated import (
    evidence_of,
    for_boxes,
    for_pixels,
    noisy_pixels,
    objects,
    overall,
)

TRUE_SCORES = torch.tensor([0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45])
PAIR = for_pixels(Sets, ["static"] * 2)


def nine_frames(task):
    """A rule, and nine frames whose true class scores TRUE_SCORES."""
    if task == "detection":
        box, truth = torch.tensor([[0.0, 0, 9, 9]]), objects([[0, 0, 9, 9]], [0])
        summaries = [summarise_boxes(box, score.view(1, 1), truth) for score in TRUE_SCORES]
        return for_boxes(BoxSets), Summary.join(summaries)
    side = 3 if task == "segmentation" else 1
    maps = torch.stack([TRUE_SCORES, 1 - TRUE_SCORES], 1)[..., None, None].repeat(1, 1, side, side)
    return PAIR, summarise_pixels(maps, torch.zeros(9, side, side).long())


def cutoffs(task, shift, calibration_losses, test_losses, alpha=0.2, **signals):
    rule, summary = nine_frames(task)
    evidence = evidence_of(
        rule, summary, reconstruction=torch.tensor(calibration_losses), **signals
    )
    test = Signals(torch.zeros(len(test_losses)), reconstruction=torch.tensor(test_losses))
    return probability_cutoff(
        calibrate(rule, evidence, shift, tests=[test]).levels([alpha], test)[0][0, :, 0]
    )


def just_below(value, bins=1):
    return pytest.approx(value * (1 - 0.024 * bins), rel=0.026 * bins)


TASKS = pytest.mark.parametrize("task", ["segmentation", "detection", "classification"])


@TASKS
def test_rlscp_divides_the_threshold_by_the_relative_loss(task):
    # Split conformal takes the ⌊0.2 × 10⌋ = 2nd lowest score, 0.1. RL = 6 / 2.
    assert cutoffs(task, Shift.RLSCP, [2.0] * 9, [6.0] * 4)[0] == just_below(0.1 / 3, bins=2)


@TASKS
def test_the_loss_on_patches_counts_in_its_own_units_even_when_it_falls(task):
    found = cutoffs(task, Shift.RLSCP, [9.0] * 9, [6.0] * 4, of_patches=torch.ones(9).bool())
    assert found[0] == just_below(0.1 / 6, bins=2)


@TASKS
def test_rlscp_does_nothing_when_the_loss_falls(task):
    plain = cutoffs(task, Shift.NONE, [2.0] * 9, [0.5] * 4)
    assert plain[0] == just_below(0.1)
    assert torch.equal(cutoffs(task, Shift.RLSCP, [2.0] * 9, [0.5] * 4), plain)


@TASKS
def test_wqlcp_weighs_frames_by_their_loss(task):
    # Of the total weight 40, 20% may be missed: the four lightest frames and no more.
    losses = [1.0, 1, 1, 1, 6, 6, 8, 8, 8]
    assert cutoffs(task, Shift.WQLCP, losses, [8.0] * 4)[0] == just_below(0.25)
    assert cutoffs(task, Shift.WQLCP, losses, [16.0] * 4)[0] == just_below(0.125, bins=2)


def test_sscp_loosens_each_frame_by_its_own_error():
    usual, twice = cutoffs("classification", Shift.SSCP, [2.0] * 9, [2.0, 4.0])
    assert (usual, twice) == (just_below(0.1), just_below(0.1**2, bins=3))


def test_the_density_ratio_of_two_gaussians():
    random = torch.Generator().manual_seed(0)
    calibration, test = torch.randn(2, 4000, 1, generator=random)
    state = fit_density_ratio(calibration, test + 1)
    points = torch.tensor([[-1.0], [0.5], [2.0]])
    torch.testing.assert_close(
        density_ratio(state, points), (points[:, 0] - 0.5).exp(), rtol=0.12, atol=0
    )


def test_weighted_is_the_weighted_quantile_with_the_test_points_mass():
    rule, summary = nine_frames("classification")
    evidence = evidence_of(rule, summary, embedding=torch.linspace(0, 1, 9)[:, None])
    test = Signals(torch.zeros(3), torch.tensor([[0.2], [0.9], [9.0]]))
    calibration = calibrate(rule, evidence, Shift.WEIGHTED, tests=[test])
    weights, masses = (
        density_ratio(calibration.states[0], each.embedding) for each in (evidence.signals, test)
    )
    expected = []
    for mass in masses:
        covered = weights.flip(0).cumsum(0) / (weights.sum() + mass)
        enough = TRUE_SCORES.flip(0)[covered >= 0.7]
        expected.append(enough[0] if len(enough) else torch.tensor(0.0))
    assert (
        calibration.levels([0.3], test)[0].flatten().tolist()
        == probability_level(torch.stack(expected)).tolist()
    )
    assert expected[0] > 0 == expected[2]


def test_online_recovers_from_a_shift_within_its_bound():
    rule, alpha = for_pixels(Sets), 0.1
    calibration = calibrate(rule, evidence_of(rule, summarise_pixels(*noisy_pixels(signal=4))))
    storm = summarise_pixels(*noisy_pixels(100, seed=1, signal=1))
    evidence, meter = evidence_of(rule, storm), rule.meter(storm)
    fixed = overall(meter(calibration.levels([alpha], evidence.signals)[0]))
    online = overall(
        meter(OnlineThreshold(calibration, [alpha]).follow(*evidence.losses, evidence.signals))
    )
    assert fixed["coverage"] < 0.7
    assert 1 - alpha - (alpha + STEP) / (STEP * 100) <= online["coverage"] < 0.97


def test_online_keeps_a_class_whose_working_alpha_falls_below_what_can_be_certified():
    rule = for_pixels(ClassSets, ["static"] * 4)
    calibration = calibrate(rule, evidence_of(rule, summarise_pixels(*noisy_pixels(signal=5))))
    probabilities, truth = noisy_pixels(200, seed=1, signal=5)
    # One small class becomes all but invisible.
    truth[:, 1:][truth[:, 1:] == 3] = -1
    probabilities[:, 3] *= 1e-4
    storm = summarise_pixels(probabilities / probabilities.sum(1, keepdim=True), truth)
    levels = OnlineThreshold(calibration, [0.1]).follow(
        rule.losses(storm), Signals(torch.zeros(200))
    )
    _, regions, covered = rule.meter(storm)(levels)
    assert covered[0, regions.of_class == 3].mean() >= 0.9 - (0.1 + STEP) / (STEP * 190)


@pytest.mark.parametrize(
    ("rule", "shift", "confidence", "cause"),
    [
        (for_pixels(Entropy), Shift.ADAPTIVE, None, "as published"),
        (for_pixels(Abstain), Shift.RLSCP, None, "scales probabilities"),
        (for_pixels(Sets), Shift.WQLCP, 0.9, "no guarantee"),
        (for_pixels(Sets), Shift.NONE, 90, "between 0 and 1"),
    ],
)
def test_combinations_without_a_meaning_are_refused(rule, shift, confidence, cause):
    with pytest.raises(CpvizError, match=cause):
        calibrate(rule, evidence_of(rule, summarise_pixels(*noisy_pixels(3))), shift, confidence)


def test_adaptive_serves_its_worst_condition_and_spares_easy_frames():
    rule = for_pixels(Sets)
    clear, storm = (summarise_pixels(*noisy_pixels(signal=signal)) for signal in (4, 2))
    both = evidence_of(rule, Summary.join([clear, storm]), difficulty=torch.arange(80) // 40 * 30.0)
    evidence = Evidence(both.losses, both.signals, torch.arange(80) % 40, torch.arange(80) // 40)
    levels = calibrate(rule, evidence, Shift.ADAPTIVE).levels([0.1], both.signals)[0][0]
    in_storm = calibrate(rule, evidence_of(rule, storm)).levels([0.1], both.signals)[0][0]
    assert torch.equal(levels[40], in_storm[0])
    assert torch.equal(levels[0], in_storm[0] - 30)


def test_weather_that_hides_objects_is_marked_and_does_not_flood_clear_frames():
    rule, clear = nine_frames("detection")
    blind = summarise_boxes(torch.zeros(0, 4), torch.zeros(0, 1), objects([[0, 0, 9, 9]], [0]))
    both = evidence_of(rule, Summary.join([clear, *[blind] * 9]))
    evidence = Evidence(both.losses, both.signals, torch.arange(18) % 9, torch.arange(18) // 9)
    calibration = calibrate(rule, evidence, Shift.ADAPTIVE)
    assert (calibration.reach(0.2).unmet, calibration.reach(0.2).unmet_conditions) == (
        (),
        (1,),
    )
    expected = probability_level(torch.tensor(0.1)) + rule.most_for_weather
    assert calibration.levels([0.2], both.signals)[0][0, 0, 0] == expected


def test_difficulty_rises_as_contrast_fades_and_ignores_labels():
    probabilities, truth = noisy_pixels(2)
    stripes = (torch.arange(64) % 2).expand(2, 3, 64, 64) * torch.tensor([200, 2]).view(2, 1, 1, 1)
    sharp, faded = Looks(*[stripes.byte()] * 2).contrast
    assert (sharp, faded) == (pytest.approx(100 / 255), pytest.approx(1 / 255))
    rule = for_pixels(Sets)
    labelled, unlabelled = (
        rule.difficulty(
            summarise_pixels(probabilities[[0, 0]], labels), Looks(*[stripes.byte()] * 2)
        )
        for labels in (truth, truth * 0 - 1)
    )
    assert torch.equal(labelled, unlabelled)
    assert (labelled[1] > labelled[0]).all()


def test_a_classified_image_is_hard_if_it_looks_washed_out_or_harsh_and_the_model_hesitates():
    def stripes(*steps):
        return (
            (torch.arange(64) % 2).expand(4, 3, 64, 64) * torch.tensor(steps).view(4, 1, 1, 1)
        ).byte()

    rule = Sets(Task.CLASSIFICATION, ["cat", "dog"], ["static"] * 2)
    # Usual, washed out by a factor e, harsher by a factor e, and blank.
    looks = Looks(stripes(250, 89, 250, 0), stripes(60, 20, 173, 0))
    sure, torn = (
        rule.difficulty(
            summarise_pixels(
                torch.tensor(output).repeat(4, 1)[..., None, None], torch.zeros(4, 1, 1).long()
            ),
            looks,
        )[:, 0].tolist()
        for output in ([1.0, 0.0], [0.5, 0.5])
    )
    assert sure == pytest.approx([0, 300, 350, 450], abs=2)
    assert torn == pytest.approx([190, 450, 395, 450], abs=2)
