"""Files of every format version keep opening, with the same meaning. Never regenerate a sample."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import cpviz
from cpviz.conformal.rules import rules_for
from cpviz.conformal.shift.methods import Signals
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.core.choices import DEFAULT_MODELS, Mode, Shift, Task
from cpviz.core.classes import CITYSCAPES
from cpviz.core.errors import CpvizError
from cpviz.data.layouts import open_dataset
from cpviz.data.scenes import generated_scenes
from cpviz.evaluation.selection import shipped_calibration
from cpviz.models.recipe import Recipe
from cpviz.models.training.head import load_head, save_head
from cpviz.models.training.vae import load_vae, patches, save_vae, thumbnail
from cpviz.scoring.records import Record
from cpviz.scoring.scorer import Scorer
from cpviz.scoring.sources.model import ModelSource
from tests.models import tiny
from tests.models.real import real_folder

V1 = Path(__file__).parent / "v1"
LEVELS = json.loads((V1 / "levels.json").read_text())
ALPHAS = LEVELS.pop("alphas")


def levels(predictor, alphas):
    return predictor.calibration.thresholds.levels(alphas, Signals(torch.zeros(1)))[
        0, :, 0
    ].tolist()


def test_a_version_1_calibration():
    predictor = cpviz.load(V1 / "calibration.cpviz")
    found = predictor.calibration
    assert found.identity.classes == ("car", "truck", "person", "cyclist")
    assert found.origin.frames == len(found.signatures) == len(found.alarm.strangeness) == 101
    assert levels(predictor, [0.2, 0.1]) == [[213], [229]]
    assert levels(predictor.using("margins"), [0.2]) == [[229, 136]]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_earlier_alarm_keeps_its_cosine_distance_and_has_no_margin(version, tmp_path):
    cpviz.load(V1.with_name(version) / "calibration.cpviz").save(tmp_path / "again")
    alarm = cpviz.load(tmp_path / "again").calibration.alarm
    known = alarm.embeddings.float()
    noise = torch.randn(101, known.shape[1], generator=torch.Generator().manual_seed(0))
    noise *= torch.linspace(0, 0.05, 101)[:, None]
    frames = torch.nn.functional.normalize(known[:101] + noise)
    expected = 1 - (frames @ known.T).amax(1) > alarm.strangeness.sort().values[-2]
    assert 20 < expected.sum() < 80
    assert torch.equal(alarm.fires(frames, torch.ones(101)), expected)


@pytest.mark.parametrize("name", LEVELS)
def test_version_1_thresholds_are_those_that_its_release_gave_also_once_saved_again(name, tmp_path):
    predictor = cpviz.load(V1 / f"{name}.cpviz")
    predictor.save(tmp_path / "again")
    assert (
        levels(predictor, ALPHAS) == levels(cpviz.load(tmp_path / "again"), ALPHAS) == LEVELS[name]
    )


@pytest.mark.parametrize(
    ("shift", "released"),
    [
        ("adaptive", [164, 310, 176]),
        ("rlscp", [210, 210, 223]),
        ("wqlcp", [208, 207, 221]),
        ("sscp", [216, 113, 250]),
    ],
)
def test_version_1_shift_methods_judge_pictures_as_their_release_did(shift, released, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    pictures = [tiny.picture(seed=50), tiny.picture(seed=51) // 8, noise]
    outputs = torch.tensor([[0.9, 0.06, 0.04], [0.5, 0.3, 0.2], [0.7, 0.2, 0.1]])
    records = [
        Record(
            summarise_pixels(output.view(1, 3, 1, 1), torch.zeros(1, 1, 1).long()),
            torch.ones(1, 4),
            thumbnail(picture)[None],
            patches(picture)[None],
        )
        for output, picture in zip(outputs, pictures, strict=True)
    ]
    cpviz.load(V1 / f"{shift}.cpviz").save(tmp_path / "again")
    for path in (V1 / f"{shift}.cpviz", tmp_path / "again"):
        calibration = cpviz.load(path).calibration
        assert [calibration.levels([0.3], each).item() for each in records] == released


@pytest.mark.weights
def test_a_version_1_calibration_scores_frames_as_its_release_did():
    real_folder("owlvit")
    scorer = cpviz.load(V1 / "calibration.cpviz").calibration.scorer(generated_scenes(1))
    assert scorer.source.recipe == Recipe()


@pytest.mark.parametrize(
    ("load", "save", "name"),
    [
        (cpviz.load, cpviz.Predictor.save, "calibration.cpviz"),
        (load_head, save_head, "head.safetensors"),
        (load_vae, save_vae, "vae.safetensors"),
    ],
)
def test_a_file_with_zeroed_bytes_is_refused(load, save, name, tmp_path):
    save(load(V1 / name), path := tmp_path / name)
    load(path)
    content = path.read_bytes()
    path.write_bytes(content[:-9000] + bytes(64) + content[-9000 + 64 :])
    with pytest.raises(CpvizError, match="checksum"):
        load(path)


@pytest.mark.parametrize("start", [4000, 60_000, 500_000])
def test_a_version_1_calibration_with_a_zeroed_stretch_is_refused(start, tmp_path):
    content = (V1 / "calibration.cpviz").read_bytes()
    (tmp_path / "damaged").write_bytes(content[:start] + bytes(74_000) + content[start + 74_000 :])
    with pytest.raises(CpvizError, match="damaged"):
        cpviz.load(tmp_path / "damaged")


def test_a_version_1_head():
    head = load_head(V1 / "head.safetensors")
    assert (head.classes, len(head.fitted_on), head.licence) == (CITYSCAPES, 40, "CC BY-NC-SA 3.0")
    weights = sum(float(each.abs().sum()) for each in head.network.parameters())
    assert weights == pytest.approx(10777.7, rel=1e-4)


def test_a_version_1_vae():
    vae = load_vae(V1 / "vae.safetensors")
    assert (vae.form, vae.beta, len(vae.fitted_on), vae.sees_patches) == ("vit", 1.2, 40, False)
    ramp = torch.arange(64, dtype=torch.uint8).expand(1, 3, 64, 64) * 4
    assert float(vae.losses(ramp)[0]) == pytest.approx(28.13, rel=1e-3)


@pytest.mark.weights
@pytest.mark.parametrize("task", [Task.SEGMENTATION, Task.DETECTION])
def test_the_shipped_calibrations_fit_the_default_models_and_no_others(task):
    real_folder(DEFAULT_MODELS[task])
    scorers = {
        mode: Scorer.of(
            ModelSource.open(task, DEFAULT_MODELS[task], mode=mode), generated_scenes(1)
        )
        for mode in Mode
    }
    assert shipped_calibration(scorers[Mode.VANILLA]).thresholds.shift is Shift.ADAPTIVE
    for mode, scorer in scorers.items():
        for method in rules_for(task):
            assert shipped_calibration(scorer, method).identity.mode is mode
        other = replace(scorer.labelling, classes=("car", "tree"))
        assert shipped_calibration(replace(scorer, labelling=other)) is None


@pytest.mark.weights
@pytest.mark.parametrize("folder", ["kitti_object", "kitti_semantics"])
def test_a_shipped_calibration_fits_the_prompts_that_kitti_gets(real_data, folder):
    data = open_dataset(real_data / folder)
    for mode in Mode:
        source = ModelSource.open(Task.DETECTION, DEFAULT_MODELS[Task.DETECTION], data, mode=mode)
        shipped = shipped_calibration(Scorer.of(source, data))
        assert (shipped.identity.mode, shipped.identity.classes) == (mode, source.identity.classes)
        assert not shipped.thresholds.reach(0.2).trivial
