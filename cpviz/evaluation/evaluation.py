"""What an experiment's frames show so far."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from cpviz.conformal.calibrator import Evidence, calibrate
from cpviz.conformal.curves import RiskCurve, risk_curve
from cpviz.conformal.grid import LOOSEST
from cpviz.conformal.metrics import Totals
from cpviz.conformal.rules import rule_named
from cpviz.conformal.rules.rule import Rule
from cpviz.conformal.shift.alarm import Alarm
from cpviz.conformal.shift.methods import SHIFT_METHODS, Signals
from cpviz.conformal.thresholds import Thresholds
from cpviz.core.choices import Shift
from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Entry
from cpviz.evaluation.calibration import Calibration, Role
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.measuring import Amend, Measurement, measure
from cpviz.evaluation.results import Omissions, Result
from cpviz.evaluation.sample_records import Records
from cpviz.evaluation.verdicts import Origin
from cpviz.models.inference.runtime import pick_runtime
from cpviz.scoring.records import Batches

_FRAMES_FOR_ALARM_RATE = 1000


class Evaluation:
    """Calibrates and tests on the frames that were scored when it was made."""

    def __init__(self, experiment: Experiment, records: Records) -> None:
        self.experiment, self.sample, self._spool = experiment, records.sample, records.spool
        self._records = records
        self.settled: Evaluation | None = self
        """The one to draw frames with. It changes only as frames double, so pictures hold still."""
        self._failures, self._results = tuple(records.failures.values()), dict[float, Result]()
        self._shift, self._device = experiment.chosen_shift, pick_runtime().device
        sample = self.sample
        sides = np.zeros((2, len(sample.splits), len(sample.entries)), bool)
        for number, split in enumerate(sample.splits):
            sides[0, number, split.calibration] = sides[1, number, split.test] = True
        for frame in np.flatnonzero(sides[0].any(0)).tolist():
            if not all(shot in self._spool for shot in experiment.copies(frame)):
                sides[0, :, frame] = False
        scored = np.array([(at, experiment.weather) in self._spool for at in range(sides.shape[2])])
        # Calibration frames of other data are labelled in other terms, and never tested.
        scored[: len(scored) - len(sample.pools[-1])] = False
        sides[1] &= scored
        usable = np.array(sides.any(2).all(0))
        usable[0] |= not usable.any()
        self._calibrates, self._tests = sides[:, usable]
        self.frames = np.flatnonzero(scored)
        """The scored frames' numbers in the sample, in the order of `batches`."""

    @property
    def has_results(self) -> bool:
        return bool(self._calibrates.any() and self._tests.any())

    @property
    def scored(self) -> int:
        """How many frames are scored in the test weather."""
        return len(self.frames)

    @cached_property
    def rule(self) -> Rule:
        return self._rule(self.experiment.method)

    @cached_property
    def curve(self) -> RiskCurve:
        """Over every scored frame, since a ranking needs no calibration."""
        curves, summaries = self.batches.derived, (batch.summary for batch in self.batches)
        if (key := ("curve", self.experiment.method)) not in curves:
            curves[key] = risk_curve(self.rule, summaries)
        return curves[key]

    @cached_property
    def batches(self) -> Batches:
        """The records of the frames that are scored in the test weather."""
        shots = [(frame, self.experiment.weather) for frame in self.frames.tolist()]
        return self._records.batches(shots, self._device)

    @cached_property
    def omissions(self) -> Omissions:
        sample, experiment = self.sample, self.experiment
        subset = len(sample.scorers[0].labelling.subset or ())
        remarks = [
            *(
                note
                for data in (experiment.data, experiment.test_data)
                if data
                for note in data.notes
            ),
            *(note for pool in sample.pools for note in pool.kinship.notes),
            *(note for scorer in sample.scorers for note in scorer.source.notes()),
            *experiment.thrift(),
            *[f"The model chooses among the data's {subset} ImageNet classes only."] * bool(subset),
        ]
        return Omissions(
            sum(len(pool.excluded) for pool in sample.pools),
            tuple({name: 0 for each in sample.scorers for name in each.labelling.unmatched}),
            (*(each for pool in sample.pools for each in pool.unreadable), *self._failures),
            tuple(dict.fromkeys(remarks)),
        )

    @cached_property
    def calibration(self) -> Calibration:
        return self.calibration_with([])

    def calibration_with(self, methods: Sequence[str]) -> Calibration:
        """For the experiment's method and these."""
        experiment, sample, scorer = self.experiment, self.sample, self.sample.scorers[0]
        by_method = {experiment.method: self._thresholds.cpu()}
        for method in methods:
            if method not in by_method:
                by_method[method] = self._calibrate(self._rule(method)).cpu()
        pools, labelling = sample.pools, scorer.labelling
        roles = np.full(len(sample.entries) + len(pools[0].excluded), Role.HELD_OUT, np.uint8)
        roles[len(pools[0]) : len(sample.entries)] = Role.TESTED
        roles[np.flatnonzero(self._calibrates[0])] = Role.CALIBRATED
        origin = Origin(
            dataset=experiment.data.name,
            frames=int(self._calibrates[0].sum()),
            weather=str(experiment.calibration_weather or "") or None,
            bank=experiment.bank if self._shift is Shift.ADAPTIVE else (),
            independent=not pools[0].kinship.has_neighbours,
            vae=experiment.vae,
            conditions=self._calibrated_conditions[0] if self._shift is Shift.CONDITIONS else (),
            unjudged=labelling.unmatched,
            unlabelled=tuple(labelling.classes[index] for index in labelling.unlabelled),
        )
        signatures = np.concatenate([*(each.signatures for each in pools), pools[0].excluded])
        ceilings = (
            {} if self.ceiling is None else {str(experiment.weather or "clear"): self.ceiling}
        )
        return Calibration(
            scorer.identity, origin, by_method, self._alarm, signatures, roles, ceilings
        )

    def share_calibration(self, other: "Evaluation") -> None:
        """Calibrate once for experiments that differ only in the test weather."""
        method = SHIFT_METHODS[self._shift]
        if (
            other is not self
            and replace(other.experiment, weather=self.experiment.weather) == self.experiment
            and np.array_equal(other._calibrates, self._calibrates)
            and not (method.uses_vae or method.uses_embedding)
        ):
            self._thresholds, self._alarm = other._thresholds, other._alarm

    def unshifted(self) -> Mapping[str, Thresholds]:
        """Under a shift method, those of the same frames without it. No model is run."""
        if self._shift.is_fixed:
            return {}
        experiment = replace(self.experiment, shift=Shift.NONE)
        plain = Evaluation(experiment, self._records)
        methods = self.experiment.sibling_methods()
        return {each: plain._calibrate(self._rule(each)).cpu() for each in methods}

    def at(self, alpha: float) -> Result:
        return self.results([alpha])[0]

    def results(self, alphas: Sequence[float]) -> list[Result]:
        """Several α cost little more than one."""
        if not self.has_results:
            cause = " ".join(self.omissions.skipped[:1])
            raise CpvizError(f"No frames are left to test on. {cause}")
        if new := [alpha for alpha in dict.fromkeys(alphas) if alpha not in self._results]:
            measured = self._measure(self._thresholds, new, self._tests)
            self._results |= {each: self._result(each, measured, at) for at, each in enumerate(new)}
        return [self._results[alpha] for alpha in alphas]

    def totals(self, alphas: Sequence[float], amend: Amend) -> Totals:
        """The sums that results are made of, for pairing them with another model's."""
        return self._measure(self._thresholds, alphas, self._tests, amend).totals

    def frame_coverage(self, alpha: float) -> list[tuple[Entry, float]]:
        """The first split's test frames that hold something to cover, from the least covered."""
        shares = self._measure(self._thresholds.first, [alpha], self._tests[:1]).by_frame[0]
        judged = shares.isfinite().nonzero()[:, 0]
        rows = judged[shares[judged].argsort(stable=True)].tolist()
        return [(self.sample.entries[self.frames[at]], float(shares[at])) for at in rows]

    @cached_property
    def ceiling(self) -> float | None:
        if not self.rule.has_ceiling or not self.has_results:
            return None
        shares = []
        for batch in self.batches:
            shape = (1, batch.summary.frames, len(self.rule.constraints))
            reading = self.rule.meter(batch.summary)(
                torch.full(shape, LOOSEST, device=self._device)
            )
            shares.append(reading.metrics["coverage"].values()[0].cpu())
        tested = torch.cat(shares)[torch.as_tensor(self._tests.any(0)[self.frames])]
        return float(tested.nanmean()) if tested.isfinite().any() else None

    def _result(self, alpha: float, measured: Measurement, index: int) -> Result:
        experiment, calibration = self.experiment, self.calibration
        role = Role.TESTED if experiment.test_data else Role.HELD_OUT
        return Result(
            experiment=experiment,
            alpha=alpha,
            splits=len(self._tests),
            n_calibration=round(self._calibrates.sum(1).mean()),
            n_test=round(self._tests.sum(1).mean()),
            figures=measured.totals.estimates(index),
            by_class=measured.by_class(index),
            by_condition={name: each.estimates(index) for name, each in measured.apart.items()},
            aurc=self.curve.aurc,
            thresholds=measured.thresholds(index),
            ceiling=self.ceiling,
            alarm_rate=self._alarm_rate,
            promise=calibration.promise(alpha, calibration.situation(role, experiment.weather)),
            omissions=self.omissions,
        )

    def _measure(
        self,
        thresholds: Thresholds,
        alphas: Sequence[float],
        tests: np.ndarray,
        amend: Amend | None = None,
    ) -> Measurement:
        frames = self.frames
        blocks = np.unique(self.sample.blocks[frames], return_inverse=True)[1]
        own = (self._on_device(tests[:, frames]), self._on_device(blocks))
        summaries = (batch.summary for batch in self.batches)
        names, condition = self.sample.conditions(frames)
        real = {name: self._on_device(condition == at) for at, name in enumerate(names)}
        apart = real if len(real) > 1 else {}
        return measure(thresholds, alphas, summaries, self._test_signals, *own, apart, amend)

    def _rule(self, method: str) -> Rule:
        labelling = self.sample.scorers[0].labelling
        task = labelling.task
        return rule_named(task, method)(task, labelling.classes, labelling.groups)

    def _on_device(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self._device)

    @cached_property
    def _calibrating(self) -> Batches:
        """Every copy of every frame that calibrates in some split, frame by frame."""
        frames = np.flatnonzero(self._calibrates.any(0)).tolist()
        shots = [shot for frame in frames for shot in self.experiment.copies(frame)]
        return self._records.batches(shots, self._device)

    @cached_property
    def _calibrated_conditions(self) -> tuple[tuple[str, ...], np.ndarray]:
        return self.sample.conditions(np.flatnonzero(self._calibrates.any(0)))

    def _by_copy(self, by_frame: np.ndarray) -> Tensor:
        """From a value for each frame to one for each row of `_calibrating`."""
        own = by_frame[..., np.flatnonzero(self._calibrates.any(0))]
        return self._on_device(own.repeat(len(self.experiment.copies(0)), -1))

    def _signals(self, batches: Batches, rule: Rule) -> Signals:
        if self._shift in (Shift.NONE, Shift.ONLINE, Shift.CONDITIONS):
            return Signals(torch.zeros(len(batches), device=self._device))
        return Signals.join(
            [each.signals(rule, self._shift, self.experiment.vae) for each in batches]
        )

    @cached_property
    def _test_signals(self) -> Signals:
        return self._signals(self.batches, self.rule)

    @cached_property
    def _thresholds(self) -> Thresholds:
        return self._calibrate(self.rule)

    def _calibrate(self, rule: Rule) -> Thresholds:
        if not (batches := self._calibrating):
            raise CpvizError(f"No frame could calibrate. {' '.join(self.omissions.skipped[:1])}")
        copies, method = len(self.experiment.copies(0)), SHIFT_METHODS[self._shift]
        condition = torch.arange(len(batches), device=self._device) % copies
        if self._shift is Shift.CONDITIONS:
            condition = self._on_device(self._calibrated_conditions[1])
        evidence = Evidence(
            (rule.losses(batch.summary) for batch in batches),
            self._signals(batches, rule),
            self._by_copy(self.sample.pools[0].kinship.unit),
            condition,
        )
        tests = []
        if self.has_results and (method.uses_vae or method.uses_embedding):
            masks = self._on_device(self._tests[:, self.frames])
            tests = [self._test_signals[mask] for mask in masks]
        splits = self._by_copy(self._calibrates)
        return calibrate(rule, evidence, self._shift, self.experiment.confidence, splits, tests)

    @cached_property
    def _alarm(self) -> Alarm | None:
        if not self.experiment.source.embeds:
            return None
        rows = self._by_copy(self._calibrates[0]).cpu().nonzero()[:, 0]
        kinship = self.sample.pools[0].kinship
        chosen = Alarm.sample(unit := self._by_copy(kinship.unit).cpu()[rows])
        seen = self._calibrating.embeddings_and_edges(rows[chosen].tolist())
        return Alarm.fit(*seen, unit[chosen], independent=not kinship.has_neighbours)

    @cached_property
    def _alarm_rate(self) -> float | None:
        """Over the first split's test frames."""
        if self._alarm is None:
            return None
        rows = np.flatnonzero(self._tests[0, self.frames])
        rows = rows[:: -(-len(rows) // _FRAMES_FOR_ALARM_RATE)].tolist()
        return float(self._alarm.fires(*self.batches.embeddings_and_edges(rows)).float().mean())
