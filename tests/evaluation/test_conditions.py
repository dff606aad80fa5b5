"""Real conditions, and prompts that follow the data."""

from dataclasses import replace

import pytest
import torch

from cpviz.analysis.conditions import condition_experiments, condition_rows
from cpviz.api.predictor import Predictor
from cpviz.conformal.calibrator import calibrate
from cpviz.conformal.rules.pixel_sets import Sets
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.choices import Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Dataset
from cpviz.data.layouts import open_dataset
from cpviz.evaluation.running import evaluate
from cpviz.evaluation.verdicts import Standing
from cpviz.scoring.sources import open_model
from tests.conformal.simulated import evidence_of, for_pixels, noisy_pixels, overall
from tests.evaluation.experiments import experiment
from tests.streets import tiny_model, write_streets


def by_day_and_night(folder, nights):
    data = open_dataset(write_streets(folder, 24))
    named = (
        replace(each, condition="night" if at < nights else "day")
        for at, each in enumerate(data.entries)
    )
    return replace(data, entries=tuple(named))


def test_a_hard_condition_is_served_where_one_calibration_for_all_falls_short():
    rule = for_pixels(Sets)
    day, night = (
        summarise_pixels(*noisy_pixels(n, signal=signal)) for n, signal in ((120, 5), (40, 1))
    )
    evidence = evidence_of(rule, Summary.join([day, night]))
    apart = replace(evidence, condition=(torch.arange(160) >= 120).long())

    def at_night(thresholds):
        return overall(rule.meter(night)(thresholds.levels([0.1], evidence.signals[120:])[0]))

    assert at_night(calibrate(rule, evidence))["coverage"] < 0.8
    assert at_night(calibrate(rule, apart, Shift.CONDITIONS))["coverage"] >= 0.9


def test_each_condition_is_measured_and_promised(tmp_path):
    asked = condition_experiments(experiment(by_day_and_night(tmp_path, 12), splits=1))
    together, each = (evaluate(one).at(0.4) for one in asked)
    assert each.promise.holds and each.promise.aim.endswith("in each of day and night")
    low, high = sorted(together.row()["coverage_by_condition"].values())
    assert low <= together["coverage"] <= high
    rows = condition_rows(together, each)
    assert [row["Condition"] for row in rows] == ["day", "night"]
    assert rows[1]["Coverage, for each condition"] == each.coverage_by_condition["night"]


def test_thresholds_for_conditions_are_shown_as_they_are_exported(tmp_path):
    asked = experiment(by_day_and_night(tmp_path, 12), shift=Shift.CONDITIONS, splits=0)
    predictor = Predictor(evaluate(asked).calibration)
    shown, exported = predictor.thresholds(0.4), predictor.export(alpha=0.4)["thresholds"]
    assert set(shown.values()) == set(exported) and 0 < max(exported) < 1


def test_a_rare_condition_is_named_and_none_is_an_error(tmp_path):
    data = by_day_and_night(tmp_path, 3)
    found = evaluate(experiment(data, shift=Shift.CONDITIONS, splits=0)).calibration.promise(0.1)
    assert found.standing is Standing.TOO_FEW and "frames in night, and has 3" in found.reason
    with pytest.raises(CpvizError, match="name no conditions"):
        experiment(tmp_path, shift=Shift.CONDITIONS)


@pytest.mark.parametrize(
    ("classes", "renames", "prompts"),
    [
        (("cone", "Oil_barrel"), {}, ("cone", "oil barrel")),
        (("Pedestrian", "bus", "car"), {}, ("person", "bus", "car")),
        (
            ("bus", "car", "kite"),
            {"bus": "truck", "kite": None},
            ("car", "truck", "person", "cyclist"),
        ),
        (("Car", "Pedestrian", "Tram"), {}, ("car", "truck", "person", "cyclist")),
    ],
)
def test_prompts_follow_the_data_where_the_defaults_do_not_cover_it(classes, renames, prompts):
    data = Dataset("own", "", (None,), object_classes=classes, renames=renames)
    assert open_model(Task.DETECTION, tiny_model(Task.DETECTION), data).identity.classes == prompts
