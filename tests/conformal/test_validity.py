"""Each guarantee holds on frames whose pixels all fail together, and only if frames are counted."""

import functools

import numpy as np
import pytest
import torch

from cpviz.conformal import thresholds as calibration_module
from cpviz.conformal.calibrator import calibrate
from cpviz.conformal.rules.box_sets import BoxSets, Margins
from cpviz.conformal.rules.entropy import Abstain
from cpviz.conformal.rules.pixel_sets import Aps, ClassSets, Raps, Sets
from cpviz.conformal.rules.rule import Losses
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.conformal.summaries.scores import Score
from cpviz.core.choices import Shift
from tests.conformal.simulated import (
    correlated_boxes,
    correlated_pixels,
    evidence_of,
    for_boxes,
    for_pixels,
    overall,
)

ALPHA = 0.1
POOL = 400
RULES = {
    "sets": (for_pixels(Sets), 14),
    "class-sets": (for_pixels(ClassSets), 14),
    "aps": (for_pixels(Aps), 14),
    "raps": (for_pixels(Raps), 14),
    "abstain": (for_pixels(Abstain), 14),
    "box sets": (for_boxes(BoxSets), 14),
    "margins": (for_boxes(Margins), 34),
}


@functools.cache
def pool(boxes):
    if boxes:
        return correlated_boxes(POOL)
    return summarise_pixels(*correlated_pixels(POOL), tuple(Score))


def coverages(rule, frames, calibrator, draws=150):
    """The true coverage, on the whole pool, of calibrations on `frames` frames drawn from it."""
    summary = pool(isinstance(rule, BoxSets))
    difficulty = 20 * torch.randn(POOL, generator=torch.Generator().manual_seed(1))
    evidence, meter = evidence_of(rule, summary, difficulty=difficulty), rule.meter(summary)
    found = []
    for rows in torch.randint(POOL, (draws, frames), generator=torch.Generator().manual_seed(0)):
        losses = Losses(*(part[rows] for part in evidence.losses[0]))
        chosen = evidence.of_frames(losses, evidence.signals[rows])
        levels = calibrator(rule, chosen).levels([ALPHA], evidence.signals)[0]
        figures = overall(meter(levels))
        found.append([value for name, value in figures.items() if name.startswith("coverage")])
    return np.array(found)


def pooled(rule, chosen):
    counts, totals = (part.sum(0)[None, None] for part in chosen.losses[0])
    return calibration_module.Thresholds(rule, Shift.NONE, counts, totals, ({},))


@pytest.mark.parametrize("name", RULES)
def test_coverage_holds_without_being_trivial(name):
    mean = coverages(*RULES[name], calibrate).mean(0)
    assert (mean >= 1 - ALPHA).all()
    assert (mean < 0.96).all()


@pytest.mark.parametrize("name", RULES)
def test_counting_pixels_as_the_unit_would_break_it(name):
    by_pixel = coverages(*RULES[name], pooled)
    assert by_pixel.mean() < 1 - ALPHA - 0.01


@pytest.mark.parametrize("name", RULES)
def test_dropping_the_plus_one_would_break_it(name, monkeypatch):
    monkeypatch.setattr(calibration_module, "allowed_loss", lambda alpha, units, _=1: alpha * units)
    assert coverages(*RULES[name], calibrate).mean() < 1 - ALPHA - 0.01


@pytest.mark.parametrize("name", ["sets", "abstain", "box sets"])
def test_adaptive_holds_even_if_difficulty_is_noise(name):
    adaptive = functools.partial(calibrate, shift=Shift.ADAPTIVE)
    assert (coverages(*RULES[name], adaptive).mean(0) >= 1 - ALPHA).all()


@pytest.mark.parametrize("name", ["sets", "abstain", "box sets"])
def test_a_confidence_bounds_the_share_of_unlucky_calibrations(name):
    rule, _ = RULES[name]
    plain = coverages(rule, 100, calibrate)
    confident = coverages(rule, 100, functools.partial(calibrate, confidence=0.9))
    assert (plain < 1 - ALPHA).any(1).mean() > 0.2
    assert (confident < 1 - ALPHA).any(1).mean() <= 0.1
    assert confident.mean() < 0.99
