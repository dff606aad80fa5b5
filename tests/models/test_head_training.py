from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage

from cpviz.core.classes import VOID
from cpviz.core.errors import CpvizError
from cpviz.data.signature import image_signature
from cpviz.models.adapter import Runtime
from cpviz.models.adapters.dinov2 import Dinov2Segmenter
from cpviz.models.adapters.dinov2_encoder import PATCH, Dinov2Encoder
from cpviz.models.training import head_views
from cpviz.models.training.head import load_head
from cpviz.models.training.head_network import CELLS
from cpviz.models.training.head_training import (
    _crop,
    _draw_crops,
    _patches_with,
    fit_head,
    train_network,
)
from cpviz.models.training.head_views import View, count_views, encode_views
from tests.models.real import EXACT, as_batch
from tests.models.tiny import save_dinov2

CLASSES = ("grass", "water", "car")
WITH_PEOPLE = ("grass", "water", "Pedestrian")
COLOURS = np.array([(40, 180, 40), (40, 60, 200), (210, 40, 40)], np.uint8)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return load_head(save_dinov2(tmp_path_factory.mktemp("dinov2"))).backbone


def scene(height, width, seed):
    """Water beside grass, and a car somewhere. The top row has no label."""
    rng = np.random.default_rng(seed)
    mask = np.zeros((height, width), np.int16)
    mask[:, rng.integers(width // 4, 3 * width // 4) :] = 1
    top, left = rng.integers(height // 2), rng.integers(width // 2)
    mask[top : top + height // 2, left : left + width // 3] = 2
    image = COLOURS[mask]
    mask[0] = VOID
    return image, mask


def fit(frames, backbone, classes=CLASSES, runtime=EXACT, **options):
    images, masks = [image for image, _ in frames], [mask for _, mask in frames]
    signatures = [image_signature(image) for image in images]
    return fit_head(images, masks, classes, signatures, runtime, backbone=backbone, **options)


ON_GPU = pytest.param(Runtime(torch.device("cuda"), torch.bfloat16), marks=pytest.mark.cuda)


@pytest.mark.parametrize("runtime", [EXACT, ON_GPU], ids=["cpu", "cuda"])
def test_a_head_learns_from_frames_of_mixed_sizes(backbone, runtime):
    sizes = [(90, 120), (140, 60), (20, 30), (70, 200)]
    frames = [scene(*size, seed) for seed, size in enumerate(sizes)]
    progress = []
    head = fit(frames, backbone, runtime=runtime, on_progress=lambda *now: progress.append(now))

    image, mask = scene(100, 130, seed=9)
    segmenter = Dinov2Segmenter(Path(backbone), head, EXACT)
    logits = segmenter.decode(segmenter.encode(as_batch(image)))
    labels = F.interpolate(logits, mask.shape, mode="bilinear")[0].argmax(0).numpy()
    assert all((labels[mask == index] == index).mean() > 0.9 for index in range(3))
    assert (head.classes, head.backbone) == (CLASSES, backbone)
    np.testing.assert_array_equal(head.fitted_on, [image_signature(image) for image, _ in frames])
    assert progress == sorted(progress)
    assert {total for _, total in progress} == {progress[-1][0]}


@pytest.mark.parametrize("classes", [("a", "b", "c"), WITH_PEOPLE])
def test_the_seed_alone_decides_the_head(backbone, classes):
    image, mask = scene(60, 80, 0)
    encoder = Dinov2Encoder(Path(backbone), EXACT)

    def weights(seed):
        views = list(encode_views([image], [mask], classes, encoder, np.random.default_rng(seed)))
        network = train_network(views, classes, EXACT, 3, seed, lambda done: None)
        return network.classify.weight

    before = torch.get_rng_state()
    assert torch.equal(weights(0), weights(0))
    assert not torch.equal(weights(0), weights(1))
    assert torch.equal(before, torch.get_rng_state())


def views_of(backbone, image, mask, classes):
    encoder = Dinov2Encoder(Path(backbone), EXACT)
    return list(encode_views([image], [mask], classes, encoder, np.random.default_rng(0)))


def test_views_keep_labels_on_their_pixels(backbone, monkeypatch):
    weathers = []

    def note_weather(image, weather, seed):
        weathers.append(weather)
        return image

    monkeypatch.setattr(head_views, "apply_weather", note_weather)
    views = views_of(backbone, *scene(150, 200, 0), CLASSES)
    assert (len(views), len(weathers)) == (8, 2)
    for view in views:
        strongest_channel = view.pixels[::2, ::2].argmax(-1)
        by_colour = torch.tensor([2, 0, 1])[strongest_channel]
        assert (by_colour == view.labels)[view.labels != VOID].float().mean() > 0.98


@pytest.mark.parametrize(("classes", "crowded"), [(CLASSES, 0), (WITH_PEOPLE, 5)])
def test_only_people_are_pasted_and_some_views_stay_plain(backbone, classes, crowded):
    mask = np.zeros((100, 300), np.int16)
    mask[40:60, 145:155] = 2
    views = views_of(backbone, COLOURS[mask], mask, classes)
    counts = [ndimage.label(view.labels == 2)[1] for view in views]
    assert (sum(count > 1 for count in counts), counts.count(1)) == (crowded, 8 - crowded)


def test_some_crops_of_every_step_show_a_lone_person():
    labels = torch.zeros(18 * CELLS, 60 * CELLS, dtype=torch.int16)
    empty = View(torch.zeros(18, 60, 1), torch.zeros(18 * PATCH, 60 * PATCH, 3), labels)
    peopled = empty._replace(labels=labels.clone())
    peopled.labels[17 * CELLS, 31 * CELLS - 1] = 2
    views, rng = [empty] * 9 + [peopled], np.random.default_rng(0)
    spots = [_patches_with([2], view) for view in views]
    for _ in range(20):
        crops = [_crop(views[index], corner) for index, corner in _draw_crops(views, spots, rng)]
        assert 3 <= sum((crop.labels == 2).any() for crop in crops) < len(crops) / 2


def test_memory_stops_growing_with_frames():
    assert count_views(38) == count_views(100_000) > count_views(37)


@pytest.mark.parametrize(
    ("frames", "classes", "message"),
    [
        ([], CLASSES, "no frames"),
        ([scene(30, 30, 0)], ("grass",), "two classes"),
        ([(scene(30, 30, 0)[0], np.full((30, 30), VOID, np.int16))], CLASSES, "No pixel"),
    ],
)
def test_nothing_to_learn_is_explained(backbone, frames, classes, message):
    with pytest.raises(CpvizError, match=message):
        fit(frames, backbone, classes)
