import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
import transformers

from cpviz.core.classes import VOID
from cpviz.core.errors import CpvizError
from cpviz.data.layouts import open_dataset
from cpviz.data.signature import image_signature, same_picture
from cpviz.models.adapter import Runtime
from cpviz.models.adapters.dinov2 import Dinov2Segmenter
from cpviz.models.adapters.dinov2_encoder import Dinov2Encoder
from cpviz.models.training.head import SHIPPED_HEAD, load_head
from cpviz.models.training.head_network import HeadNetwork
from tests.models.real import EXACT, HALF, as_batch, real_folder
from tests.models.tiny import picture, save_classifier, save_dinov2


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    return load_head(save_dinov2(tmp_path_factory.mktemp("dinov2")))


@pytest.fixture(scope="module")
def backbone(head):
    return Path(head.backbone)


@pytest.fixture(scope="module")
def segmenter(backbone, head):
    return Dinov2Segmenter(backbone, head, EXACT)


def segment(segmenter, *pictures, dropout=None):
    images = as_batch(*pictures).to(segmenter.runtime.device)
    return segmenter.decode(segmenter.encode(images), dropout).cpu()


@pytest.mark.parametrize("size", [(56, 56), (42, 98), (84, 28)])
def test_encoder_matches_transformers(backbone, size):
    pixels = torch.randn(2, 3, *size, generator=torch.Generator().manual_seed(0))
    stock = transformers.Dinov2Model.from_pretrained(backbone)
    layers = stock(pixels, output_hidden_states=True).hidden_states[1:]
    expected = [F.layer_norm(layer, layer.shape[-1:], eps=1e-6) for layer in layers]

    class_token, patches = Dinov2Encoder(backbone, EXACT)(pixels)

    assert patches.shape[1:3] == (size[0] // 14, size[1] // 14)
    close = {"atol": 1e-4, "rtol": 0}
    torch.testing.assert_close(class_token, expected[-1][:, 0], **close)
    torch.testing.assert_close(patches.flatten(1, 2), torch.cat(expected, -1)[:, 1:], **close)


@pytest.mark.parametrize(
    ("size", "grid"),
    [((375, 1242), (126, 420)), ((640, 360), (308, 175)), ((1, 1), (7, 7)), ((2, 700), (7, 700))],
)
def test_any_shape_gives_finite_logits(segmenter, size, grid):
    logits = segment(segmenter, picture(*size))
    assert logits.shape == (1, 19, *grid)
    assert logits.dtype == torch.float32
    assert logits.isfinite().all()


def test_a_picture_does_not_depend_on_its_batch(segmenter):
    together = segment(segmenter, picture(seed=1), picture(seed=2))
    torch.testing.assert_close(together[1:], segment(segmenter, picture(seed=2)), atol=1e-4, rtol=0)


def test_dropout_follows_its_generator_and_leaves_the_encoding_alone(segmenter):
    encoding = segmenter.encode(as_batch(picture()))
    plain = segmenter.decode(encoding)
    first, again, other = (
        segmenter.decode(encoding, torch.Generator().manual_seed(seed)) for seed in (0, 0, 1)
    )
    assert torch.equal(first, again)
    assert not torch.allclose(first, other)
    assert torch.equal(plain, segmenter.decode(encoding))


def test_a_head_of_another_backbone_is_refused(backbone, head):
    wider = dataclasses.replace(head, network=HeadNetwork(1536, 19))
    with pytest.raises(CpvizError, match="another size"):
        Dinov2Segmenter(backbone, wider, EXACT)


def test_another_family_is_refused(tmp_path):
    with pytest.raises(CpvizError, match="is not DINOv2"):
        Dinov2Encoder(save_classifier(tmp_path), EXACT)


def test_missing_or_cut_off_weights_are_named(tmp_path):
    save_dinov2(tmp_path)
    weights = tmp_path / "backbone" / "model.safetensors"
    tensors = safetensors.torch.load(weights.read_bytes())
    del tensors["embeddings.cls_token"]
    safetensors.torch.save_file(tensors, weights)
    with pytest.raises(CpvizError, match=r"backbone: it lacks 'embeddings.cls_token'"):
        Dinov2Encoder(weights.parent, EXACT)
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(CpvizError, match=r"Cannot load the model in .*backbone"):
        Dinov2Encoder(weights.parent, EXACT)


def test_transformers_is_not_imported():
    code = "import sys, cpviz.models.adapters.dinov2; assert 'transformers' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.cuda
def test_a_batch_on_cuda_matches_the_cpu(backbone, head, segmenter):
    on_gpu = Dinov2Segmenter(backbone, head, Runtime(torch.device("cuda"), torch.float32))
    pictures = picture(seed=1), picture(seed=2)
    expected = segment(segmenter, *pictures)
    torch.testing.assert_close(segment(on_gpu, *pictures), expected, atol=0.02, rtol=0)


@pytest.fixture(scope="module")
def kitti(real_data):
    return sorted(open_dataset(real_data / "kitti_semantics").entries, key=lambda entry: entry.name)


def test_shipped_head_names_the_frames_that_it_saw(kitti):
    signatures = np.array([image_signature(entry.load().image) for entry in kitti[:12]])
    seen = same_picture(signatures, load_head(SHIPPED_HEAD).fitted_on).any(1)
    assert seen.tolist() == [True, False, False, False] * 3


@pytest.mark.weights
def test_shipped_head_is_accurate_on_held_out_frames(kitti):
    segmenter = Dinov2Segmenter(real_folder("dinov2"), load_head(SHIPPED_HEAD), EXACT)
    accuracies = []
    for frame in (entry.load() for entry in kitti[1::14]):
        probabilities = segment(segmenter, frame.image).softmax(1)
        labels = F.interpolate(probabilities, frame.mask.shape, mode="bilinear")[0].max(0).indices
        accuracies.append((labels.numpy() == frame.mask)[frame.mask != VOID].mean())
    assert np.mean(accuracies) >= 0.88


@pytest.mark.weights
def test_half_precision_keeps_the_labels(kitti):
    folder, head, image = real_folder("dinov2"), load_head(SHIPPED_HEAD), kitti[1].load().image
    exact, half = (
        segment(Dinov2Segmenter(folder, head, runtime), image).argmax(1)
        for runtime in (EXACT, HALF)
    )
    assert (exact == half).float().mean() >= 0.99
