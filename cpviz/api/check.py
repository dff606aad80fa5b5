"""Checking a file of requirements."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from cpviz.analysis.requirements.baseline import Baseline, compare, read_baselines
from cpviz.analysis.requirements.checking import Checked, check_requirements
from cpviz.analysis.requirements.file import RequirementsFile
from cpviz.api.datasets import experiment
from cpviz.api.export import exported, save_json
from cpviz.conformal.learn_then_test import Verdict
from cpviz.conformal.rules.box_sets import BoxClassSets
from cpviz.conformal.rules.pixel_sets import ClassSets
from cpviz.core.choices import Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.core.progress import Progress, no_progress
from cpviz.data.layouts import GENERATED

_EXIT_CODES = {Verdict.MET: 0, Verdict.NOT_MET: 1, Verdict.UNDECIDED: 3}


@dataclass(frozen=True)
class Check(Checked):
    """The verdicts, and how they compare with a baseline."""

    regressions: Mapping[str, str] = field(default_factory=dict)
    """In words, by the requirement's name."""

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[Verdict.NOT_MET if self.regressions else self.verdict]

    @property
    def headline(self) -> str:
        return super().headline + f" Regressed: {len(self.regressions)}." * bool(self.regressions)

    def row(self) -> dict[str, Any]:
        """As `cpviz check --json` prints it, and `--baseline` reads it."""
        model, outcomes = self.sample.scorers[0].identity, self.outcomes
        return {
            "verdict": str(self.verdict),
            "exit_code": self.exit_code,
            "data": self.data.name,
            "task": str(model.task),
            "model": model.model,
            "revision": model.revision,
            "confidence": self.confidence,
            "thresholds": self.thresholds,
            "requirements": [
                each.row() | {"regression": self.regressions.get(each.name)} for each in outcomes
            ],
            "notes": list(self.notes),
            "baseline": {each.name: Baseline.of(self, each).row() for each in outcomes},
        }

    def export(self, path: str | Path | None = None) -> dict[str, Any]:
        """The thresholds of the requirements that are met, as `Predictor.export` writes them."""
        if not self.levels:
            raise CpvizError("No requirement is met, so there are no thresholds to export.")
        scorer = self.sample.scorers[0]
        kind = BoxClassSets if scorer.task is Task.DETECTION else ClassSets
        rule = kind(scorer.task, scorer.labelling.classes, scorer.labelling.groups)
        levels = torch.zeros(len(rule.constraints), dtype=torch.long)
        levels[rule.constraint_of_class[list(self.levels)]] = torch.tensor([*self.levels.values()])
        lines = (
            f"{each.name} ({each.requirement}): "
            + (f"met. {each.reason}" if each.verdict is Verdict.MET else "not promised.")
            for each in self.outcomes
        )
        promise = {
            "confidence": self.confidence,
            "guaranteed": self.verdict is Verdict.MET,
            "standing": str(self.verdict),
            "text": " ".join([self.headline, *lines]),
        }
        unset = set(range(len(rule.classes))) - set(self.levels)
        return save_json(exported(rule, levels, scorer.identity, promise, unset), path)


def check(
    file: str | Path, baseline: str | Path | None = None, *, progress: Progress = no_progress
) -> Check:
    """Check a TOML file of requirements. `baseline` is the JSON of an earlier check.

    >>> result = check("requirements.toml")  # doctest: +SKIP
    >>> result.verdict, result.thresholds  # doctest: +SKIP
    """
    asked = read_requirements(Path(file))
    baselines = None if baseline is None else read_baselines(Path(baseline))
    options = {name: each for name, each in asdict(asked).items() if each is not None}
    del options["require"], options["confidence"]
    options |= named_inputs(asked, Path(file).parent)
    opened = experiment(**options, shift=Shift.NONE)
    found = check_requirements(
        opened.data, opened.source, asked.require, asked.confidence, asked.limit, progress
    )
    regressions, remarks = ({}, []) if baselines is None else compare(found, baselines)
    return Check(**vars(replace(found, notes=(*found.notes, *remarks))), regressions=regressions)


def read_requirements(file: Path) -> RequirementsFile:
    try:
        return RequirementsFile.parse(file.read_bytes(), str(file))
    except OSError as error:
        raise CpvizError(f"Cannot read {file}: {error.strerror}.") from None


def named_inputs(asked: RequirementsFile, folder: Path) -> dict[str, str | Path]:
    """Where the data, the model and the class file are, for a file that lies in `folder`."""
    optional = {"model": asked.model, "class_file": asked.class_file}
    return {
        "data": asked.data if asked.data in GENERATED else folder / asked.data,
        **{key: _name_or_path(text, folder) for key, text in optional.items() if text},
    }


def _name_or_path(text: str, folder: Path) -> str:
    """A built-in or hub name stays one. A path never refers to the working directory."""
    return (
        str((folder / text).absolute()) if (folder / text).exists() or Path(text).exists() else text
    )
