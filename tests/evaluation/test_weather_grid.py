from dataclasses import replace

import pandas as pd
import pytest

from cpviz.analysis import weather_grid
from cpviz.analysis.weather_grid import SHIFTS, WeatherGrid
from cpviz.core.choices import Shift
from cpviz.evaluation.running import evaluate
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


def test_a_cell_draws_with_the_calibration_for_its_own_weather(experiment):
    grid = WeatherGrid(experiment)
    grid.fill([0.4])
    alone = evaluate(replace(experiment, weather=NIGHT, shift=Shift.WQLCP)).calibration
    assert grid.calibration(Shift.WQLCP, NIGHT).key == alone.key
    assert grid.calibration(Shift.WQLCP, None).key != alone.key


def test_no_cell_is_plain_green_while_few_frames_force_caution(experiment):
    grid = WeatherGrid(experiment)
    grid.fill([0.25])
    # Four frames may lose 0.25 × 5 − 1 between them.
    assert grid.aimed_at(0.25) == pytest.approx(1 - 0.25 / 4)
    assert (grid.is_cautious(0.25), grid.is_cautious(0.4)) == (True, False)
    assert max(map(max, weather_grid_chart(grid, 0.25, (FOG, Shift.NONE)).data[0].z)) < 1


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
    texts = weather_grid_chart(grid, 0.05, (FOG, Shift.NONE)).data[1].text[::3]
    for shift, count, text in zip(SHIFTS, on_target, texts, strict=True):
        result = grid.results(shift, 0.05)[FOG]
        assert (result["set_size"], count) == (pytest.approx(19), "0 of 3")
        assert "nothing is ruled out" in result.verdict()
        # WQLCP gives the test frame no weight, so only its scale fills the sets.
        too_few = shift is not Shift.WQLCP
        assert ("nothing is ruled out" in str(result.promise)) == ("‡" in text) == too_few


def test_the_charts_show_the_grid(experiment):
    grid = WeatherGrid(experiment)
    grid.fill([0.4])
    plain = {weather: each["coverage"] for weather, each in grid.results(Shift.NONE, 0.4).items()}
    _, cells, costs, doubts, bars = weather_grid_chart(grid, 0.4, (FOG, Shift.NONE)).data
    weathers = ("clear", "fog:3", "night:5")
    assert [*map(tuple, cells.customdata)] == [(at, shift) for shift in SHIFTS for at in weathers]
    low = grid.results(Shift.NONE, 0.4)[FOG].figures["coverage"].interval[0]
    assert doubts.text[1] == f"±{100 * (plain[FOG] - low):.1f}"
    lengths = [end - start for start, end in zip(bars.x[::3], bars.x[1::3], strict=True)]
    assert float(costs.text[lengths.index(max(lengths))]) == max(map(float, costs.text))
    assert cells.text[1].startswith(f"{100 * plain[FOG]:.1f}")
    set_size = grid.results(Shift.NONE, 0.4)[FOG]["set_size"]
    assert float(costs.text[1]) == pytest.approx(set_size, rel=0.01)
    assert summary_table(grid, 0.4)["Lowest coverage"][0] == min(plain.values())
    signals = signals_table(grid, 0.4)
    assert signals["coverage lost"].tolist() == [plain[None] - each for each in plain.values()]
    assert len(shift_signals_chart(signals).data) == 3 * 4


def test_a_signal_is_judged_apart_on_weather_and_on_the_other_shifts():
    rows = [("clear", 0, 0, 100), ("fog", 3, 0.3, 10), ("noise", 3, 0.2, 400)]
    signals = pd.DataFrame(rows, columns=["weather", "severity", "coverage lost", "VAE loss"])
    [title] = shift_signals_chart(signals).layout.annotations
    assert title.text == "weather <b>-1.00</b>, others <b>+1.00</b>"
