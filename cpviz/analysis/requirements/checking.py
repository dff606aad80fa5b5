"""Checking requirements on labelled data. Every front end shows these verdicts and sentences."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cpviz.analysis.requirements.counting import Counts, Target, count
from cpviz.analysis.requirements.file import Requirement
from cpviz.analysis.requirements.judging import Judged
from cpviz.conformal.grid import LEVELS, LOOSEST, probability_cutoff
from cpviz.conformal.learn_then_test import Decision, Verdict, decide
from cpviz.conformal.metrics import percent
from cpviz.core.choices import Shift, Task
from cpviz.core.progress import Progress, no_progress
from cpviz.data.dataset import Dataset
from cpviz.evaluation.aims import listed
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.sample import Sample
from cpviz.evaluation.sample_records import Records
from cpviz.scoring.labelling import Labelling
from cpviz.scoring.sources.source import PredictionSource

CUTOFFS = probability_cutoff(torch.arange(LEVELS)).numpy()
_ITEMS = {Task.DETECTION: "objects", Task.SEGMENTATION: "pixels", Task.CLASSIFICATION: "images"}
_LEAST_GROWTH = 1.1


@dataclass(frozen=True)
class Outcome:
    """One requirement's verdict, and its figures at `levels`."""

    judged: Judged
    decision: Decision
    levels: Mapping[int, int]
    """For each of its classes. Unless it is met, the nearest that it comes by itself."""
    rivals: tuple[str, ...]
    task: Task

    @property
    def requirement(self) -> Requirement:
        return self.judged.counts.requirement

    @property
    def name(self) -> str:
        return self.requirement.name

    @property
    def verdict(self) -> Verdict:
        return self.decision.verdict

    @property
    def span(self) -> tuple[int, int]:
        """Where its classes' levels differ, misses are read at the first and costs at the last."""
        return min(self.levels.values()), max(self.levels.values())

    @property
    def frames(self) -> int:
        return len(self.judged.counts.frames)

    @property
    def items(self) -> int:
        return round(self.judged.counts.columns[0].sum(dtype=float))

    @property
    def coverage(self) -> float | None:
        return 1 - float(self.judged.misses.value[self.span[0]]) if self.items else None

    @property
    def cost(self) -> float:
        return float(self.judged.cost.value[self.span[1]])

    @property
    def cost_name(self) -> str:
        return "false_boxes_per_frame" if self.task is Task.DETECTION else "abstained"

    @cached_property
    def missed_objects(self) -> list[Target]:
        """The largest first."""
        targets = self.judged.counts.targets
        missed = (each for each in targets if each.entry > self.levels[each.class_id])
        return sorted(missed, key=lambda each: -each.height_px)

    @cached_property
    def missed_by_frame(self) -> list[tuple[int, int]]:
        """Frames of the sample with how much each misses, the most first."""
        counts = self.judged.counts
        missed = zip(counts.frames, map(round, counts.columns[1][:, self.span[0]]), strict=True)
        return sorted((each for each in missed if each[1]), key=lambda each: -each[1])

    @property
    def leans_to_met(self) -> bool:
        return bool(np.isfinite(self.decision.finding.to_prove).any())

    @cached_property
    def more_frames(self) -> int | None:
        """That would probably settle it, if they show what these do."""
        finding = self.decision.finding
        growth = finding.to_prove.min() if self.leans_to_met else finding.to_refute.max()
        if self.verdict is not Verdict.UNDECIDED or np.isinf(growth):
            return None
        if not (self.leans_to_met and self.judged.kinship.has_neighbours):
            growth = max(growth, _LEAST_GROWTH) - 1
        more = max(1, growth * self.frames)
        step = 10 ** max(0, int(math.log10(more)) - 1)
        return math.ceil(more / step) * step

    def cost_text(self, cost: float) -> str:
        boxes = self.task is Task.DETECTION
        return f"{cost:.2f} false boxes a frame" if boxes else f"{cost:.1%} abstained"

    @property
    def measured(self) -> str:
        weather, items = self.judged.counts.weather, _ITEMS[self.task]
        frames = f"{self.frames:,} frames" + f" in simulated {weather}" * bool(weather)
        found = f"{self.coverage or 0:.1%} of {self.items:,} {items} are found"
        scores = " to ".join(dict.fromkeys(f"{CUTOFFS[at]:.4g}" for at in self.span[::-1]))
        return (
            f"In {frames}, {found if self.items else f'there are no such {items}'}, with "
            f"{self.cost_text(self.cost)}, at a threshold of {scores}."
        )

    @property
    def reason(self) -> str:
        rivals = listed(self.rivals) if self.rivals else ""
        sharing = f" at the threshold that it shares with {rivals}" * bool(rivals)
        if self.verdict is Verdict.MET:
            return self._proof()
        if self.verdict is Verdict.NOT_MET:
            if self.rivals:
                return f"It cannot be met{sharing}."
            misses = self.judged.misses
            if misses.finding and misses.finding.refuted[LOOSEST]:
                return f"Even the loosest threshold finds only {1 - misses.value[LOOSEST]:.1%}."
            return "No threshold meets its limits, and chance does not explain the gap."
        lean = "met" if self.leans_to_met else "not met"
        if not self.items and self.requirement.coverage:
            return f"Add frames that show such {_ITEMS[self.task]}, or widen the filters."
        if self.more_frames is None:
            return "The figures lie on a limit, which no number of such frames can prove."
        if self.leans_to_met and self.judged.kinship.has_neighbours:
            return (
                "Neighbouring frames of a sequence cannot prove it. About "
                f"{self.more_frames:,} frames that lie far apart would probably show it is met."
            )
        showing = int((self.judged.counts.columns[0] > 0).sum())
        return (
            f"About {self.more_frames:,} more labelled frames would probably settle it, given that "
            f"{showing:,} of these hold such {_ITEMS[self.task]}. "
            f"So far it leans to {lean}{sharing}."
        )

    def _proof(self) -> str:
        judged, (tight, loose), proven, assumed = self.judged, self.span, [], []
        if judged.misses.finding:
            proven.append(f"at least {1 - judged.misses.high[tight]:.1%} found")
            if self.task is not Task.CLASSIFICATION:
                assumed.append(f"{judged.most_items:,.0f} such {_ITEMS[self.task]}")
        if judged.cost.finding:
            proven.append(f"at most {self.cost_text(judged.cost.high[loose])}")
            assumed += [f"{judged.most_cost[loose]:.0f} false boxes"] * judged.of_boxes
        caps = f", if no frame has more than {' or '.join(assumed)}" * bool(assumed)
        return f"For new frames like these: {' and '.join(proven)}{caps}."

    def row(self) -> dict[str, Any]:
        judged, (tight, loose) = self.judged, self.span
        costs = float(judged.cost.low[loose]), float(judged.cost.high[loose])
        misses = judged.misses.high[tight], judged.misses.low[tight]
        return {
            "name": self.name,
            "verdict": str(self.verdict),
            "asked": {key: at for key, at in vars(self.requirement).items() if at is not None},
            "reason": f"{self.measured} {self.reason}",
            "frames": self.frames,
            _ITEMS[self.task]: self.items,
            "threshold": float(CUTOFFS[tight]),
            "coverage": self.coverage,
            "coverage_bounds": [max(0.0, 1 - float(each)) for each in misses],
            self.cost_name: self.cost,
            f"{self.cost_name}_bounds": [each if each < math.inf else None for each in costs],
            "assumed_most_per_frame": judged.most_items,
            "more_frames": self.more_frames,
        }


@dataclass(frozen=True)
class Checked:
    sample: Sample
    data: Dataset
    confidence: float
    outcomes: tuple[Outcome, ...]
    levels: Mapping[int, int]
    """For the classes of the requirements that are met."""
    notes: tuple[str, ...]

    @property
    def labelling(self) -> Labelling:
        return self.sample.scorers[0].labelling

    @property
    def verdict(self) -> Verdict:
        return max((each.verdict for each in self.outcomes), key=list(Verdict).index)

    @property
    def thresholds(self) -> dict[str, float]:
        """The least score of each class. Together they meet the requirements that are met."""
        classes = self.labelling.classes
        return {classes[at]: float(CUTOFFS[level]) for at, level in sorted(self.levels.items())}

    @property
    def headline(self) -> str:
        verdicts = [each.verdict for each in self.outcomes]
        tally = ", ".join(f"{verdicts.count(each)} {each}" for each in Verdict if each in verdicts)
        return f"{tally}, at {percent(self.confidence)} confidence, on {self.data.name}."


def check_requirements(
    data: Dataset,
    source: PredictionSource,
    require: Sequence[Requirement],
    confidence: float,
    limit: int | None = None,
    progress: Progress = no_progress,
) -> Checked:
    """The requirements share the error evenly, so those that are met hold together."""
    experiment = Experiment(data, source, shift=Shift.NONE, splits=0, limit=limit)
    records = Records(sample := Sample.of(experiment, progress))
    counts = [Counts.empty(each, experiment, sample) for each in require]
    count(counts, records, progress)
    failure = (1 - confidence) / len(require)
    judged = [Judged(each, sample.pools[0].kinship, failure) for each in counts]
    findings = []
    for done, each in enumerate(judged, 1):
        findings.append(each.finding)
        progress("Testing requirements", done, len(judged))
    decisions = decide(findings, [each.classes for each in counts])
    pairs, outcomes = list(zip(judged, decisions, strict=True)), []
    levels = _shared_levels([own for own, each in pairs if each.verdict is Verdict.MET])
    for own, decision in pairs:
        met, rivals = decision.verdict is Verdict.MET, (require[at].name for at in decision.rivals)
        at = {each: levels[each] if met else _nearest(own) for each in own.counts.classes}
        outcomes.append(Outcome(own, decision, at, tuple(rivals), source.task))
    notes = Evaluation(experiment, records).omissions.notes()
    return Checked(sample, data, confidence, tuple(outcomes), levels, tuple(notes))


def _shared_levels(met: Sequence[Judged]) -> dict[int, int]:
    """The tightest proven level of each class, or the loosest if only its cost is limited."""
    levels = {}
    for index in {index for each in met for index in each.counts.classes}:
        own = [each for each in met if index in each.counts.classes]
        proven = np.flatnonzero(np.all([each.finding.proven for each in own], 0))
        levels[index] = int(proven[0 if any(each.misses.finding for each in own) else -1])
    return levels


def most_found(judged: Judged) -> int:
    """The tightest level that finds as much as any whose measured cost is within the limit."""
    most = judged.counts.requirement.max_cost
    affordable: NDArray[np.bool_] = judged.cost.value <= (np.inf if most is None else most)
    return int(np.where(affordable, judged.misses.value, np.inf).argmin())


def _nearest(judged: Judged) -> int:
    to_prove = judged.finding.to_prove
    return int(to_prove.argmin()) if np.isfinite(to_prove).any() else most_found(judged)
