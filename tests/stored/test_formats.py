"""Files of every format version keep opening, with the same meaning. Never regenerate a sample."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

import cpviz
from cpviz.conformal.shift.methods import Signals
from cpviz.core.choices import DEFAULT_MODELS, METHODS, Mode, Shift, Task
from cpviz.core.classes import CITYSCAPES
from cpviz.data.scenes import generated_scenes
from cpviz.evaluation.references import reference_calibration
from cpviz.evaluation.scope import Scope
from cpviz.models.training.head import load_head
from cpviz.models.training.vae import load_vae
from cpviz.scoring.scorer import Scorer
from cpviz.scoring.setups import Setup
from tests.models.real import real_folder

V1 = Path(__file__).parent / "v1"


def test_a_version_1_calibration():
    predictor = cpviz.load(V1 / "calibration.cpviz")
    stored = predictor.stored
    assert stored.scope.classes == ("car", "truck", "person", "cyclist")
    assert (stored.source.frames, len(stored.signatures), len(stored.alarm.strangeness)) == (
        101,
        101,
        101,
    )
    margins = predictor.using("margins").stored.calibration
    assert stored.calibration.levels([0.2, 0.1], Signals(torch.zeros(1))).flatten().tolist() == [
        213,
        229,
    ]
    assert margins.levels([0.2], Signals(torch.zeros(1))).flatten().tolist() == [229, 136]


def test_a_version_1_head():
    head = load_head(V1 / "head.safetensors")
    assert (head.classes, len(head.fitted_on), head.licence) == (CITYSCAPES, 40, "CC BY-NC-SA 3.0")
    weights = sum(float(each.abs().sum()) for each in head.network.parameters())
    assert weights == pytest.approx(10777.7, rel=1e-4)


def test_a_version_1_vae():
    vae = load_vae(V1 / "vae.safetensors")
    assert (vae.form, vae.beta, len(vae.fitted_on)) == ("vit", 1.2, 40)
    ramp = torch.arange(64, dtype=torch.uint8).expand(1, 3, 64, 64) * 4
    assert float(vae.losses(ramp)[0]) == pytest.approx(28.13, rel=1e-3)


@pytest.mark.weights
@pytest.mark.parametrize("task", [Task.SEGMENTATION, Task.DETECTION])
def test_the_shipped_calibrations_fit_the_default_models_and_no_others(task):
    real_folder(DEFAULT_MODELS[task])
    scopes = {
        mode: Scope.of(Scorer.of(Setup(task, mode=mode), generated_scenes(1))) for mode in Mode
    }
    assert reference_calibration(scopes[Mode.VANILLA]).calibration.shift is Shift.ADAPTIVE
    for mode, scope in scopes.items():
        for method in METHODS[task]:
            assert reference_calibration(scope, method).scope.mode is mode
        assert reference_calibration(replace(scope, classes=("car", "tree"))) is None
