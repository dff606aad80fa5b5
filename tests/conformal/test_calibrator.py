import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cpviz.conformal.bounds import bets_for, betting_bound
from cpviz.conformal.calibrator import Evidence, calibrate
from cpviz.conformal.grid import LEVELS, LOOSEST, probability_cutoff, probability_level
from cpviz.conformal.rules.pixel_sets import ClassSets, Sets
from cpviz.conformal.rules.rule import Losses
from cpviz.conformal.shift.methods import Signals
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.core.errors import CpvizError
from tests.conformal.simulated import evidence_of, for_pixels, noisy_pixels

ONE_FRAME = Signals(torch.zeros(1))
ONE_GROUP = for_pixels(Sets, ["static"] * 4)


def step_evidence(entries):
    """Frames that each lose everything below their entry level."""
    counts = (torch.arange(LEVELS) < torch.tensor(entries)[:, None, None]).float()
    losses = Losses(counts, torch.ones(len(entries), 1))
    return Evidence.of_frames(losses, Signals(torch.zeros(len(entries))))


def level_of(evidence, alpha):
    return int(calibrate(ONE_GROUP, evidence).levels([alpha], ONE_FRAME)[0])


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, LOOSEST), min_size=1, max_size=120), st.integers(1, 99))
def test_all_or_nothing_frames_give_the_split_conformal_rank(entries, percent):
    rank = -((len(entries) + 1) * (100 - percent) // -100)
    expected = sorted(entries)[rank - 1] if rank <= len(entries) else LOOSEST
    assert level_of(step_evidence(entries), percent / 100) == expected


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(0, 1, width=32))
def test_a_level_admits_its_probability_and_no_tighter_one_does(probability):
    level = probability_level(torch.tensor(probability))
    assert probability_cutoff(level) <= probability
    assert level == 0 or probability_cutoff(level - 1) > probability


def test_the_rank_is_not_one_too_high():
    assert level_of(step_evidence(list(range(1, 100))), 0.1) == 90


def test_too_few_frames_give_the_trivial_threshold_and_the_number_needed():
    reach = calibrate(ONE_GROUP, step_evidence([5] * 18)).reach(0.05)
    assert (reach.trivial, reach.frames, reach.frames_needed) == (True, 18, 19)
    assert level_of(step_evidence([5] * 18), 0.05) == LOOSEST
    assert level_of(step_evidence([5] * 19), 0.05) == 5


def test_a_loss_that_never_falls_below_alpha_is_unreachable():
    reach = calibrate(ONE_GROUP, step_evidence([5] * 80 + [LEVELS] * 20)).reach(0.1)
    assert reach.unmet and reach.frames_needed is None
    assert reach.ceiling == pytest.approx(0.8)


def test_copies_of_a_frame_count_once():
    plain = step_evidence([5] * 40)
    copies = Evidence(plain.losses, plain.signals, torch.arange(40) // 8, plain.condition)
    assert calibrate(ONE_GROUP, copies).reach(0.1).frames_needed == 9


@pytest.mark.parametrize("alpha", [0, 1, -0.1, 1.5, math.nan])
def test_alpha_outside_the_unit_interval_is_refused(alpha):
    with pytest.raises(CpvizError, match="α must lie between 0 and 1"):
        level_of(step_evidence([5] * 20), alpha)


def exact_cutoff(probabilities, truth, members, alpha):
    """The largest unbinned threshold with (Σ loss + 1)/(n + 1) ≤ α, by brute force."""
    of_truth = probabilities.gather(1, truth.clamp(min=0)[:, None])[:, 0].numpy()
    wrong, counted = (probabilities.argmax(1) != truth).numpy(), np.isin(truth, members)
    frames = counted.any((1, 2))
    for cutoff in [1.0, *np.sort(of_truth[wrong & counted])[::-1]]:
        missed = (wrong & counted & (of_truth < cutoff)).sum((1, 2))
        loss = (missed[frames] / counted.sum((1, 2))[frames]).sum()
        if (loss + 1) / (frames.sum() + 1) <= alpha:
            return cutoff
    return 0.0


@pytest.mark.parametrize("alpha", [0.2, 0.1, 0.05])
def test_thresholds_match_an_unbinned_reference_to_one_bin_on_the_safe_side(alpha):
    probabilities, truth = noisy_pixels()
    rule = for_pixels(Sets, ["static", "static", "dynamic", "dynamic"])
    calibration = calibrate(rule, evidence_of(rule, summarise_pixels(probabilities, truth)))
    levels = calibration.levels([alpha], ONE_FRAME)[0][0, 0]
    everything = exact_cutoff(probabilities, truth, [0, 1, 2, 3], alpha)
    for level, members in zip(levels[1:], ([0, 1], [2, 3]), strict=True):
        exact = min(everything, exact_cutoff(probabilities, truth, members, alpha))
        assert probability_cutoff(level) <= exact < probability_cutoff(level - 1)


def test_more_pixels_than_torch_quantile_takes():
    counts = torch.zeros(40, 1, LEVELS)
    counts[..., :7] = 2.0**20
    losses = Losses(counts, torch.full((40, 1), 2.0**20))
    assert level_of(Evidence.of_frames(losses, Signals(torch.zeros(40))), 0.1) == 7


def test_frames_needed_with_a_confidence():
    reach = calibrate(ONE_GROUP, step_evidence([5] * 21), confidence=0.9).reach(0.1)
    assert reach.frames_needed == math.ceil(math.log(0.1) / math.log(0.9))


@pytest.mark.parametrize(("frames", "allowed"), [(60, 0.05), (200, 0.08)])
def test_the_betting_bound_is_tight_on_losses_that_vary_little(frames, allowed):
    losses = torch.tensor([0.5, 1.5]).repeat(frames // 2) * allowed
    bets = bets_for(frames)
    winnings = torch.stack([(-bet * losses).log1p().sum() for bet in bets])
    assert allowed < betting_bound(winnings, bets, torch.tensor(frames), torch.tensor(0.1)) <= 0.1


def test_many_splits_and_batches_give_what_each_split_gives_alone():
    rule, (probabilities, truth) = for_pixels(ClassSets), noisy_pixels(60)
    splits = torch.rand(3, 60, generator=torch.Generator().manual_seed(0)) < 0.7
    whole = evidence_of(rule, summarise_pixels(probabilities, truth))
    batches = (
        rule.losses(summarise_pixels(*each))
        for each in zip(probabilities.split(25), truth.split(25), strict=True)
    )
    together = calibrate(rule, replace(whole, losses=batches), splits=splits)
    for levels, rows in zip(together.levels([0.2, 0.1], ONE_FRAME), splits, strict=True):
        alone = evidence_of(rule, summarise_pixels(probabilities[rows], truth[rows]))
        assert torch.equal(levels, calibrate(rule, alone).levels([0.2, 0.1], ONE_FRAME)[0])
