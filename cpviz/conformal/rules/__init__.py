"""The rules. A new one is a file in this folder, and an entry in RULES."""

from cpviz.conformal.rules.box_sets import BestMatch, BoxClassSets, BoxSets, Margins
from cpviz.conformal.rules.entropy import Abstain, Entropy
from cpviz.conformal.rules.pixel_sets import Aps, ClassSets, Naive, Raps, Sets
from cpviz.conformal.rules.rule import Rule
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, quoted

RULES: list[type[Rule]] = [
    Sets, ClassSets, Aps, Raps, Naive, Abstain, Entropy, BoxSets, BoxClassSets, Margins, BestMatch,
]  # fmt: skip


def rules_for(task: Task) -> dict[str, type[Rule]]:
    """By name, the default first."""
    return {rule.name: rule for rule in RULES if task in rule.tasks}


def rule_named(task: Task, method: str) -> type[Rule]:
    if method not in (rules := rules_for(task)):
        raise CpvizError(
            f"The method {quoted(method)} does not apply to {task}. "
            f"Choose from: {', '.join(rules)}."
        )
    return rules[method]
