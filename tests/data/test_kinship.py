import numpy as np
import pytest
import torch

from cpviz.conformal.metrics import FigureTotals
from cpviz.conformal.rules.rule import Ratio
from cpviz.data.kinship import GAP, Kinship

NO_PAIRS = np.zeros((0, 2), np.int64)


def test_independent_frames_are_halved_by_seed():
    kinship = Kinship.of([None] * 21, [0] * 21, NO_PAIRS)
    split = kinship.split(seed=0)
    assert sorted([*split.calibration, *split.test]) == list(range(21))
    assert (len(split.calibration), kinship.has_neighbours) == (11, False)
    assert kinship.split(0).test.tolist() == split.test.tolist() != kinship.split(1).test.tolist()


@pytest.mark.parametrize("number", range(8))
def test_duplicates_stay_on_one_side_and_count_once(number):
    kinship = Kinship.of([None] * 12, range(12), np.array([[0, 5], [5, 9], [9, 5], [3, 3]]))
    assert len(set(kinship.unit)) == 10
    assert np.isin([0, 5, 9], kinship.split(0, number).test).sum() in (0, 3)


@pytest.mark.parametrize("frames", [25, 154])
@pytest.mark.parametrize("number", range(4))
def test_a_sequence_is_split_in_blocks_with_a_gap(frames, number):
    kinship = Kinship.of(["drive"] * frames, range(frames), NO_PAIRS)
    split = kinship.split(0, number)
    assert kinship.has_neighbours
    assert abs(split.test[:, None] - split.calibration).min() == GAP + 1


def test_the_gap_does_not_reach_into_another_sequence():
    split = Kinship.of(["a"] * 5 + ["b"] * 5, [*range(5)] * 2, NO_PAIRS).split(0)
    assert (len(split.calibration), len(split.test)) == (5, 5)


def test_an_interval_is_students_over_frames_however_often_they_are_tested():
    values = torch.tensor([[0.7, 0.8, 0.9, 0.6, 0.75, 0.85, 0.65, 0.8, 0.7, 0.75]])
    totals = FigureTotals(torch.arange(10))
    for _ in range(5):
        totals.add(torch.arange(10), {"coverage": Ratio(values, torch.ones_like(values))})
    half_width = 2.2622 * float(values.std()) / 10**0.5
    assert totals.figures(0)["coverage"].interval == pytest.approx(
        (0.75 - half_width, 0.75 + half_width), abs=1e-4
    )


def test_frames_that_are_all_covered_still_leave_doubt():
    totals = FigureTotals(torch.arange(15))
    totals.add(torch.arange(15), {"coverage": Ratio(torch.ones(1, 15), torch.ones(1, 15))})
    assert totals.figures(0)["coverage"].interval == pytest.approx((0.782, 1), abs=1e-3)
