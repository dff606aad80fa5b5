"""The rule behind each method."""

from collections.abc import Sequence

from cpviz.conformal.rules.box_sets import BestMatch, BoxSets, Margins
from cpviz.conformal.rules.pixel_sets import Abstain, Entropy, Naive, Sets
from cpviz.conformal.rules.rule import Rule
from cpviz.conformal.summaries.scores import Score
from cpviz.core.choices import METHODS, Method, Task
from cpviz.core.errors import CpvizError


def check_method(task: Task, method: Method) -> None:
    if method not in METHODS[task]:
        choices = ", ".join(METHODS[task])
        raise CpvizError(f"The method '{method}' does not apply to {task}. Choose from: {choices}.")


def make_rule(task: Task, method: Method, classes: Sequence[str], dynamic: Sequence[bool]) -> Rule:
    check_method(task, method)
    if task is Task.DETECTION:
        box_rules = {Method.SETS: BoxSets, Method.MARGINS: Margins, Method.BEST_MATCH: BestMatch}
        return box_rules[method]()
    match method:
        case Method.ABSTAIN:
            return Abstain(classes, dynamic)
        case Method.ENTROPY:
            return Entropy(classes, dynamic)
        case Method.NAIVE:
            return Naive(classes)
        case Method.APS | Method.RAPS:
            return Sets(classes, dynamic, Score(method))
        case _:
            return Sets(classes, dynamic, per_class=method is Method.CLASS_SETS)
