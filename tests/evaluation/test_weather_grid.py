from dataclasses import replace

import pytest

from cpviz.analysis import weather_grid
from cpviz.analysis.weather_grid import SHIFTS, WeatherGrid
from cpviz.core.choices import Shift
from cpviz.evaluation.evaluation import evaluate
from cpviz.render.charts.weather import (
    shift_signals_chart,
    signals_table,
    summary_table,
    weather_grid_chart,
)
from cpviz.weather import Weather
from tests.evaluation import experiments
from tests.streets import write_streets

FOG, NIGHT = Weather("fog", 3), Weather("night", 5)


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    monkeypatch.setattr(weather_grid, "CELLS", (None, FOG, NIGHT))
    return experiments.experiment(write_streets(tmp_path / "data", 8), splits=2)


def test_every_cell_equals_its_own_experiment(experiment):
    grid = WeatherGrid(experiment)
    grid.fill([0.4])
    assert (grid.missing(0.4), grid.missing(0.3)) == (0, 15)
    for shift in SHIFTS:
        [alone] = evaluate(replace(experiment, weather=FOG, shift=shift)).results([0.4])
        cell = grid.results(shift, 0.4)[FOG]
        assert (cell.figures, cell.promise) == (alone.figures, alone.promise)
    calibrated = grid.calibration(Shift.NONE, FOG).origin.frames
    assert (calibrated, len(grid.cells[FOG].frames)) == (4, 4)


def test_every_weather_is_sketched_before_any_is_finished(experiment, model_runs):
    grid, sketched = WeatherGrid(experiment), []

    def watch(stage, done, total):
        if len(grid.cells) == 3 and not sketched:
            sketched.extend([done, grid.cells[FOG].sketch, grid.missing(0.4)])

    grid.fill([0.4], watch)
    assert sketched == [8 + 2 * 4, True, 11]
    assert not grid.cells[FOG].sketch


def test_nothing_is_scored_unasked(experiment, model_runs):
    grid = WeatherGrid(experiment)
    grid.fill([0.4], cached_only=True)
    assert (grid.cells, model_runs) == ({}, [])
    evaluate(experiment)
    model_runs.clear()
    grid.fill([0.4], cached_only=True)
    assert (list(grid.cells), grid.missing(0.4), model_runs) == ([None], 11, [])
    assert grid.results(Shift.ADAPTIVE, 0.4) == {}


def test_methods_that_do_not_fit_the_rule_are_left_out(experiment):
    grid = WeatherGrid(replace(experiment, method="abstain"))
    assert list(grid.variants) == [Shift.NONE, Shift.ADAPTIVE, Shift.WEIGHTED]


def test_sets_of_every_class_are_marked_and_are_no_success(experiment):
    grid = WeatherGrid(experiment)
    grid.fill([0.05])
    on_target = summary_table(grid, 0.05)["Cells on target"]
    texts = weather_grid_chart(grid, 0.05, FOG).data[1].text[::3]
    for shift, count, text in zip(SHIFTS, on_target, texts, strict=True):
        result = grid.results(shift, 0.05)[FOG]
        # WQLCP gives the test frame no weight, so it rules classes out however few calibrate.
        trivial = shift is not Shift.WQLCP
        assert (result["set_size"] == pytest.approx(19)) == trivial
        assert ("nothing is ruled out" in str(result.promise)) == trivial
        assert ("‡" in text) == (count == "0 of 3") == trivial


def test_the_charts_show_the_grid(experiment):
    grid = WeatherGrid(experiment)
    grid.fill([0.4])
    plain = {weather: each["coverage"] for weather, each in grid.results(Shift.NONE, 0.4).items()}
    _, cells, costs = weather_grid_chart(grid, 0.4, FOG).data
    assert cells.customdata == ("clear", "fog:3", "night:5") * 5
    assert cells.text[1].startswith(f"{100 * plain[FOG]:.1f}")
    set_size = grid.results(Shift.NONE, 0.4)[FOG]["set_size"]
    assert float(costs.text[1]) == pytest.approx(set_size, rel=0.01)
    assert summary_table(grid, 0.4)["Lowest coverage"][0] == min(plain.values())
    signals = signals_table(grid, 0.4)
    assert signals["coverage lost"].tolist() == [plain[None] - each for each in plain.values()]
    assert len(shift_signals_chart(signals).data) == 3 * 4
