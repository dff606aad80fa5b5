"""What a rule aims for: in a few words for anyone, and exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal
from functools import cached_property

from cpviz.conformal.rules.rule import GROUPS, Constraint, Rule
from cpviz.core.choices import Task
from cpviz.core.classes import is_dynamic

_MOST_NAMES = 8
_BOX_GROUPS = {"static": "objects that are not road users", "dynamic": "road users"}


def listed(names: Sequence[str]) -> str:
    """
    >>> listed(["a", "b", "c"])
    'a, b and c'
    """
    shown = [name[:40] for name in names[:_MOST_NAMES]]
    *first, last = shown + [f"{len(names) - len(shown)} more"] * (len(names) > len(shown))
    return f"{', '.join(first)} and {last}" if first else last


def odds(alpha: float) -> tuple[str, str]:
    """1 − α and α, rounded so that neither claims more than α does.

    >>> odds(0.1), odds(0.015)[0], odds(1 / 3)
    (('9 in 10', '1 in 10'), '985 in 1,000', ('666 in 1,000', '334 in 1,000'))
    """
    share = Decimal(f"{alpha:.12g}").normalize(Context(3, ROUND_CEILING))
    whole = 10 ** max(1, -int(share.as_tuple().exponent))
    few = int(share * whole)
    return f"{whole - few:,} in {whole:,}", f"{few:,} in {whole:,}"


@dataclass(frozen=True)
class Aims:
    """The words for a rule that was calibrated on one set of labels."""

    rule: Rule
    unjudged: Sequence[str] = ()
    """Classes of the data that the model lacks."""
    unlabelled: Sequence[str] = ()
    """Classes of the model that the data lacks."""

    def goal(self, alpha: float) -> str:
        """Such as "find at least 9 in 10 road users"."""
        most, few = odds(alpha)
        return self.rule.goal.format(most=most, few=few, items=self._items())

    def exactly(self, alpha: float, lacking: Sequence[Constraint]) -> str:
        nested = (each for each in self.rule.constraints if each.within is not None)
        held = [each for each in nested if each not in lacking]
        groups = [each for each in held if not each.is_class]
        if {"vehicles", "people"} <= {each.name for each in groups}:
            groups = [each for each in groups if each.name != "dynamic"]
        names = self.names(groups)
        names += ["each class that is not too rare"] * any(each.is_class for each in held)
        return self.rule.aim(alpha) + (f", also for {listed(names)}" if names else "")

    def limits(self, lacking: Sequence[Constraint]) -> str:
        sentences = []
        if self.unlabelled and self.rule.task is not Task.CLASSIFICATION:
            sentences.append(
                f"It covers {listed([*self._covered])}; no label judges {listed(self.unlabelled)}."
            )
        if groups := self.names([each for each in lacking if not each.is_class]):
            seldom = " or they are found too seldom" * self.rule.has_ceiling
            sentences.append(
                f"Not covered on their own: {listed(groups)}, as too few frames show them{seldom}."
            )
        return " ".join(sentences)

    def names(self, constraints: Sequence[Constraint]) -> list[str]:
        """Of the classes and groups that some label judges."""
        covered = self._covered
        groups = {name for own in covered.values() for name in (own, GROUPS[own])}
        judged = (one for one in constraints if one.name in (covered if one.is_class else groups))
        return list(dict.fromkeys(map(self.name, judged)))

    def name(self, constraint: Constraint) -> str:
        if constraint.is_class or constraint.name not in _BOX_GROUPS:
            return constraint.name
        # A class file may call other classes dynamic, and then these are its user's own words.
        usual = all(is_dynamic(name) == (own != "static") for name, own in self._covered.items())
        if self.rule.task is Task.DETECTION and usual:
            return _BOX_GROUPS[constraint.name]
        return f"{constraint.name} classes"

    @cached_property
    def _covered(self) -> dict[str, str]:
        """The group of each class that the labels judge."""
        pairs, unlabelled = (
            zip(self.rule.classes, self.rule.groups, strict=True),
            {*self.unlabelled},
        )
        return {name: group for name, group in pairs if name not in unlabelled}

    def _items(self) -> str:
        if self.rule.task is not Task.DETECTION:
            items = "images" if self.rule.task is Task.CLASSIFICATION else "pixels"
            return items + " of the classes it knows" * bool(self.unjudged)
        covered = self._covered
        on_foot_and_wheels = {"vehicles", "people"} <= set(covered.values())
        items = "road users" if on_foot_and_wheels and all(map(is_dynamic, covered)) else "objects"
        if self.unlabelled:
            return f"{items} of the classes checked"
        return f"of the {items} it looks for" if self.unjudged else items
