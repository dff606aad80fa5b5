"""Each guarantee holds on frames whose pixels all fail together, and only if frames are counted."""

import functools

import numpy as np
import pytest
import torch

from cpviz.conformal import thresholds as calibration_module
from cpviz.conformal.rules.box_sets import BoxSets, Margins
from cpviz.conformal.rules.pixel_sets import Abstain, Sets
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.conformal.summaries.scores import Score
from cpviz.conformal.thresholds import calibrate, calibrate_pooled
from cpviz.core.choices import Shift
from tests.conformal.simulated import (
    CLASSES,
    DYNAMIC,
    correlated_boxes,
    correlated_pixels,
    evidence_of,
    overall,
)

ALPHA = 0.1
POOL = 400
RULES = {
    "sets": (Sets(CLASSES, DYNAMIC), 14),
    "class-sets": (Sets(CLASSES, DYNAMIC, per_class=True), 14),
    "aps": (Sets(CLASSES, DYNAMIC, Score.APS), 14),
    "raps": (Sets(CLASSES, DYNAMIC, Score.RAPS), 14),
    "abstain": (Abstain(CLASSES, DYNAMIC), 14),
    "box sets": (BoxSets(), 14),
    "margins": (Margins(), 24),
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
        chosen = evidence.of_frames(evidence[rows].losses, evidence.signals[rows])
        levels = calibrator(rule, chosen).levels([ALPHA], evidence.signals)
        figures = overall(meter(torch.arange(POOL), levels))
        found.append([value for name, value in figures.items() if name.startswith("coverage")])
    return np.array(found)


@pytest.mark.parametrize("name", RULES)
def test_coverage_holds_without_being_trivial(name):
    mean = coverages(*RULES[name], calibrate).mean(0)
    assert (mean >= 1 - ALPHA).all()
    assert (mean < 0.96).all()


@pytest.mark.parametrize("name", RULES)
def test_counting_pixels_as_the_unit_would_break_it(name):
    by_pixel = coverages(*RULES[name], lambda rule, chosen: calibrate_pooled(rule, chosen.losses))
    assert by_pixel.mean() < 1 - ALPHA - 0.01


@pytest.mark.parametrize("name", RULES)
def test_dropping_the_plus_one_would_break_it(name, monkeypatch):
    monkeypatch.setattr(calibration_module, "allowed_loss", lambda alpha, units, _: alpha * units)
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
