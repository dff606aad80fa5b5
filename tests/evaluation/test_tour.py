import re
from dataclasses import dataclass, field, replace

import pytest
import torch

from cpviz.analysis.tour import plan_tour, tour_shots, tour_steps, tour_titles
from cpviz.analysis.tour_trust import Trust, caveats, conclusion, table
from cpviz.conformal.metrics import Estimate
from cpviz.core.choices import Shift, Task
from cpviz.core.predictions import PixelPrediction
from cpviz.data.layouts import open_dataset
from cpviz.evaluation.calibration import Role
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.running import evaluate
from cpviz.weather import Weather
from tests.evaluation.experiments import experiment
from tests.scoring.stand_in import StandIn
from tests.streets import write_streets


@dataclass(frozen=True)
class Nightblind(StandIn):
    """Right on most pixels, and sure of the wrong class on half of a picture that is too dark."""

    darkest: int = 0
    seen: list = field(default_factory=list, compare=False)

    def key(self):
        return "nightblind", self.darkest

    def predict(self, entries, frames, seeds):
        self.seen.extend(entry.name for entry in entries)
        return [self._guess(frame) for frame in frames]

    def _guess(self, frame):
        truth = torch.from_numpy(frame.mask[::2, ::2].copy()).long()
        if frame.image.mean() < self.darkest:
            truth[:, :16] = 5
        luck = torch.Generator().manual_seed(int(frame.name[:6]))
        logits = 6 * torch.eye(19)[truth].movedim(-1, 0)
        logits += 2 * torch.randn(logits.shape, generator=luck)
        return PixelPrediction(logits.softmax(0), torch.randn(8, generator=luck))


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    return open_dataset(write_streets(tmp_path_factory.mktemp("streets"), 24))


@pytest.fixture(scope="module")
def asked(streets):
    return Experiment(streets, Nightblind(darkest=75), splits=2)


@pytest.fixture(scope="module")
def tour(asked):
    return plan_tour([asked])


def test_it_picks_the_mildest_weather_that_breaks_the_promise_and_says_so(asked, tour):
    assert tuple(step.title for step in tour.steps) == tour_titles([asked])
    step = tour.steps[2]
    [side] = step.sides
    assert side.shot.weather == Weather("night", 3)
    assert "In moderate night, it breaks" in step.story and "simulated night" in step.note
    assert [*tour.steps[-1].table.rows] == ["Clear", "Rain", "Night", "Fog", "Snow"]
    alone = evaluate(replace(asked, weather=side.shot.weather, shift=Shift.NONE, splits=1))
    coverage = alone.at(step.alpha)["coverage"]
    assert coverage < 0.7 and f"{coverage:.1%} of pixels" in step.finding(step.alpha)
    assert f"({coverage:.1%} before)" in tour.steps[3].finding(step.alpha)


def test_every_step_shows_one_frame_that_calibrated_nothing(tour):
    sides = [side for step in tour.steps for side in step.sides]
    [frame] = {side.shot.entry for side in sides}
    assert {side.inspection().role for side in sides} == {Role.HELD_OUT}
    ranked = [entry for entry, _ in sides[0].evaluation.frame_coverage(tour.steps[1].alpha)]
    assert ranked.index(frame) in range(3, 9) and frame.name in tour.steps[0].note
    assert [side.bare for side in sides] == [True, False, False, False, False]
    first = tour.steps[0]
    assert not re.search("α|coverage|asked|calibrat", first.note + first.finding(first.alpha))


def test_the_close_trusts_what_met_its_target_and_calls_only_clear_weather_guaranteed(tour):
    def measured(result, coverage, abstained):
        figures = {"coverage": coverage, "abstained": abstained, "set_size": 2}
        estimates = {name: Estimate(at, (at - 0.02, at + 0.02), ()) for name, at in figures.items()}
        return replace(result, figures=estimates)

    clear, adaptive = (tour.steps[at].sides[-1].evaluation.at(0.1) for at in (1, 3))
    adaptive = replace(adaptive, promise=replace(adaptive.promise, rules_nothing_out=False))
    coverages = {"rain": (0.93, 0.91), "night": (0.8, 0.7), "fog": (0.92, 0.89), "snow": (0, 0)}
    weathered = {
        Weather(kind, severity): measured(adaptive, coverage, 1.2 - coverage)
        for kind, pair in coverages.items()
        for severity, coverage in zip((3, 5), pair, strict=True)
    }
    trusts = [Trust(measured(clear, 0.9, 0.1), weathered)]
    assert conclusion(trusts) == (
        "Calibrated apart for clear and simulated weather, "
        "the segmenter meets its 90% target only in clear "
        "weather and rain, and in moderate fog, with 10% to 29% of pixels abstaining."
    )
    mostly = {at: each for at, each in weathered.items() if at.kind in ("rain", "fog")}
    people = {"coverage_people": Estimate(0.5, (0.4, 0.6), ())}
    figures = {**trusts[0].clear.figures, **people, "coverage_pooled": Estimate(0.9, None, ())}
    lopsided = replace(trusts[0].clear, figures=figures)
    assert conclusion([Trust(lopsided, mostly)]).endswith(
        "except in extreme fog, with 10% to 29% of pixels abstaining, "
        "but covers only 50% of people."
    )
    assert "the coverage of people is only 50%" in lopsided.notes()[0]
    rows = [[cell.verdict for cell in cells] for (cells,) in table(trusts).rows.values()]
    missed = ["Missed", "Missed"]
    assert rows == [["Guaranteed"], ["Met", "Met"], missed, ["Met", "Borderline"], missed]
    assert caveats(trusts).startswith(
        "Clear weather, under its own calibration, is guaranteed for the segmenter."
    )
    from_files = [Trust(measured(adaptive, 0.93, 0.2), {})]
    assert caveats(from_files).startswith("None of this is guaranteed.")
    assert table(from_files).rows["As recorded"][0][0].verdict == "Met"


def test_the_first_steps_score_no_weather_and_the_rest_only_what_was_announced(streets):
    steady = Experiment(streets, Nightblind(), splits=2)
    announced, steps = tour_shots(steady), tour_steps([steady])
    assert not steady.source.seen
    next(steps), next(steps)
    assert len(steady.source.seen) <= 24
    weather, adapts, _ = steps
    assert len(steady.source.seen) == len(announced)
    assert "No weather is shown to break it" in weather.story and "hardest" in weather.note
    assert "repairs" not in adapts.story


def test_it_shows_no_frame_that_fitted_the_model(tmp_path):
    asked = experiment(write_streets(tmp_path, 3, first=0), splits=1)
    [side] = next(tour_steps([asked])).sides
    assert side.shot.entry.name != "000000_10" and not side.inspection().fitted


def test_the_steps_follow_the_tasks(asked, streets):
    detection = experiment(streets, Task.DETECTION)
    assert tour_titles([detection, asked])[1::3] == (
        "Abstention catches it",
        "Objects too",
    )
    assert tour_titles([detection])[1::3] == ("More boxes catch it", "Where to trust it")
