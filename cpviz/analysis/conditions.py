"""Whether a calibration holds in each of the real conditions that the data names."""

from dataclasses import replace

from cpviz.conformal.metrics import METRICS
from cpviz.core.choices import DEFAULT_METHOD, Shift
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.results import Result


def condition_experiments(base: Experiment) -> list[Experiment]:
    """One calibration for all frames together, and one that serves each condition."""
    if len({entry.condition for entry in base.data.labelled(base.task)}) < 2:
        return []
    method = DEFAULT_METHOD if base.rule.published else base.method
    plain = replace(base, method=method, weather=None, calibration_weather=None)
    return [replace(plain, shift=shift) for shift in (None, Shift.CONDITIONS)]


def condition_rows(together: Result, each: Result) -> list[dict[str, object]]:
    cost, rows = together.experiment.rule.cost, []
    for name in together.by_condition:
        row: dict[str, object] = {"Condition": name}
        for words, result in (("calibrated together", together), ("for each condition", each)):
            for metric, estimate in result.by_condition.get(name, {}).items():
                if metric in ("coverage", cost):
                    row[f"{METRICS[metric].label}, {words}"] = estimate.value
        rows.append(row)
    return rows
