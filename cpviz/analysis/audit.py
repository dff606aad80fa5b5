"""Auditing labels against a model. Nothing is changed, and no label is dropped."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cpviz.analysis.box_suspects import Sighting, doubt_boxes
from cpviz.analysis.suspects import LEAST_SCORE, Doubt, Kind, doubt_image, doubt_mask
from cpviz.analysis.threshold_costs import Cost, threshold_costs
from cpviz.core.choices import Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.core.pipelining import surviving
from cpviz.core.predictions import PixelPrediction
from cpviz.core.progress import Progress, no_progress
from cpviz.data.dataset import Entry
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.running import evaluate
from cpviz.scoring.boxed import Boxed
from cpviz.scoring.scorer import Scored, Scorer, Shot

ADVICE = "Correct wrong labels, and calibrate anew. Dropping hard ones voids the guarantee."


@dataclass(frozen=True)
class Suspect:
    frame: int
    """Its number in the sample."""
    entry: Entry
    doubt: Doubt
    label: str | None
    """The data's class. None where a label is missing."""
    said: str | None
    """The model's class. None where it has no box."""
    scale: tuple[float, float]
    """From working pixels to those of the picture's file."""
    cost: Cost | None = None

    def __str__(self) -> str:
        match self.doubt.kind:
            case Kind.MISSING:
                return f"Unlabelled {self.said}?"
            case Kind.MISPLACED:
                return f"Misplaced {self.label}?" if self.said else f"{self.label}, hardly detected"
            case Kind.HARD:
                return f"Hard {self.label}"
        return f"{self.said}, not {self.label}?"

    def row(self) -> dict[str, Any]:
        """As `cpviz audit --json` prints it. Boxes are in the pixels of the picture's file."""
        doubt = self.doubt
        row: dict[str, Any] = {"frame": self.entry.name, "kind": str(doubt.kind)}
        row |= {"score": doubt.score, "label": self.label, "predicted": self.said}
        for name, xyxy in (("xyxy", doubt.xyxy), ("predicted_xyxy", doubt.said_xyxy)):
            if xyxy:
                row[name] = [round(a * b, 2) for a, b in zip(xyxy, self.scale * 2, strict=True)]
        if self.cost:
            row |= {"boxes_cost": round(self.cost.alone, 3), "boxes_left": round(self.cost.left, 3)}
        return row


@dataclass(frozen=True, eq=False)
class Audit:
    evaluation: Evaluation
    suspects: list[Suspect]
    """Most suspect first."""
    scales: dict[int, tuple[float, float]]
    """Of each frame that was audited."""
    setters: tuple[Suspect, ...] = ()
    """The objects that set the thresholds, costliest first. `priced` finds them."""
    boxes_per_frame: float | None = None

    @property
    def scorer(self) -> Scorer:
        return self.evaluation.sample.scorers[0]

    def notes(self) -> list[str]:
        return self.evaluation.omissions.notes()

    def rows(self) -> list[dict[str, Any]]:
        return [each.row() for each in self.suspects]

    def priced(self, alpha: float, progress: Progress = no_progress) -> "Audit":
        """With the objects that set a detector's thresholds, if all frames calibrate at α."""
        if self.scorer.task is not Task.DETECTION:
            return self
        labels = {(each.frame, each.doubt.xyxy): each for each in self.suspects if each.label}
        now, costs = threshold_costs(self.evaluation, alpha, labels, progress)
        setters = {}
        for place, label, cost in costs:
            if (frame := place[0]) in self.scales:
                hard = self._suspect(frame, Doubt(Kind.HARD, 0.0, label, None, place[1]))
                setters[place] = replace(labels.get(place, hard), cost=cost)
        suspects = [setters.get((each.frame, each.doubt.xyxy), each) for each in self.suspects]
        suspects += [each for place, each in setters.items() if place not in labels]
        return replace(self, suspects=suspects, setters=(*setters.values(),), boxes_per_frame=now)

    def _suspect(self, frame: int, doubt: Doubt) -> Suspect:
        labelling, data = self.scorer.labelling, self.evaluation.experiment.data
        label, said = (
            None if at is None else labelling.name_in(data, at) for at in (doubt.label, doubt.said)
        )
        entry = self.evaluation.sample.entries[frame]
        return Suspect(frame, entry, doubt, label, said, self.scales[frame])


def as_labelled(experiment: Experiment) -> Experiment:
    """Labels are audited on all frames, as they are."""
    clear = replace(experiment, shift=Shift.NONE, weather=None, calibration_weather=None)
    return replace(clear, test_data=None, splits=0)


def audit_labels(
    experiment: Experiment, progress: Progress = no_progress, cluster: Executor | None = None
) -> Audit:
    evaluation = evaluate(as_labelled(experiment), progress, cluster)
    scorer, entries = evaluation.sample.scorers[0], evaluation.sample.entries
    labelling, size = scorer.labelling, evaluation.scored
    of_boxes = scorer.task is Task.DETECTION
    score = scorer.boxed if of_boxes else partial(scorer.scored, urgent=False)
    scales, sightings, doubts = {}, {}, dict[int, list[Doubt]]()
    for done, at in enumerate(evaluation.frames.tolist(), 1):
        progress("Checking labels", done, size)
        seen = surviving(partial(score, job_size=size), Shot(entries[at]))
        if isinstance(seen, Boxed):
            assert seen.objects is not None
            scales[at] = seen.scale
            sightings[at] = Sighting.of(seen.objects, seen.prediction, labelling.unlabelled)
        elif isinstance(seen, Scored):
            assert isinstance(seen.prediction, PixelPrediction)
            scales[at] = seen.frame.file_scale
            find = doubt_mask if scorer.task is Task.SEGMENTATION else doubt_image
            own = find(seen.frame, seen.prediction)
            doubts[at] = [each for each in own if each.score >= LEAST_SCORE]
    if not scales:
        raise CpvizError(f"No frame can be audited. {' '.join(evaluation.omissions.skipped[:1])}")
    if sightings:
        found = doubt_boxes([*sightings.values()], len(labelling.classes))
        doubts = dict(zip(sightings, found, strict=True))
    audit = Audit(evaluation, [], scales)
    suspects = [
        audit._suspect(frame, each)
        for frame, own in doubts.items()
        for each in own
        if each.score >= LEAST_SCORE and each.said not in labelling.unlabelled
    ]
    return replace(audit, suspects=sorted(suspects, key=lambda each: -each.doubt.score))
