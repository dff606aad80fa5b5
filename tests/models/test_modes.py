from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple

import numpy as np
import pytest
import torch
from torch.nn.functional import adaptive_avg_pool2d

from cpviz.core.choices import Mode, Task
from cpviz.core.errors import CpvizError
from cpviz.models.adapter import BoxAdapter, Encoding, PixelAdapter, Runtime
from cpviz.models.inference import batching, recent
from cpviz.models.inference.dropout import PictureStreams, drop
from cpviz.models.inference.modes import predict
from cpviz.models.inference.runtime import pick_runtime
from cpviz.models.loading import load_adapter
from cpviz.models.recipe import Recipe
from cpviz.models.registry import find_weights
from tests.models import tiny
from tests.models.real import EXACT, as_batch

PICTURES = [tiny.picture(*size, seed) for seed, size in enumerate([(48, 64), (40, 130), (48, 64)])]
SEEDS = [7, 8, 2**63 + 9]


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def card(request, tmp_path_factory):
    task, save = tiny.FAMILIES[request.param]
    return find_weights(task, str(save(tmp_path_factory.mktemp(request.param))))


@pytest.fixture(scope="module")
def adapter(card):
    return load_adapter(card, EXACT, Recipe())


def assert_same(first, second, atol=0.0):
    for one, other in zip(first, second, strict=True):
        torch.testing.assert_close(astuple(one), astuple(other), atol=atol, rtol=atol)


def scores_of(prediction):
    return astuple(prediction)[-2]


def differ(first, second):
    return first.shape != second.shape or not torch.allclose(first, second, atol=1e-6)


@pytest.mark.parametrize("mode", Mode)
def test_every_model_gives_a_sound_prediction_in_every_mode(adapter, mode):
    predictions = predict(adapter, PICTURES, mode, SEEDS)
    for picture, found in zip(PICTURES, predictions, strict=True):
        assert found.embedding.ndim == 1
        assert all(part.dtype == torch.float32 and part.isfinite().all() for part in astuple(found))
        if adapter.task == Task.DETECTION:
            assert found.scores.shape == (len(found.xyxy), len(adapter.classes))
            assert (found.scores.amax(1).diff() <= 0).all()
            assert (found.xyxy[:, 2:] > found.xyxy[:, :2]).all()
            assert (found.xyxy >= 0).all()
            assert (found.xyxy[:, 2:] <= torch.tensor(picture.shape[1::-1])).all()
        else:
            assert len(found.probabilities) == len(adapter.classes)
            assert (found.probabilities.sum(0) - 1).abs().max() < 1e-4
            is_one_cell = found.probabilities.shape[1:] == (1, 1)
            assert is_one_cell == (adapter.task == Task.CLASSIFICATION)


def test_dropout_passes_differ_from_each_other_and_from_the_plain_pass(adapter):
    with torch.inference_mode():
        encoding, noise = adapter.encode(as_batch(PICTURES[0])), torch.Generator().manual_seed(0)
        passes = [adapter.decode(encoding, dropout) for dropout in (None, noise, noise, None)]
    plain, first, second, again = (p[1] if isinstance(p, tuple) else p for p in passes)
    assert differ(first, second)
    assert differ(first, plain)
    assert torch.equal(plain, again)


@pytest.mark.parametrize("mode", [Mode.MC_DROPOUT, Mode.HYBRID])
def test_dropout_repeats_under_a_seed_and_leaves_the_global_one_alone(adapter, mode):
    state = torch.get_rng_state()
    first, again, other = (predict(adapter, PICTURES[:1], mode, [seed]) for seed in (1, 1, 2))
    assert_same(first, again)
    assert differ(scores_of(first[0]), scores_of(other[0]))
    assert torch.equal(state, torch.get_rng_state())


def test_the_embedding_is_the_plain_views_in_every_mode(adapter):
    plain, *others = (predict(adapter, PICTURES[1:2], mode, [0])[0].embedding for mode in Mode)
    assert all(torch.equal(plain, other) for other in others)


@pytest.mark.parametrize("mode", [Mode.VANILLA, Mode.HYBRID])
def test_a_result_does_not_depend_on_its_batch(adapter, mode, monkeypatch):
    alone = [predict(adapter, [p], mode, [s])[0] for p, s in zip(PICTURES, SEEDS, strict=True)]
    monkeypatch.setattr(batching, "batch_size", lambda _: 5)
    assert_same(predict(adapter, PICTURES, mode, SEEDS), alone, atol=1e-3)


def test_threads_can_share_an_adapter(adapter):
    def run(seed):
        return predict(adapter, [PICTURES[seed % 2]], Mode.MC_DROPOUT, [seed])[0]

    with ThreadPoolExecutor(2) as pool:
        assert_same(list(pool.map(run, range(4))), [run(seed) for seed in range(4)], atol=1e-4)


@pytest.mark.parametrize("size_hw", [(1, 1), (2, 3), (9, 60)])
def test_tiny_pictures_work(adapter, size_hw):
    (found,) = predict(adapter, [tiny.picture(*size_hw)], Mode.TTA, [0])
    assert scores_of(found).isfinite().all()


@pytest.mark.cuda
@pytest.mark.parametrize("mode", [Mode.VANILLA, Mode.TTA])
def test_cuda_agrees_with_the_cpu(card, adapter, mode, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    on_gpu = load_adapter(card, Runtime(torch.device("cuda"), torch.float32), Recipe())
    expected = predict(adapter, PICTURES, mode, SEEDS)
    for found, wanted in zip(predict(on_gpu, PICTURES, mode, SEEDS), expected, strict=True):
        assert all(part.is_cuda for part in astuple(found))
        torch.testing.assert_close(
            astuple(found), astuple(wanted), atol=0.02, rtol=0.01, check_device=False
        )


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_cuda_dropout_repeats_in_half_precision(card, precision):
    on_gpu = load_adapter(card, pick_runtime("cuda", precision), Recipe())
    first, again = (predict(on_gpu, PICTURES, Mode.HYBRID, SEEDS) for _ in range(2))
    assert_same(first, again)


class Colours(PixelAdapter):
    """Its classes are a picture's red, green and blue, so the right answer is known."""

    task, classes = Task.SEGMENTATION, ("red", "green", "blue")

    def __init__(self, fits=None, runtime=EXACT):
        self.fits, self.runtime, self.batches, self.passes = fits, runtime, [], 0

    def encode(self, images):
        self.batches.append(len(images))
        if self.fits is not None and len(images) > self.fits:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return Encoding(images.mean((2, 3)), adaptive_avg_pool2d(images, (24, 24)))

    def decode(self, encoding, dropout=None):
        self.passes += 1
        return drop(encoding.state, 0.1, dropout) * 3


class BrightSpot(BoxAdapter):
    """Finds the box about a picture's bright pixels."""

    classes, runtime = ("spot",), EXACT

    def encode(self, images):
        return Encoding(images.mean((2, 3)), images[0, 0] > 0.5)

    def decode(self, encoding, dropout=None):
        places, (height, width) = encoding.state.nonzero().flip(1), encoding.state.shape
        if not len(places):
            return torch.zeros(1, 1, 4), torch.zeros(1, 1, 1)
        xyxy = torch.cat((places.amin(0), places.amax(0) + 1)) / torch.tensor([width, height] * 2)
        return xyxy[None, None], torch.full((1, 1, 1), 0.9)


@pytest.mark.parametrize(
    ("mode", "encodings", "passes"),
    [(Mode.VANILLA, 1, 1), (Mode.MC_DROPOUT, 1, 10), (Mode.TTA, 8, 8), (Mode.HYBRID, 2, 10)],
)
def test_passes_reuse_the_encoder(mode, encodings, passes):
    adapter = Colours()
    predict(adapter, PICTURES[:1], mode, [0])
    assert (sum(adapter.batches), adapter.passes) == (encodings, passes)


def test_later_modes_reuse_the_plain_view_and_give_what_they_give_alone(adapter, monkeypatch):
    alone = [predict(adapter, PICTURES[:1], mode, [3]) for mode in Mode]
    encode, calls = adapter.encode, []
    monkeypatch.setattr(adapter, "encode", lambda images: calls.append(1) or encode(images))
    for mode, expected in zip(Mode, alone, strict=True):
        assert_same(predict(adapter, PICTURES[:1], mode, [3], reuse=True), expected)
    assert len(calls) == 1 + 0 + 7 + 1


def test_only_the_same_picture_is_reused_and_only_the_latest(monkeypatch):
    adapter, picture = Colours(), PICTURES[0].copy()
    monkeypatch.setattr(recent, "_BYTES_A_MODEL", 2.5 * 3 * 24 * 24 * 4)

    def encodes(image):
        before = len(adapter.batches)
        predict(adapter, [image], Mode.VANILLA, [0], reuse=True)
        return len(adapter.batches) > before

    assert [encodes(picture), encodes(picture.copy())] == [True, False]
    picture[0, 0] += 1
    assert [encodes(picture), encodes(picture.reshape(64, 48, 3))] == [True, True]
    assert [encodes(picture), encodes(PICTURES[0])] == [False, True]


def test_tta_of_a_model_that_turns_with_the_picture_equals_its_plain_pass():
    picture = [tiny.picture(120, 400)]
    (plain,), (tta,) = (predict(Colours(), picture, mode, [0]) for mode in (Mode.VANILLA, Mode.TTA))
    assert plain.probabilities.std() > 0.1
    assert (tta.probabilities - plain.probabilities).abs().mean() < 0.01


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("mode", Mode)
def test_views_and_tiles_of_one_object_merge_into_one_box_in_its_place(mode, tiled):
    picture = np.zeros((375, 1242, 3), np.uint8)
    picture[tiny.ellipse((375, 1242), (1030, 170, 1130, 230))] = 255
    (found,) = predict(BrightSpot(), [picture], mode, [0], tiled)
    expected = torch.tensor([[1030.0, 170, 1130, 230]])
    torch.testing.assert_close(found.xyxy, expected, atol=1, rtol=0)


def test_no_boxes_and_no_images_are_fine():
    (found,) = predict(BrightSpot(), [np.zeros((40, 40, 3), np.uint8)], Mode.TTA, [0])
    assert (found.xyxy.shape, found.scores.shape) == ((0, 4), (0, 1))
    assert predict(BrightSpot(), [], Mode.TTA, []) == []


def test_read_only_and_reversed_arrays_are_taken_as_they_are():
    view = PICTURES[0][:, ::-1]
    view.flags.writeable = False
    assert_same(*(predict(Colours(), [p], Mode.VANILLA, [0]) for p in (view, view.copy())))


def test_running_out_of_memory_halves_the_batch_for_good_and_changes_no_result(monkeypatch):
    pictures, seeds = [tiny.picture(seed=seed) for seed in range(8)], range(8)
    expected = predict(Colours(), pictures, Mode.HYBRID, seeds)
    monkeypatch.setattr(batching, "_first_batch_size", lambda _: 16)
    adapter = Colours(fits=5)
    assert_same(predict(adapter, pictures, Mode.HYBRID, seeds), expected, atol=1e-6)
    assert adapter.batches == [8, 4, 4, 4, 4]
    predict(adapter, pictures, Mode.VANILLA, seeds)
    assert adapter.batches[5:] == [4, 4]


def test_no_memory_for_one_picture_is_a_clear_error():
    with pytest.raises(CpvizError, match="too little free memory"):
        predict(Colours(fits=0), PICTURES, Mode.VANILLA, SEEDS)


@pytest.mark.cuda
def test_a_real_cuda_shortage_halves_the_batch():
    class Hungry(Colours):
        def encode(self, images):
            total = torch.cuda.get_device_properties(images.device).total_memory
            torch.empty(2 * total if len(images) > 2 else 0, dtype=torch.uint8, device="cuda")
            return super().encode(images)

    adapter = Hungry(runtime=pick_runtime("cuda"))
    assert len(predict(adapter, PICTURES[:1] * 4, Mode.VANILLA, range(4))) == 4
    assert adapter.batches == [2, 2]


def test_drop_zeroes_its_share_keeps_the_mean_and_gives_each_picture_its_own_noise():
    dropped = drop(torch.ones(3, 20_000), 0.25, PictureStreams.seeded([1, 2, 1], EXACT.device))
    assert float((dropped == 0).float().mean()) == pytest.approx(0.25, abs=0.01)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.02)
    assert torch.equal(dropped[0], dropped[2])
    assert differ(dropped[0], dropped[1])
