from dataclasses import replace

import pytest

from cpviz.analysis import preparing
from cpviz.analysis.preparing import Preparation
from cpviz.core.choices import Mode
from cpviz.core.errors import CpvizError
from cpviz.evaluation.running import evaluate
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.weather import Weather
from tests.evaluation import experiments
from tests.streets import write_streets

FOG = Weather("fog", 3)


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    monkeypatch.setattr(preparing, "CELLS", (None, FOG))
    monkeypatch.setattr(preparing, "_MOST_TRIALS", 3)
    return experiments.experiment(write_streets(tmp_path / "data", 4))


def test_it_estimates_resumes_and_leaves_no_pass_for_later(experiment, model_runs):
    preparation = Preparation.of([experiment])
    assert (len(preparation), len(Preparation.of([experiment], crossed=True))) == (20, 32)
    estimate = preparation.estimate()
    assert (estimate.missing, len(model_runs)) == (17, 3)
    assert str(estimate) == "17 of 20 pictures are left to score: about 1 min."

    def interrupt(stage, done, total):
        if done == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        preparation.run(interrupt)
    assert Preparation.of([experiment]).run() == []
    assert str(preparation.estimate()) == "All 20 pictures are scored."
    evaluate(replace(experiment, weather=FOG, calibration_weather=FOG))
    evaluate(replace(experiment, source=experiment.source.in_mode(Mode.TTA)))
    Scorer.of(experiment.source, experiment.data).scored(Shot(experiment.data.entries[3], FOG))
    assert len(model_runs) == 20


def test_it_refuses_work_that_the_cache_would_drop(experiment, model_runs, monkeypatch):
    monkeypatch.setenv("CPVIZ_CACHE_GB", "0.0005")
    with pytest.raises(CpvizError, match="set CPVIZ_CACHE_GB to 1"):
        Preparation.of([experiment]).estimate()


def test_a_damaged_picture_is_named_and_not_counted(experiment, tmp_path):
    pictures = sorted((tmp_path / "data").rglob("image_2/*"))
    pictures[0].write_bytes(b"damaged")
    preparation = Preparation.of([experiment])
    assert (len(preparation), pictures[0].name in preparation.unreadable[0]) == (15, True)
    for each in pictures:
        each.write_bytes(b"damaged")
    with pytest.raises(CpvizError, match="No frame can be read"):
        Preparation.of([experiment])
