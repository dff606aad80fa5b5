import numpy as np
import pytest
import torch
from PIL import Image

from cpviz.core.errors import CpvizError
from cpviz.core.storage import ASSETS
from cpviz.data.scenes import generated_scenes
from cpviz.data.signature import image_signature, same_picture
from cpviz.models.training.vae import load_vae, patches, save_vae, thumbnail, vae_path
from cpviz.models.training.vae_networks import FORMS
from cpviz.models.training.vae_training import fit_vae
from cpviz.weather import Weather, apply_weather
from tests.models import tiny

PICTURES = [tiny.picture(seed=seed) for seed in range(4)]
PATCHES = torch.stack([patches(picture) for picture in PICTURES])
SIGNATURES = np.stack([image_signature(picture) for picture in PICTURES])


def fit(form="conv", views=PATCHES, **options):
    return fit_vae(views, form, fitted_on=SIGNATURES, **options)


def test_a_thumbnail_is_pillows():
    picture = tiny.picture(375, 1242)
    expected = np.array(Image.fromarray(picture).resize((64, 64), Image.Resampling.BILINEAR))
    found = thumbnail(picture)
    assert found.dtype == torch.uint8
    assert np.abs(found.permute(1, 2, 0).numpy() - expected.astype(int)).max() <= 1


def test_patches_are_unscaled_pieces_of_a_picture_of_any_size():
    picture = tiny.picture(116, 216)
    assert np.array_equal(patches(picture)[:, 16:32, 48:].permute(1, 2, 0), picture[40:56, 160:176])
    assert (patches(picture[:1, :1]).permute(1, 2, 0).numpy() == picture[0, 0]).all()


@pytest.mark.parametrize("form", FORMS)
def test_the_loss_rises_for_drawings_and_noise_and_falls_in_fog(form):
    street = generated_scenes(1).entries[0].load().image
    shifts = map(Weather.parse, ("clear", "fog", "drawing", "noise"))
    views = torch.stack([patches(apply_weather(street, each, 0)) for each in shifts])
    clear, fog, drawing, noise = load_vae(form).losses(views)[0]
    assert fog < clear < min(drawing, noise)


@pytest.mark.parametrize("form", FORMS)
def test_fitting_lowers_the_loss_and_the_file_gives_it_back(form, tmp_path):
    progress = []
    vae = fit(form, steps=40, on_progress=lambda *counts: progress.append(counts))
    assert progress == [(step, 40) for step in range(1, 41)]
    untrained = fit(form, steps=1).losses(PATCHES)[0]
    assert vae.losses(PATCHES)[0].mean() < 0.9 * untrained.mean()
    save_vae(vae, tmp_path / "own.safetensors")
    loaded = load_vae(tmp_path / "own.safetensors")
    torch.testing.assert_close(loaded.losses(PATCHES), vae.losses(PATCHES))
    assert (loaded.form, loaded.beta, loaded.sees_patches) == (form, 1.2, True)
    assert np.array_equal(loaded.fitted_on, SIGNATURES)


def test_a_seed_repeats_a_fit_and_a_larger_beta_lowers_the_divergence():
    first, again, other = (fit(steps=2, seed=seed).losses(PATCHES)[0] for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    loose, tight = (fit(steps=20, beta=beta).losses(PATCHES)[1] for beta in (0.1, 50))
    assert (tight < loose).all()


@pytest.mark.parametrize("form", FORMS)
def test_shipped_vaes_are_small_credited_and_judge_each_picture_alone(form):
    vae = load_vae(form)
    assert vae_path(form).stat().st_size < 1_500_000
    assert (len(vae.fitted_on), vae.beta, vae.licence) == (40, 1.2, "CC BY-NC-SA 3.0")
    assert "KITTI" in vae.credit
    noise = torch.randint(256, (70, 3, 64, 64), generator=torch.Generator().manual_seed(0)).byte()
    together = torch.stack(vae.losses(torch.cat((noise, PATCHES))))
    torch.testing.assert_close(
        together[:, 70:], torch.stack(vae.losses(PATCHES)), rtol=1e-4, atol=0
    )
    assert together[0, :70].min() > together[0, 70:].max()
    assert vae.losses(PATCHES[:0])[0].shape == (0,)


@pytest.mark.parametrize("form", FORMS)
def test_shipped_vaes_saw_every_fourth_frame(real_data, form):
    paths = sorted((real_data / "kitti_semantics").rglob("image_2/*"))[:8]
    signatures = np.stack([image_signature(np.array(Image.open(path))) for path in paths])
    seen = same_picture(signatures, load_vae(form).fitted_on).any(1)
    assert seen.tolist() == [True, False, False, False] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"form": "mlp"}, "no form of VAE"),
        ({"views": PATCHES[:0]}, "no frames"),
        ({"beta": float("nan")}, "β is nan"),
        ({"steps": 0}, "at least 1"),
    ],
)
def test_a_wrong_fit_is_explained(options, message):
    with pytest.raises(CpvizError, match=message):
        fit(**options)


def test_a_wrong_file_is_explained():
    with pytest.raises(CpvizError, match="There is no VAE 'resnet'"):
        load_vae("resnet")
    with pytest.raises(CpvizError, match="not a cpviz VAE"):
        load_vae(ASSETS / "dinov2-head.safetensors")


@pytest.mark.cuda
@pytest.mark.parametrize("form", FORMS)
def test_fitting_on_cuda_agrees_with_the_cpu(form):
    found = fit(form, steps=3, device="cuda").losses(PATCHES.cuda())[0]
    assert found.is_cuda
    torch.testing.assert_close(
        found.cpu(), fit(form, steps=3).losses(PATCHES)[0], rtol=0.02, atol=0
    )
