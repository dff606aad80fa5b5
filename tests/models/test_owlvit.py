import pytest
import torch
from torch.nn.functional import normalize
from transformers import CLIPTokenizer, OwlViTForObjectDetection, OwlViTImageProcessorPil

from cpviz.core.choices import Mode, Task
from cpviz.core.errors import CpvizError
from cpviz.core.geometry import box_iou
from cpviz.data.layouts import open_dataset
from cpviz.models.adapter import Encoding, Runtime
from cpviz.models.adapters.boxes import corners
from cpviz.models.adapters.owlvit import OwlVitDetector, mount
from cpviz.models.inference.modes import predict
from cpviz.models.prompts import wordings
from tests.models import tiny
from tests.models.real import EXACT, HALF, as_batch, real_adapter, real_folder

PROMPTS = ["car", "traffic light"]


@torch.inference_mode()
def stock_output(folder, pictures, prompts):
    """The stock forward pass, with the mean of each prompt's wordings as its query."""
    model = OwlViTForObjectDetection.from_pretrained(folder, use_kernels=False)
    tokenizer = CLIPTokenizer.from_pretrained(folder)
    pixels = OwlViTImageProcessorPil.from_pretrained(folder)(pictures, return_tensors="pt")
    scores = []
    for prompt in prompts:
        texts = list(wordings(prompt)) * len(pictures)
        output = model(**tokenizer(texts, padding=True, return_tensors="pt"), **pixels)
        query = normalize(output.text_embeds, dim=-1).mean(1, keepdim=True)
        scores.append(model.class_predictor(output.image_embeds.flatten(1, 2), query)[0].sigmoid())
    return corners(output.pred_boxes), torch.cat(scores, -1)


@torch.inference_mode()
def own_output(folder, pictures, prompts, runtime=EXACT, seed=None):
    adapter = OwlVitDetector(folder, prompts, runtime)
    noise = None if seed is None else torch.Generator(runtime.device).manual_seed(seed)
    return adapter.decode(adapter.encode(as_batch(*pictures).to(runtime.device)), noise)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save_owlvit(tmp_path_factory.mktemp("owlvit"))


def test_a_batch_matches_the_stock_forward_pass(folder):
    pictures = [tiny.picture(64, 64, seed) for seed in range(2)]
    expected = stock_output(folder, pictures, PROMPTS)
    assert expected[1].std(-1).mean() > 0.005
    torch.testing.assert_close(own_output(folder, pictures, PROMPTS), expected, atol=1e-4, rtol=0)


def test_a_picture_with_as_many_patches_in_another_shape_is_stretched(folder):
    pictures = [tiny.picture(32, 128)]
    expected = stock_output(folder, pictures, PROMPTS)
    # Pillow rounds its resized picture to whole grey levels.
    torch.testing.assert_close(own_output(folder, pictures, PROMPTS), expected, atol=0.02, rtol=0)


def test_half_precision_stays_close_and_does_not_round_the_boxes(folder):
    pictures = [tiny.picture()]
    half = own_output(folder, pictures, PROMPTS, HALF)
    torch.testing.assert_close(half, own_output(folder, pictures, PROMPTS), atol=0.03, rtol=0)
    size = half[0][..., 2:] - half[0][..., :2]
    assert (size - size.bfloat16()).abs().mean() > 1e-5


def test_dropout_follows_its_generator(folder):
    plain, first, again, other = (
        own_output(folder, [tiny.picture()], PROMPTS, seed=seed)[1] for seed in (None, 1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.allclose(first, plain)
    assert not torch.allclose(first, other)


def test_dropout_spares_what_all_patches_share(folder):
    adapter = OwlVitDetector(folder, PROMPTS, EXACT)
    encoding = Encoding(torch.zeros(1, 32), torch.linspace(-2, 2, 32).expand(1, 16, 32))
    noisy = adapter.decode(encoding, torch.Generator().manual_seed(0))
    torch.testing.assert_close(noisy, adapter.decode(encoding))


def test_a_prompts_scores_do_not_depend_on_the_other_prompts(folder):
    _, alone = own_output(folder, [tiny.picture()], ["car"])
    _, among = own_output(folder, [tiny.picture()], ["traffic sign", "A car"])
    torch.testing.assert_close(alone[..., 0], among[..., 1])


def test_a_prompt_may_fill_the_text_but_not_exceed_it(folder):
    assert own_output(folder, [tiny.picture()], ["x " * 14])[1].shape == (1, 16, 1)
    with pytest.raises(CpvizError, match=r"'x x x.*too long.*14 word pieces.*has 15"):
        OwlVitDetector(folder, ["car", "x " * 15], EXACT)


@pytest.mark.parametrize(
    ("vehicle", "joined", "score"),
    [
        pytest.param([30, 50, 70, 130], [30, 0, 70, 130], 0.6, id="under"),
        pytest.param([58, 50, 98, 130], [40, 0, 60, 100], 0, id="beside"),
        pytest.param([30, 110, 70, 190], [40, 0, 60, 100], 0, id="in front"),
        pytest.param([30, 20, 70, 60], [40, 0, 60, 100], 0, id="behind"),
    ],
)
def test_a_rider_is_joined_only_with_a_vehicle_under_it(vehicle, joined, score):
    xyxy = torch.tensor([[[40.0, 0, 60, 100], vehicle]])
    boxes, scores = mount(xyxy, torch.tensor([[0.9, 0]]), torch.tensor([[0, 0.4]]))
    assert boxes[0, 0].tolist() == joined
    assert scores[0].tolist() == pytest.approx([score, 0])


def test_joined_boxes_score_only_as_their_class_of_rider(folder):
    xyxy, scores = own_output(folder, [tiny.picture()], ["car", "cyclist", "truck"])
    assert (xyxy.shape, scores.shape) == ((1, 32, 4), (1, 32, 3))
    assert scores[0, 16:].any(0).tolist() == [False, True, False]


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_cuda_agrees_with_the_cpu(folder, dtype):
    pictures, runtime = (
        [tiny.picture(seed=0), tiny.picture(seed=1)],
        Runtime(torch.device(0), dtype),
    )
    on_gpu = own_output(folder, pictures, [*PROMPTS, "cyclist"], runtime)
    on_cpu = own_output(folder, pictures, [*PROMPTS, "cyclist"])
    for found, expected in zip(on_gpu, on_cpu, strict=True):
        torch.testing.assert_close(found[:, :16].cpu(), expected[:, :16], atol=0.03, rtol=0)


@pytest.mark.weights
def test_real_weights_match_the_stock_forward_pass():
    folder, pictures = real_folder("owlvit"), [tiny.picture(768, 768)]
    expected = stock_output(folder, pictures, ["sky"])
    torch.testing.assert_close(own_output(folder, pictures, ["sky"]), expected, atol=1e-3, rtol=0)


@pytest.mark.weights
@pytest.mark.parametrize("mode", [Mode.VANILLA, Mode.MC_DROPOUT])
def test_real_weights_box_a_cyclist_with_the_bicycle(real_data, mode):
    dataset = open_dataset(real_data / "kitti_tracking")
    frame, adapter = dataset.entries[15].load(), real_adapter(Task.DETECTION, "owlvit")
    truth = frame.objects.xyxy[frame.objects.class_id == dataset.object_classes.index("Cyclist")]
    (found,) = predict(adapter, [frame.image], mode, [0])
    confident = found.xyxy[found.scores[:, adapter.classes.index("cyclist")] > 0.1]
    assert len(confident) < 10
    assert box_iou(torch.from_numpy(truth), confident).max() > 0.6
