"""The generated scenes as they ship. `cpviz prepare generated --ship` renews them."""

from dataclasses import replace

import pytest
import torch

from cpviz.analysis.preparing import Preparation
from cpviz.analysis.sides import evaluate_together
from cpviz.analysis.weather_grid import CELLS, WeatherGrid
from cpviz.api.preparing import dashboard_experiments
from cpviz.conformal.curves import risk_curve
from cpviz.conformal.rules import rule_named
from cpviz.core.choices import DEFAULT_MODELS, Mode, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.data.scenes.datasets import OPENING_ALPHA, OPENING_SCENE
from cpviz.data.signature import image_signature, same_picture
from cpviz.evaluation.calibration import Role
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.running import evaluate
from cpviz.evaluation.sample import signature_of
from cpviz.scoring import prepared
from cpviz.scoring.records import Record
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.weather import Weather
from tests.cli.conftest import run  # noqa: F401
from tests.models.real import real_folder

TASKS = (Task.SEGMENTATION, Task.DETECTION)
FOG = Weather("fog", 3)


def test_they_are_small():
    assert prepared.PATH.stat().st_size <= 30e6


def test_every_weather_and_mode_has_its_records_and_the_opening_picture(offline):
    planned = Preparation.of(dashboard_experiments("generated", limit=OPENING_SCENE + 1)).shots
    assert len(planned) == 2 * len(Mode)
    for scorer, shots in planned.items():
        assert all(map(scorer.has_record, shots))
        opening = [each for each in shots if each.entry.name == f"generated-{OPENING_SCENE:03d}"]
        assert len(opening) == (len(CELLS) if scorer.identity.mode is Mode.VANILLA else 1)
        assert all(map(scorer.has_prediction, opening))


@pytest.mark.parametrize("task", TASKS)
def test_the_opening_frame_holds_a_guarantee_without_weights(task, offline):
    [experiment] = dashboard_experiments("generated", task)
    evaluation, entries = evaluate(experiment), experiment.data.entries
    scorer = evaluation.sample.scorers[0]
    seen = Inspection.of(scorer.scored(Shot(entries[OPENING_SCENE])), evaluation.calibration)
    assert (seen.role, seen.promise(OPENING_ALPHA).holds) == (Role.HELD_OUT, True)
    assert (evaluation.scored, offline) == (300, [])
    measured = seen.metrics([OPENING_ALPHA])
    if task is Task.DETECTION:
        assert 3 <= measured["boxes_per_frame"] <= 12
        return
    assert 0.01 < measured["abstained"] < 0.1 and evaluation.calibration.promise(0.02).holds
    with pytest.raises(CpvizError, match="Cannot download the model facebook/dinov2-small"):
        scorer.scored(Shot(entries[-1], FOG))


@pytest.mark.parametrize("task", TASKS)
def test_the_shipped_grid_is_what_its_records_give(task, offline):
    [experiment] = dashboard_experiments("generated", task)
    grid = WeatherGrid(experiment)
    assert not grid.missing(OPENING_ALPHA)
    alone = evaluate(replace(grid.variants[Shift.WQLCP], weather=FOG)).at(OPENING_ALPHA)
    shipped = grid.results(Shift.WQLCP, OPENING_ALPHA)[FOG]
    assert (shipped.promise, shipped.notes()) == (alone.promise, alone.notes())
    for name, figure in alone.figures.items():
        assert shipped[name] == pytest.approx(figure.value, abs=1e-4)
    assert shipped.row().keys() == alone.row().keys()
    assert not WeatherGrid(replace(experiment, seed=1)).cells


@pytest.mark.weights
@pytest.mark.parametrize("task", TASKS)
def test_rescoring_a_sample_agrees(task):
    """As closely as two runtimes do."""
    real_folder(DEFAULT_MODELS[task])
    [experiment] = dashboard_experiments("generated", task)
    entries, scorer = experiment.data.entries, Scorer.of(experiment.source, experiment.data)
    shots = [Shot(entries[OPENING_SCENE]), Shot(entries[250]), Shot(entries[7], FOG)]
    fresh = [replace(scorer, uses_prepared=False).scored(shot) for shot in shots]
    ours, theirs = Record.join([*map(scorer.record, shots)]), Record.join([e.record for e in fresh])
    rule = rule_named(task, "sets")(task, scorer.labelling.classes, scorer.labelling.groups)
    levels = torch.tensor([200, 230])[:, None, None].expand(-1, len(shots), len(rule.constraints))
    shipped, rescored = (rule.meter(each.summary)(levels).metrics for each in (ours, theirs))
    pixels = {"coverage": 0.01, "abstained": 0.05}
    for name, most in (pixels if task is TASKS[0] else {"coverage": 0.1, "precision": 0.1}).items():
        assert (shipped[name].values() - rescored[name].values()).abs().mean() < most
    areas = [risk_curve(rule, [each.summary]).aurc for each in (ours, theirs)]
    assert areas[0] == pytest.approx(areas[1], rel=0.2)
    assert torch.allclose(ours.looks.contrast, theirs.looks.contrast, rtol=0.02)
    assert torch.allclose(*(each.reconstruction_loss("conv") for each in (ours, theirs)), rtol=0.05)
    assert torch.cosine_similarity(ours.embedding, theirs.embedding).min() > 0.97
    assert same_picture(signature_of(entries[250]), image_signature(fresh[1].frame.image)).all()
    if task is Task.SEGMENTATION:
        tops = [
            each.prediction.probabilities.argmax(0) for each in (fresh[0], scorer.scored(shots[0]))
        ]
        assert (tops[0] == tops[1]).float().mean() > 0.97


def test_a_report_in_weather_needs_no_weights(offline, run, tmp_path):  # noqa: F811
    options = ("--task", "segmentation", "--weather", "fog:5", "--no-tour", "--limit", 36)
    assert run("report", "generated", *options, "--out", tmp_path / "r.html").startswith("Wrote")
    assert ("generated-034" in (tmp_path / "r.html").read_text(), offline) == (True, [])


def test_modes_are_compared_on_the_frames_that_ship(offline):
    [plain] = dashboard_experiments("generated", Task.DETECTION)
    sides = evaluate_together([plain, replace(plain, source=plain.source.in_mode(Mode.TTA))])
    assert [each.evaluation.scored for each in sides] == [80, 80]
