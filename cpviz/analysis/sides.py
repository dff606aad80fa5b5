"""Models or modes that are evaluated on the same frames, objects and splits."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cpviz.analysis.mistakes import CORNERS
from cpviz.conformal.curves import RiskCurve, curve_metrics, curve_terms, x_name_of
from cpviz.conformal.grid import LEVELS
from cpviz.conformal.metrics import Ratio
from cpviz.conformal.rules.box_sets import BoxSets
from cpviz.conformal.rules.rule import GROUPS, OVERALL
from cpviz.core.choices import Mode, Shift, Task
from cpviz.core.classes import VOID
from cpviz.core.errors import CpvizError
from cpviz.core.links import short_name
from cpviz.core.progress import Progress, no_progress
from cpviz.data.dataset import Dataset, Frame
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.sample import Sample
from cpviz.evaluation.sample_records import Records
from cpviz.scoring.labelling import Labelling

_MOST_PARTS = 200


@dataclass(frozen=True, eq=False)
class Side:
    """It is calibrated as it would be alone, and judged on every class that any side has."""

    name: str
    evaluation: Evaluation
    groups: tuple[str | None, ...]
    """For each class of the data, its narrowest group, or None if no side has it."""
    counts: Tensor | None
    """(frames, classes of the data) objects or pixels. None if the sides have the same classes."""

    @property
    def labelling(self) -> Labelling:
        return self.evaluation.sample.scorers[-1].labelling

    @property
    def data(self) -> Dataset:
        return self.evaluation.experiment.test_data or self.evaluation.experiment.data

    @property
    def data_classes(self) -> tuple[str, ...]:
        return self.data.classes(self.labelling.task)

    @property
    def lacking(self) -> list[str]:
        """The classes that only other sides have."""
        each = zip(self.data_classes, self.groups, self.labelling.class_map, strict=True)
        return [name for name, group, own in each if group and own == VOID]

    def amend(self, metrics: dict[str, Ratio], rows: slice) -> dict[str, Ratio]:
        """Count the lacking classes as missed."""
        if self.counts is None:
            return metrics
        counts = self.counts[rows].to(metrics["coverage"].numerator.device)
        has = counts.new_tensor([own != VOID for own in self.labelling.class_map])
        judged = counts.new_tensor([group is not None for group in self.groups])
        found = metrics["coverage_pooled"].numerator
        amended = {
            "coverage": Ratio.frame_mean(found, counts @ judged),
            "coverage_pooled": Ratio(found, (counts @ judged).expand_as(found)),
        }
        if recall := metrics.get("recall"):
            amended["recall"] = Ratio(recall.numerator, amended["coverage_pooled"].denominator)
        for group, wider in GROUPS.items():
            inside = counts.new_tensor(
                [group in (own, GROUPS.get(own or "")) for own in self.groups]
            )
            if inside.any() and not (wider == OVERALL and inside.equal(judged)):
                # A model reports no group that holds all or none of its classes.
                share = metrics.get(name := f"coverage_{group}", metrics["coverage"]).numerator
                amended[name] = Ratio.frame_mean(share * (counts @ (inside * has)), counts @ inside)
        return {
            name: ratio for name, ratio in metrics.items() if not name.startswith("coverage")
        } | amended

    @cached_property
    def curve_parts(self) -> Tensor:
        """(parts, 2, 2, levels) the curve's terms, in independent parts of the frames."""
        evaluation = self.evaluation
        blocks = np.unique(evaluation.sample.blocks[evaluation.frames], return_inverse=True)[1]
        part, rule = torch.as_tensor(blocks % _MOST_PARTS), evaluation.rule
        sums, start = torch.zeros(2, 2, LEVELS, int(part.max()) + 1).double(), 0
        for batch in evaluation.batches:
            rows = slice(start, start := start + batch.summary.frames)
            metrics = curve_metrics(rule, batch.summary)
            metrics = self.amend(metrics, rows) if rule.task is Task.DETECTION else metrics
            sums.index_add_(3, part[rows], curve_terms(rule.task, metrics).cpu().double())
        return sums.movedim(-1, 0)

    @property
    def curve(self) -> RiskCurve:
        return RiskCurve.of_sums(x_name_of(self.labelling.task), self.curve_parts.sum(0))

    def items(self, alpha: float) -> pd.DataFrame:
        """How far each object or region is "covered" at the first split's thresholds.

        "frame" is a number in the sample, "class" a name of the data, and "size" a height or a
        count of pixels. Objects also have CORNERS.
        """
        return pd.concat(self._items(alpha), ignore_index=True)

    def _items(self, alpha: float) -> Iterator[pd.DataFrame]:
        calibration, frames, start = self.evaluation.calibration, self.evaluation.frames, 0
        rule = calibration.rule
        names = {at: self.labelling.name_in(self.data, at) for at in self.labelling.class_map}
        for batch in self.evaluation.batches:
            batch = replace(batch, summary=(summary := batch.summary.to("cpu")))
            levels = calibration.levels([alpha], batch)
            if isinstance(rule, BoxSets):
                frame, of_class = summary.frame_of("object"), summary["object.class"]
                xyxy, covered = summary["object.xyxy"], rule.covered(summary, levels).float()
                columns = dict(zip(CORNERS, xyxy.T, strict=True), size=xyxy[:, 3] - xyxy[:, 1])
            else:
                _, (frame, of_class, pixels), covered = rule.meter(summary)(levels)
                columns = {"size": pixels}
            yield pd.DataFrame(
                {"frame": frames[start + frame.numpy()], "covered": covered[0].numpy()}
                | {"class": pd.Series([names[each] for each in of_class.tolist()], dtype=object)}
                | {name: column.numpy() for name, column in columns.items()}
            )
            start += summary.frames


def evaluate_together(
    experiments: Sequence[Experiment],
    progress: Progress = no_progress,
    cluster: Executor | None = None,
    names: Sequence[str] = (),
) -> list[Side]:
    """The experiments differ in their source alone.

    A frame that fitted any of the models, or that any of them cannot score, is left out for all.
    """
    if len({each.chosen_shift for each in experiments}) > 1:
        experiments = [replace(each, shift=Shift.NONE) for each in experiments]
    slow = any(each.source.identity.mode is not Mode.VANILLA for each in experiments)
    if slow and not experiments[0].test_data:
        limit = experiments[0].limit or experiments[0].data.costly_frames
        experiments = [replace(each, limit=limit) for each in experiments]
    names = names or _names(experiments)
    fitted = np.concatenate([each.source.fitted_on for each in experiments])
    samples = [Sample.of(each, progress, fitted) for each in experiments]
    records = [Records(replace(samples[0], scorers=each.scorers)) for each in samples]
    shots, failures = samples[0].shots(experiments[0]), dict[int, str]()
    for name, own in zip(names, records, strict=True):
        for done, _ in enumerate(own.score(shots, cluster), 1):
            progress(f"Scoring {name}", done, len(shots))
        failures |= own.failures
    if failures:
        records = [Records(own.sample, failures=failures) for own in records]
        for own in records:
            list(own.score([shot for shot in shots if shot[0] not in failures], cluster))
    evaluations = list(map(Evaluation, experiments, records))
    if not evaluations[0].has_results:
        raise CpvizError(f"No frames are left to test on. {min(failures.values(), default='')}")
    labellings = [each.scorers[-1].labelling for each in samples]
    by_side = [[at != VOID and own.groups[at] for at in own.class_map] for own in labellings]
    groups = tuple(next(filter(None, each), None) for each in zip(*by_side, strict=True))
    counts = None
    if len({own.unmatched for own in labellings}) > 1:
        frames, counted = evaluations[0].frames.tolist(), []
        for done, frame in enumerate(frames, 1):
            counted.append(_count(samples[0].entries[frame].load(), labellings[0]))
            progress("Counting labels", done, len(frames))
        counts = torch.tensor(np.array(counted)).float()
    return [Side(*each, groups, counts) for each in zip(names, evaluations, strict=True)]


def _names(experiments: Sequence[Experiment]) -> list[str]:
    """The shortest that tell the sides apart."""
    models = [short_name(each.source.identity.model) for each in experiments]
    modes = [str(each.source.identity.mode) for each in experiments]
    if len(set(modes)) > 1:
        both = [f"{model}, {mode}" for model, mode in zip(models, modes, strict=True)]
        return modes if len(set(models)) == 1 else both
    if len(set(models)) == len(models):
        return models
    return [f"{model} ({chr(at)})" for at, model in enumerate(models, ord("A"))]


def _count(frame: Frame, labelling: Labelling) -> np.ndarray:
    if labelling.task is Task.DETECTION:
        assert frame.objects is not None
        labels = frame.objects.class_id[~frame.objects.ignored]
    else:
        own = frame.mask if labelling.task is Task.SEGMENTATION else frame.image_class
        labels = np.asarray(own, np.int64).ravel()
    return np.bincount(labels[labels != VOID], minlength=len(labelling.class_map))
