"""What is promised for a detector, whose objects may lie beyond every threshold."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch

from cpviz.conformal.calibrator import Evidence, calibrate
from cpviz.conformal.grid import LEVELS, NEVER
from cpviz.conformal.rules.box_sets import BoxSets, Margins
from cpviz.conformal.rules.rule import Losses
from cpviz.conformal.shift.methods import Signals
from cpviz.core.choices import Shift, Task
from cpviz.evaluation.verdicts import UNFAMILIAR, Origin, Situation, Standing, promise
from cpviz.weather import Weather

CARS, MARGINS = (rule(Task.DETECTION, ["car"], ["vehicles"]) for rule in (BoxSets, Margins))
ONE_FRAME, HIGHEST = Signals(torch.zeros(1)), 400


def one_object_a_frame(rule, entries, shift=Shift.NONE, confidence=None, empty=0):
    """Each object is found at its entry level. A margin is never needed."""
    entries = torch.as_tensor([*entries, *[0] * empty])
    counts = torch.zeros(len(entries), len(rule.constraints), LEVELS)
    counts[:, 0] = torch.arange(LEVELS) < entries[:, None]
    totals = (torch.arange(len(entries)) < len(entries) - empty).float()[:, None]
    losses = Losses(counts, totals.expand(-1, len(rule.constraints)))
    return calibrate(rule, Evidence.of_frames(losses), shift, confidence)


def verdict(thresholds, alpha=0.1, **situation):
    return promise(thresholds, Origin("data", 0), alpha, Situation(True, **situation))


def draws(rule, ceiling, frames, count):
    """Whether each draw shows a guarantee at α = 0.1, and the true coverage of its threshold."""
    random = np.random.default_rng([frames, round(100 * ceiling)])
    for _ in range(count):
        entries = random.integers(1, HIGHEST + 1, frames)
        entries[random.random(frames) > ceiling] = NEVER
        thresholds = one_object_a_frame(rule, entries.tolist())
        level = int(thresholds.levels([0.1], ONE_FRAME)[0, 0, 0, 0])
        yield verdict(thresholds).holds, ceiling * min(level, HIGHEST) / HIGHEST


@pytest.mark.parametrize("frames", [10, 50, 200, 500])
@pytest.mark.parametrize("ceiling", [0.8, 0.9, 0.93, 0.95, 0.98, 1.0])
def test_a_guarantee_is_wrong_in_no_more_draws_than_it_admits(ceiling, frames):
    shown, coverage = np.array(list(draws(CARS, ceiling, frames, 60))).T
    assert (shown * (coverage < 0.9)).mean() <= 0.1
    assert frames > 50 or not shown.any()
    assert shown.sum() < 5 or coverage[shown > 0].mean() >= 0.895


@pytest.mark.parametrize("rule", [CARS, MARGINS])
def test_a_good_detector_with_many_frames_gets_its_guarantee(rule):
    assert np.mean([shown for shown, _ in draws(rule, 0.99, 500, 60)]) >= 0.8
    assert "with 90% confidence" in verdict(one_object_a_frame(rule, [5] * 500)).reason


def test_without_a_proof_the_calibrated_threshold_comes_with_its_interval():
    thresholds = one_object_a_frame(CARS, range(1, 51))
    assert thresholds.levels([0.1], ONE_FRAME) == 46
    found = verdict(thresholds)
    assert (found.standing, found.standing.tone) == (Standing.UNPROVEN, "info")
    assert "between 81% and 97%" in found.reason and "at least 90%" in found.aim


def test_a_larger_alpha_never_keeps_more_boxes():
    thresholds = one_object_a_frame(CARS, [*range(1, 148), NEVER, NEVER, NEVER])
    alphas = np.linspace(0.01, 0.5, 99).tolist()
    assert (thresholds.levels(alphas, ONE_FRAME).flatten().diff() <= 0).all()
    assert [verdict(thresholds, each).holds for each in (0.05, 0.3)] == [False, True]


def test_margins_need_room_for_their_own_share_of_alpha():
    entries = [5] * 92 + [NEVER] * 8
    assert verdict(one_object_a_frame(CARS, entries)).standing is Standing.UNPROVEN
    found = verdict(one_object_a_frame(MARGINS, entries))
    assert found.standing is Standing.UNREACHABLE and "over 93.33%" in found.reason


def test_only_frames_with_objects_are_counted():
    found = verdict(one_object_a_frame(CARS, [5] * 40, empty=460), 0.5)
    assert found.holds and "like the 40 with objects" in found.reason


@pytest.mark.parametrize(("confidence", "frames"), [(None, 19), (0.9, 45), (0.99, 90)])
def test_an_unreachable_target_names_the_frames_that_its_confidence_needs(confidence, frames):
    found = verdict(one_object_a_frame(CARS, [NEVER] * 10, confidence=confidence), 0.05)
    assert f"needs at least {frames} frames, and has 10" in found.reason


def test_the_test_frames_ceiling_can_withdraw_a_guarantee():
    thresholds, fog = one_object_a_frame(CARS, [5] * 500), Weather("fog", 5)
    assert verdict(thresholds, ceiling=0.99).holds
    assert "covers 60.0%" in verdict(thresholds, weather=fog, ceiling=0.6).reason
    assert verdict(thresholds, weather=fog, ceiling=0.99).standing is Standing.NO_GUARANTEE


def test_the_loosest_threshold_is_no_success():
    found = verdict(one_object_a_frame(CARS, [LEVELS - 1] * 500))
    assert (found.standing, found.rules_nothing_out) == (Standing.TRIVIAL, True)


@pytest.mark.parametrize(
    ("found", "never", "standing"),
    [(5, 1, Standing.TOO_FEW), (1, 5, Standing.UNREACHABLE), (50, 10, Standing.UNREACHABLE)],
)
def test_a_miss_among_few_frames_does_not_condemn_the_detector(found, never, standing):
    assert verdict(one_object_a_frame(CARS, [5] * found + [NEVER] * never)).standing is standing


def test_only_a_guarantee_is_worded_as_one_or_withdrawn_and_none_is_red():
    sure, fog = one_object_a_frame(CARS, [5] * 500), Weather("fog", 3)
    banked = Origin("data", 500, bank=("fog",))
    cases = [
        (sure, Origin("data", 500), Situation(True)),
        (sure, banked, Situation(True, fog)),
        (sure, Origin("data", 500), Situation(True, fog)),
        (sure, banked, Situation(False)),
        (sure, banked, Situation(True, ceiling=0.5)),
        (one_object_a_frame(CARS, range(1, 51)), banked, Situation(True)),
        (one_object_a_frame(CARS, [5] * 3), banked, Situation(True)),
        (one_object_a_frame(CARS, [LEVELS - 1] * 500), banked, Situation(True)),
    ]
    seen = {}
    for thresholds, origin, situation in cases:
        calm = promise(thresholds, origin, 0.1, situation)
        alarmed = promise(thresholds, origin, 0.1, replace(situation, alarm=True))
        kept = Standing.WITHDRAWN if calm.standing.is_guarantee else calm.standing
        assert alarmed.standing is kept and UNFAMILIAR in alarmed.reason
        seen |= {each.standing: each.headline for each in (calm, alarmed)}
    assert set(seen) == set(Standing) and all(each.tone != "error" for each in seen)
    assert seen[Standing.GUARANTEED] == "Finds at least 9 in 10 objects, on average."
    for standing, headline in seen.items():
        assert headline.startswith("Finds") == standing.is_guarantee
        assert standing.is_guarantee or re.search("but|Cannot|too few|trying", headline)
