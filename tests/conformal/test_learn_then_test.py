import numpy as np
import pytest
from scipy.stats import beta

from cpviz.analysis.requirements.counting import Counts, Row
from cpviz.analysis.requirements.file import Requirement
from cpviz.analysis.requirements.judging import Judged
from cpviz.conformal.learn_then_test import Finding, Risk, Verdict, decide
from cpviz.data.kinship import Kinship


def judged(totals, missed, cost=None, **limits):
    """`missed` and `cost` are (frames, levels)."""
    rows = zip(totals, missed, missed * 0 if cost is None else cost, strict=True)
    counts = Counts(Requirement("", **limits), (0,), None, frozenset())
    counts.rows.update({at: Row(*row, np.inf) for at, row in enumerate(rows)})
    own = np.arange(len(totals))
    return Judged(counts, Kinship(own, own, own * 100, own), 0.1)


def verdict(*arguments, **limits):
    return decide([judged(*arguments, **limits).finding], [(0,)])[0].verdict


@pytest.mark.parametrize("errors", [0, 3, 20])
def test_with_one_object_a_frame_the_bounds_are_clopper_and_pearsons(errors):
    low, high = Risk((np.arange(60) < errors)[:, None] * 1.0, np.ones(60), 1, 1).bounds(0.05)
    assert high[0] == pytest.approx(beta.ppf(0.95, errors + 1, 60 - errors), rel=0.05)
    assert low[0] == pytest.approx(errors and beta.ppf(0.05, errors, 61 - errors), rel=0.1)


@pytest.mark.parametrize(
    ("frames", "rate", "crowd", "limits"),
    [
        (60, 0.05, 8, {}),
        (250, 0.0103, 11, {}),
        (300, 0.0103, 11, {}),
        (150, 0.02, 30, {}),
        (250, 0.003, 40, {"max_objects": 40}),
    ],
)
def test_met_is_seldom_wrong_when_rare_crowds_are_missed_together(frames, rate, crowd, limits):
    """Lone pedestrians are all found, so the mean over frames is 95% or more."""
    assert rate * crowd / (1 - rate + rate * crowd) > 0.1
    random, met = np.random.default_rng(0), 0
    for _ in range(150):
        crowded = random.random(frames) < rate
        totals = np.where(crowded, crowd, 1)
        met += verdict(totals, (totals * crowded)[:, None], coverage=0.9, **limits) is Verdict.MET
    assert met / 150 <= 0.1


def test_a_proven_threshold_seldom_breaks_either_limit():
    random, miss_rates = np.random.default_rng(1), np.linspace(0.5, 0, 21)
    wrong = met = 0
    for _ in range(100):
        totals = np.where(random.random(200) < 0.05, 12, random.integers(0, 4, 200))
        missed = totals[:, None] * (random.random((200, 1)) < miss_rates)
        cost = random.poisson(0.1, (200, 21)).cumsum(1)
        own = judged(totals, missed, cost, coverage=0.7, max_false_boxes=1.95)
        proven = np.flatnonzero(own.finding.proven)
        met += len(proven) > 0
        wrong += bool((miss_rates[proven] > 0.3).any() or (proven >= 19).any())
    assert met >= 80
    assert wrong <= 10


@pytest.mark.parametrize(
    ("frames", "found", "expected"),
    [(300, 0.99, "met"), (300, 0.8, "not met"), (30, 0.3, "not met"), (30, 1, "undecided")],
)
def test_easy_and_hopeless_requirements_are_decided(frames, found, expected):
    random = np.random.default_rng(2)
    totals = random.integers(1, 4, frames)
    missed = random.binomial(totals, 1 - found)[:, None]
    assert verdict(totals, missed, coverage=0.9, max_false_boxes=1) == expected


@pytest.mark.parametrize(("share", "found"), [(1, 0.97), (0.2, 1), (0.5, 0.84)])
def test_the_frames_that_are_asked_for_mostly_settle_it(share, found):
    random = np.random.default_rng(3)
    totals = 2 * (np.arange(50) < 50 * share)
    missed = np.diff(np.round(np.append(0, totals).cumsum() * (1 - found)))[:, None]
    finding = judged(totals, missed, coverage=0.9).finding
    needed = 50 * min(finding.to_prove.min(), finding.to_refute.max())

    def settled(frames):
        draws = random.integers(0, 50, (30, int(frames)))
        return np.mean(
            [verdict(totals[at], missed[at], coverage=0.9) != "undecided" for at in draws]
        )

    assert settled(needed) >= 0.6
    assert settled(needed / 3) < 0.5


def window(first, last, slack=0):
    """Proven from `first` to `last`, and refuted from `slack` levels further out."""
    level = np.arange(10)
    proven = (level >= first) & (level <= last)
    refuted = (level < first - slack) | (level > last + slack)
    return Finding(proven, refuted, np.where(refuted, np.inf, 2.0), np.where(refuted, 0.5, np.inf))


@pytest.mark.parametrize(
    ("second", "classes", "expected", "rivals"),
    [
        (window(3, 8), (0,), "met", ()),
        (window(6, 8), (1,), "met", ()),
        (window(6, 8), (0, 1), "not met", (0,)),
        (window(6, 8, slack=3), (0,), "undecided", (0,)),
    ],
)
def test_demands_on_one_class_share_its_threshold(second, classes, expected, rivals):
    first, other = decide([window(1, 4), second], [(0,), classes])
    assert (first.verdict, other.verdict, other.rivals) == ("met", expected, rivals)
