import numpy as np
import pytest
import torch
from transformers import CLIPSegForImageSegmentation, CLIPTokenizer, ViTImageProcessorPil

from cpviz.core.choices import Mode, Task
from cpviz.core.errors import CpvizError
from cpviz.models.adapters.clipseg import ClipSegSegmenter
from cpviz.models.inference.modes import predict
from tests.models import tiny
from tests.models.real import EXACT, HALF, as_batch, real_adapter, real_folder

PROMPTS = ["road", "traffic light", "a parked van"]


def stock_logits(folder, pictures, prompts):
    model = CLIPSegForImageSegmentation.from_pretrained(folder, use_kernels=False)
    text = CLIPTokenizer.from_pretrained(folder)(prompts, padding=True, return_tensors="pt")
    processor = ViTImageProcessorPil.from_pretrained(folder)
    with torch.inference_mode():
        batches = (processor([picture] * len(prompts), return_tensors="pt") for picture in pictures)
        return torch.stack([model(**text, **pixels).logits for pixels in batches])


def own_logits(folder, pictures, prompts, runtime=EXACT):
    adapter = ClipSegSegmenter(folder, prompts, runtime)
    with torch.inference_mode():
        return adapter.decode(adapter.encode(as_batch(*pictures)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save_clipseg(tmp_path_factory.mktemp("clipseg"))


@pytest.mark.parametrize("refined", [True, False])
def test_matches_the_stock_forward_pass(tmp_path, refined):
    folder = tiny.save_clipseg(tmp_path, refined)
    pictures = [tiny.picture(64, 64, seed) for seed in range(2)]
    expected = stock_logits(folder, pictures, PROMPTS)
    assert expected.std(1).mean() > 0.01
    torch.testing.assert_close(own_logits(folder, pictures, PROMPTS), expected, atol=1e-4, rtol=0)


def test_a_four_to_one_picture_is_stretched_not_scrambled(folder):
    pictures = [tiny.picture(48, 192)]
    expected = stock_logits(folder, pictures, PROMPTS)
    # Pillow rounds its resized picture to whole grey levels.
    torch.testing.assert_close(own_logits(folder, pictures, PROMPTS), expected, atol=0.02, rtol=0)


def test_half_precision_stays_close_and_gives_float32(folder):
    pictures = [tiny.picture()]
    exact = own_logits(folder, pictures, PROMPTS)
    half = own_logits(folder, pictures, PROMPTS, HALF)
    assert half.dtype == torch.float32
    assert 0 < (half - exact).abs().mean() < 0.02 * exact.std()


def test_a_prompts_logits_do_not_depend_on_the_other_prompts(folder):
    pictures = [tiny.picture()]
    among_long = own_logits(folder, pictures, ["road", "a much longer prompt than that"])
    among_short = own_logits(folder, pictures, ["road", "sky"])
    torch.testing.assert_close(among_long[:, 0], among_short[:, 0], atol=1e-4, rtol=0)


def test_an_overlong_prompt_is_named(folder):
    with pytest.raises(CpvizError, match=r"'x x x.*too long"):
        ClipSegSegmenter(folder, ["road", "x " * 76], EXACT)


@pytest.mark.weights
def test_real_weights_match_the_stock_forward_pass():
    folder, pictures = real_folder("clipseg"), [tiny.picture(352, 352)]
    expected = stock_logits(folder, pictures, PROMPTS)
    torch.testing.assert_close(own_logits(folder, pictures, PROMPTS), expected, atol=5e-3, rtol=0)


@pytest.mark.weights
def test_real_weights_tell_sky_from_road():
    adapter = real_adapter(Task.SEGMENTATION, "clipseg", ["road", "sky"])
    street = np.zeros((375, 1242, 3), np.uint8)
    street[:190], street[190:] = (135, 190, 235), (90, 90, 90)
    (prediction,) = predict(adapter, [street], Mode.VANILLA, [0])
    sky = prediction.probabilities[1]
    assert sky.shape == (352, 352)
    assert sky[:150].mean() > sky[-150:].mean()
