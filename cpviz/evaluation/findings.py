"""Calibrating and testing on the frames that a study has scored so far."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from cpviz.conformal.curves import RiskCurve, risk_curve
from cpviz.conformal.grid import LOOSEST
from cpviz.conformal.metrics import FigureTotals
from cpviz.conformal.rules import make_rule
from cpviz.conformal.rules.rule import Losses, Meter, Rule
from cpviz.conformal.shift.alarm import Alarm
from cpviz.conformal.shift.methods import Signals
from cpviz.conformal.shift.online import online_levels
from cpviz.conformal.thresholds import Calibration, Evidence, calibrate
from cpviz.core.choices import Method, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Entry
from cpviz.data.kinship import Split
from cpviz.evaluation.batches import Batches
from cpviz.evaluation.calibration import StoredCalibration
from cpviz.evaluation.plan import Plan, ShotId
from cpviz.evaluation.results import Result, omission_notes
from cpviz.evaluation.scope import Scope, Source
from cpviz.evaluation.verdicts import Ceiling, Situation, promise
from cpviz.models.inference.runtime import pick_runtime
from cpviz.scoring.records import Record

_SPLITS_FOR_ALARM_RATE = 10


class Findings:
    def __init__(
        self, plan: Plan, records: Mapping[ShotId, Record], failures: Sequence[str]
    ) -> None:
        self.plan, self.experiment, self._records = plan, plan.experiment, records
        self.skipped = (*(each for pool in plan.pools for each in pool.unreadable), *failures)
        """A message for each frame that could not be read."""
        self._shift = self.experiment.chosen_shift
        self._device = pick_runtime().device
        self._can_calibrate = np.array(
            [
                all(shot in records for shot in plan.calibration_shots(frame))
                for frame in range(len(plan.pools[0]))
            ]
        )
        self._can_test = np.array(
            [(frame, self.experiment.weather) in records for frame in range(len(plan.entries))]
        )
        # Calibration frames of other data are labelled in other terms, and never tested.
        self._can_test[: len(plan.entries) - len(plan.pools[-1])] = False
        self.splits = [
            Split(
                each.calibration[self._can_calibrate[each.calibration]],
                each.test[self._can_test[each.test]],
            )
            for each in plan.splits
        ]
        """The plan's splits, less the frames that are not scored yet."""

    @property
    def has_results(self) -> bool:
        return any(len(split.calibration) and len(split.test) for split in self.splits)

    @cached_property
    def rule(self) -> Rule:
        return self._rule(self.experiment.method)

    @property
    def scored(self) -> int:
        """How many frames are scored in the test weather."""
        return len(self._scored)

    @cached_property
    def _scored(self) -> Batches:
        frames = np.flatnonzero(self._can_test).tolist()
        return self._batches((frame, self.experiment.weather) for frame in frames)

    @cached_property
    def curve(self) -> RiskCurve:
        """Over every scored frame, since a ranking needs no calibration."""
        return risk_curve(self.rule, (batch.summary for batch in self._scored))

    def stored(self, methods: Sequence[Method] = ()) -> StoredCalibration:
        """The first split's calibration, for the experiment's method and any further `methods`."""
        experiment, plan, split = self.experiment, self.plan, self.splits[0]
        if not len(split.calibration):
            raise CpvizError(f"No frame could calibrate. {' '.join(self.skipped[:1])}")
        calibrations = {experiment.method: self._first_calibration}
        for method in methods:
            if method not in calibrations:
                rule = self._rule(method)
                calibrations[method] = self._calibrate(rule, self._evidence_for(rule), split)
        signatures = plan.pools[0].signatures[split.calibration]
        scope = Scope.of(plan.scorer)
        on_cpu = {method: each.cpu() for method, each in calibrations.items()}
        alarm = Alarm(**{name: part.cpu() for name, part in vars(self._alarm(split)).items()})
        return StoredCalibration(scope, self._source(split), on_cpu, alarm, signatures)

    def results(self, alphas: Sequence[float]) -> list[Result]:
        if not self.has_results:
            raise CpvizError(f"No frames are left to test on. {' '.join(self.skipped[:1])}")
        splits = [split for split in self.splits if len(split.calibration) and len(split.test)]
        totals = FigureTotals(self._on_device(self.plan.blocks[self._can_test]))
        calibrations = []
        for split in splits:
            calibration = self._calibrate(self.rule, self._evidence, split)
            rows = self._test_rows(split)
            totals.add(rows, self._meter(rows, self._levels(calibration, alphas, rows)))
            calibrations.append(calibration)
        return [
            self._result(alpha, totals, index, splits, calibrations)
            for index, alpha in enumerate(alphas)
        ]

    def notes(self) -> list[str]:
        return omission_notes(
            self.plan.excluded, self.plan.unmatched, self.skipped, subset=self.plan.subset
        )

    def class_coverage(self, alpha: float) -> dict[str, tuple[float, int]]:
        """In the first split, each class's coverage and the number of test frames that hold it."""
        rows = self._test_rows(self.splits[0])
        levels = rows.new_zeros(self.scored, len(self.rule.constraints))
        levels[rows] = self._levels(self._first_calibration, [alpha], rows)[0]
        coverage = self._scored.class_coverage(self.rule, levels)
        shares, frames = (part[rows].sum(0).tolist() for part in coverage)
        found = zip(self.plan.scorer.labelling.classes, shares, frames, strict=True)
        return {name: (share / count, int(count)) for name, share, count in found if count}

    def frame_coverage(self, alpha: float) -> list[tuple[Entry, float]]:
        """The first split's test frames that hold something to cover, from the least covered."""
        split = self.splits[0]
        rows = self._test_rows(split)
        levels = self._levels(self._first_calibration, [alpha], rows)
        shares, counts = (part[0].tolist() for part in self._meter(rows, levels)["coverage"])
        found = zip(split.test.tolist(), shares, counts, strict=True)
        judged = [(self.plan.entries[frame], share) for frame, share, count in found if count]
        return sorted(judged, key=lambda pair: pair[1])

    def _result(
        self,
        alpha: float,
        totals: FigureTotals,
        index: int,
        splits: Sequence[Split],
        calibrations: Sequence[Calibration],
    ) -> Result:
        experiment = self.experiment
        reaches = [calibration.reach(alpha) for calibration in calibrations]
        uncertified = [reach for reach in reaches if not reach.certified]
        situation = Situation(
            own_frames=not experiment.test_data,
            weather=experiment.weather,
            ceiling=self.ceiling,
            uncertified_splits=len(uncertified) / len(reaches),
        )
        reach = replace(
            max(uncertified or reaches, key=lambda each: each.ceiling),
            unmet_conditions=tuple({at for each in reaches for at in each.unmet_conditions}),
        )
        source = self._source(splits[0])
        return Result(
            experiment=experiment,
            alpha=alpha,
            n_calibration=round(np.mean([len(split.calibration) for split in splits])),
            n_test=round(np.mean([len(split.test) for split in splits])),
            figures=totals.figures(index),
            aurc=self.curve.aurc,
            threshold=self.rule.threshold(
                self._levels(calibrations[0], [alpha], self._test_rows(splits[0]))[0]
            ),
            ceiling=self.ceiling,
            alarm_rate=self._alarm_rate,
            promise=promise(
                experiment.setup.task,
                experiment.method,
                calibrations[0],
                source,
                alpha,
                situation,
                reach,
            ),
            fallback=tuple(dict.fromkeys(name for each in reaches for name in each.fallback)),
            unmatched=self.plan.unmatched,
            excluded=self.plan.excluded,
            skipped=self.skipped,
            subset=self.plan.subset,
        )

    def _source(self, split: Split) -> Source:
        experiment = self.experiment
        weather = experiment.calibration_weather
        return Source(
            dataset=experiment.data.name,
            frames=len(split.calibration),
            weather=str(weather) if weather else None,
            bank=experiment.bank if self._shift is Shift.ADAPTIVE else (),
            independent=not self.plan.pools[0].kinship.has_neighbours,
            vae=experiment.vae,
            unjudged=self.plan.scorer.labelling.unmatched,
        )

    def _rule(self, method: Method) -> Rule:
        labelling = self.plan.scorer.labelling
        return make_rule(labelling.task, method, labelling.classes, labelling.dynamic)

    def _batches(self, shots: Iterable[ShotId]) -> Batches:
        return Batches([self._records[shot] for shot in shots], self._device)

    def _on_device(self, indices: np.ndarray) -> Tensor:
        return torch.as_tensor(indices, device=self._device)

    @cached_property
    def _copies(self) -> int:
        return len(self.plan.calibration_shots(0))

    @cached_property
    def _calibrating(self) -> Batches:
        """Every copy of every frame that can calibrate, frame by frame."""
        frames = np.flatnonzero(self._can_calibrate).tolist()
        return self._batches(each for at in frames for each in self.plan.calibration_shots(at))

    def _evidence_for(self, rule: Rule) -> Evidence:
        unit = self._on_device(self.plan.pools[0].kinship.unit[self._can_calibrate])
        return Evidence(
            self._calibrating.losses(rule),
            self._calibrating.signals(rule, self._shift, self.experiment.vae),
            unit.repeat_interleave(self._copies),
            torch.arange(self._copies, device=self._device).repeat(len(unit)),
        )

    @cached_property
    def _evidence(self) -> Evidence:
        return self._evidence_for(self.rule)

    @cached_property
    def _test_signals(self) -> Signals:
        return self._scored.signals(self.rule, self._shift, self.experiment.vae)

    @cached_property
    def _meter(self) -> Meter:
        return self._scored.meter(self.rule)

    def _calibration_rows(self, split: Split) -> Tensor:
        first = (self._can_calibrate.cumsum() - 1)[split.calibration] * self._copies
        return self._on_device((first[:, None] + np.arange(self._copies)).ravel())

    def _test_rows(self, split: Split) -> Tensor:
        return self._on_device((self._can_test.cumsum() - 1)[split.test])

    def _calibrate(self, rule: Rule, evidence: Evidence, split: Split) -> Calibration:
        test = self._test_signals[self._test_rows(split)] if len(split.test) else None
        chosen = evidence[self._calibration_rows(split)]
        return calibrate(rule, chosen, self._shift, self.experiment.confidence, test)

    @cached_property
    def _first_calibration(self) -> Calibration:
        return self._calibrate(self.rule, self._evidence, self.splits[0])

    @cached_property
    def _test_losses(self) -> Losses:
        return self._scored.losses(self.rule)

    def _levels(self, calibration: Calibration, alphas: Sequence[float], rows: Tensor) -> Tensor:
        if self._shift is not Shift.ONLINE:
            return calibration.levels(alphas, self._test_signals[rows])
        losses = Losses(*(part[rows] for part in self._test_losses))
        return online_levels(calibration, alphas, losses, self._test_signals[rows])

    @cached_property
    def ceiling(self) -> Ceiling | None:
        if self.experiment.setup.task is not Task.DETECTION or not self.has_results:
            return None
        rows = torch.arange(self.scored, device=self._device)
        loosest = rows.new_full((1, len(rows), len(self.rule.constraints)), LOOSEST)
        covered, judged = (part[0] for part in self._meter(rows, loosest)["coverage"])
        tested = torch.cat([self._test_rows(split) for split in self.splits]).unique()
        if not judged[tested].any():
            return None
        blocks = self._on_device(self.plan.blocks[self._can_test])
        on_test, on_all = (float(covered[at].sum() / judged[at].sum()) for at in (tested, rows))
        return Ceiling(on_test, on_all, len(blocks[judged > 0].unique()))

    def _alarm(self, split: Split) -> Alarm:
        rows = self._calibration_rows(split)
        return Alarm.fit(self._calibrating.embedding[rows], self._evidence.unit[rows])

    @cached_property
    def _alarm_rate(self) -> float:
        splits = [each for each in self.splits if len(each.calibration) and len(each.test)]
        fired = [
            self._alarm(split).fires(self._scored.embedding[self._test_rows(split)])
            for split in splits[:_SPLITS_FOR_ALARM_RATE]
        ]
        return float(torch.cat(fired).float().mean())
