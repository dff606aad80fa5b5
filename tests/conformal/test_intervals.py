import pytest
import torch

from cpviz.conformal.metrics import Totals
from cpviz.conformal.rules.rule import Ratio


def interval(values, splits):
    """Every frame is tested in every split."""
    totals, frames = Totals(splits, len(values)), len(values)
    metrics = {"coverage": Ratio(values[None], torch.ones(1, frames))}
    row, tests = torch.zeros(splits, 1).long(), torch.ones(splits, frames).bool()
    totals.add(metrics, row, tests, torch.arange(frames), slice(None))
    return totals.estimates(0)["coverage"].interval


def test_an_interval_is_students_over_frames_however_often_they_are_tested():
    values = torch.tensor([0.7, 0.8, 0.9, 0.6, 0.75, 0.85, 0.65, 0.8, 0.7, 0.75])
    half_width = 2.2622 * float(values.std()) / 10**0.5
    assert interval(values, 5) == pytest.approx((0.75 - half_width, 0.75 + half_width), abs=1e-4)


def test_frames_that_are_all_covered_still_leave_doubt():
    assert interval(torch.ones(15), 1) == pytest.approx((0.782, 1), abs=1e-3)
