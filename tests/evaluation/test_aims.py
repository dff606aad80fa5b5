"""The words for what a rule aims at."""

import re
from fractions import Fraction

import pytest

from cpviz.conformal.bounds import check_share
from cpviz.conformal.rules import RULES, rule_named
from cpviz.core.choices import Task
from cpviz.core.classes import group_of, is_dynamic
from cpviz.core.errors import CpvizError
from cpviz.evaluation.aims import Aims, odds
from cpviz.render.layers import ALPHAS

STREET = ("car", "person")


def rule_of(classes, task=Task.DETECTION, method="sets"):
    groups = [group_of(name, is_dynamic(name)) for name in classes]
    return rule_named(task, method)(task, classes, groups)


def test_odds_are_exact_on_the_slider_and_never_flatter():
    def shares(alpha):
        return [Fraction(each.replace(" in ", "/").replace(",", "")) for each in odds(alpha)]

    for alpha in ALPHAS:
        assert shares(alpha) == [1 - Fraction(str(alpha)), Fraction(str(alpha))]
    for alpha in (1 / 3, 0.12341, 1e-5 / 3, 0.9999):
        most, few = shares(alpha)
        assert most == 1 - few and alpha <= few <= 1.01 * alpha
    assert odds(1 - 0.9)[0] == "9 in 10" and odds(0.33)[0] == "67 in 100"


@pytest.mark.parametrize(
    ("classes", "unjudged", "unlabelled", "items"),
    [
        (STREET, (), (), "road users"),
        (STREET, ("Tram",), (), "of the road users it looks for"),
        ((*STREET, "sofa"), (), ("sofa",), "road users of the classes checked"),
        ((*STREET, "sofa"), (), (), "objects"),
        (("car",), ("person",), (), "of the objects it looks for"),
    ],
)
def test_only_road_users_are_called_so(classes, unjudged, unlabelled, items):
    assert (
        Aims(rule_of(classes), unjudged, unlabelled).goal(0.1) == f"find at least 9 in 10 {items}"
    )


def test_every_rule_has_a_goal_without_jargon():
    for rule in RULES:
        for task in rule.tasks:
            goal = Aims(rule_of(STREET, task, rule.name)).goal(0.05)
            assert ("at most 5 in 100" if rule.name == "abstain" else " 95 in 100") in goal
            assert ("images" in goal) == (task is Task.CLASSIFICATION)
            assert not re.search("IoU|judged|static|dynamic|set|α", goal)


def test_a_detector_is_never_said_to_have_static_classes():
    rule = rule_of((*STREET, "sofa"))
    static = [each for each in rule.constraints if each.name == "static"]
    on_streets = Aims(rule, unlabelled=("sofa",))
    assert on_streets.limits(static) == "It covers car and person; no label judges sofa."
    assert on_streets.exactly(0.1, ()).endswith("also for vehicles and people")
    assert "own: objects that are not road users," in Aims(rule).limits(static)


def test_a_percentage_for_alpha_is_not_answered_with_its_share():
    with pytest.raises(CpvizError, match=r"such as 0\.1 for 90% coverage; got '90'"):
        check_share("α", 90)
