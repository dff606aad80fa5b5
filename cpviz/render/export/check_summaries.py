"""A check of requirements as text, Markdown and JUnit XML."""

import re
from xml.etree import ElementTree

from cpviz.analysis.requirements.checking import Outcome
from cpviz.api.check import Check
from cpviz.conformal.learn_then_test import Verdict

_MARKS = {Verdict.MET: "✅", Verdict.NOT_MET: "❌", Verdict.UNDECIDED: "❔"}


def thresholds_line(check: Check) -> str:
    pairs = ", ".join(f"{name} {value:.4g}" for name, value in check.thresholds.items())
    return f"Thresholds for what is met: {pairs}." if pairs else ""


def as_text(check: Check) -> str:
    blocks = (
        f"{_standing(check, each).upper()}  {each.name}\n  {each.requirement}\n  "
        + _details(check, each)
        for each in check.outcomes
    )
    return "\n\n".join([*blocks, f"{check.headline} {thresholds_line(check)}".strip()])


def as_markdown(check: Check) -> str:
    def literal(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|~&$@#]|:(?=\S)|(?<=www)\.)", r"\\\1", " ".join(text.split()))

    rows = (
        (
            f"{_MARKS[Verdict.NOT_MET if each.name in check.regressions else each.verdict]} "
            + _standing(check, each),
            each.name,
            str(each.requirement),
            _details(check, each),
        )
        for each in check.outcomes
    )
    lines = [
        f"## Requirements: {literal(check.headline)}\n",
        "| Verdict | Requirement | Asked | Found |\n|---|---|---|---|",
        *(f"| {' | '.join(map(literal, row))} |" for row in rows),
        *(f"\n{literal(each)}" for each in (thresholds_line(check), *check.notes) if each),
    ]
    return "\n".join(lines) + "\n"


def as_junit(check: Check) -> str:
    """An undecided requirement is a skipped test."""
    suite = ElementTree.Element("testsuite", name="cpviz check", tests=str(len(check.outcomes)))
    for each in check.outcomes:
        case = ElementTree.SubElement(suite, "testcase", classname="cpviz", name=each.name)
        text = f"{each.requirement}. {_details(check, each)}"
        if each.verdict is Verdict.NOT_MET or each.name in check.regressions:
            ElementTree.SubElement(case, "failure", message=text, type=_standing(check, each))
        elif each.verdict is Verdict.UNDECIDED:
            ElementTree.SubElement(case, "skipped", message=f"Undecided. {text}")
        ElementTree.SubElement(case, "system-out").text = text
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(suite)
    return ElementTree.tostring(suite, "unicode") + "\n"


def _standing(check: Check, outcome: Outcome) -> str:
    return outcome.verdict + ", regressed" * (outcome.name in check.regressions)


def _details(check: Check, outcome: Outcome) -> str:
    return f"{outcome.measured} {outcome.reason} {check.regressions.get(outcome.name, '')}".strip()
