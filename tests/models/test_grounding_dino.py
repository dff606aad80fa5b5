from dataclasses import replace

import pytest
import torch
from transformers import (
    BertTokenizer,
    GroundingDinoForObjectDetection,
    GroundingDinoImageProcessorPil,
)
from transformers.models.grounding_dino.modeling_grounding_dino import (
    MultiScaleDeformableAttention,
)

from cpviz.core.choices import Mode
from cpviz.core.errors import CpvizError
from cpviz.models.adapters.boxes import corners
from cpviz.models.adapters.deformable import Atlas
from cpviz.models.adapters.grounding_dino import GroundingDinoDetector
from cpviz.models.adapters.grounding_dino_prompt import build_sentence
from cpviz.models.inference.modes import predict
from tests.models import tiny
from tests.models.real import EXACT, HALF, as_batch, real_folder

PROMPTS = ["Car", "traffic light", "van"]
SENTENCE = "car. traffic light. van."


def stock_outputs(folder, pictures):
    """Boxes, and the best token's score between each pair of full stops."""
    model = GroundingDinoForObjectDetection.from_pretrained(folder, use_kernels=False)
    text = BertTokenizer.from_pretrained(folder)([SENTENCE] * len(pictures), return_tensors="pt")
    pixels = GroundingDinoImageProcessorPil.from_pretrained(folder)(pictures, return_tensors="pt")
    with torch.inference_mode():
        outputs = model(**text, **pixels)
    stops = [0, *(text.input_ids[0] == 1012).nonzero()[:, 0].tolist()]
    spans = [outputs.logits[..., stops[n] + 1 : stops[n + 1]] for n in range(len(PROMPTS))]
    return corners(outputs.pred_boxes), torch.stack([s.amax(2) for s in spans], 2).sigmoid()


def own_outputs(folder, pictures, runtime=EXACT):
    adapter = GroundingDinoDetector(folder, PROMPTS, runtime)
    with torch.inference_mode():
        return adapter.decode(adapter.encode(as_batch(*pictures)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save_grounding_dino(tmp_path_factory.mktemp("grounding-dino"))


@pytest.mark.parametrize("size_hw", [(96, 130), (49, 160), (150, 96)])
def test_matches_the_stock_forward_pass(folder, size_hw):
    pictures = [tiny.picture(*size_hw, seed) for seed in range(2)]
    expected = stock_outputs(folder, pictures)
    assert expected[1].std() > 0.05
    torch.testing.assert_close(own_outputs(folder, pictures), expected, atol=1e-3, rtol=0)


def test_cpu_pieces_change_nothing(folder, monkeypatch):
    pictures = [tiny.picture(96, 130, seed) for seed in range(2)]
    whole = own_outputs(folder, pictures)
    monkeypatch.setattr("cpviz.models.adapters.grounding_dino._CACHED_CELLS", 50)
    monkeypatch.setattr("cpviz.models.adapters.grounding_dino_layers._CACHED_CELLS", 50)
    torch.testing.assert_close(own_outputs(folder, pictures), whole, atol=1e-3, rtol=0)


def test_half_precision_keeps_boxes_in_float32(folder):
    xyxy, scores = own_outputs(folder, [tiny.picture()], HALF)
    assert xyxy.dtype == scores.dtype == torch.float32
    assert (xyxy != xyxy.bfloat16()).float().mean() > 0.9


def test_half_precision_stays_close_on_the_same_proposals(folder):
    exact, half = (GroundingDinoDetector(folder, PROMPTS, runtime) for runtime in (EXACT, HALF))
    with torch.inference_mode():
        first, second = (one.encode(as_batch(tiny.picture())) for one in (exact, half))
        # Near ties reorder the proposals, and a query's result depends on its rank.
        second = replace(second, state=replace(second.state, boxes=first.state.boxes))
        for wanted, found in zip(exact.decode(first), half.decode(second), strict=True):
            assert (found - wanted).abs().mean() < 0.01


def test_table_look_ups_equal_bilinear_sampling_also_outside_the_maps():
    random = torch.Generator().manual_seed(0)
    shapes, heads = [(5, 9), (3, 4), (1, 1)], 2
    values = torch.randn(2, 58, heads, 4, generator=random)
    places = torch.rand(2, 200, heads, 3, 4, 2, generator=random) * 3 - 1
    weights = torch.rand(2, 200, heads, 3, 4, generator=random)
    expected = MultiScaleDeformableAttention()(values, None, shapes, None, places, weights, 64)
    atlas = Atlas(shapes, torch.device("cpu"))
    x, y = (places * atlas.sizes_wh[:, None] - 0.5).flatten(2, 4).permute(3, 0, 1, 2).contiguous()
    found = atlas.gather(atlas.lay_out(values), x, y, weights.flatten(2))
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


def test_the_sentence_is_lower_case_and_every_class_ends_in_one_full_stop():
    tokenizer = tiny.bert_tokenizer()
    ids, spans = build_sentence(tokenizer, ["CAR.", "Traffic? Light", "van"], 256)
    assert ids.tolist() == tokenizer(SENTENCE).input_ids
    assert [tokenizer.convert_ids_to_tokens(ids[span].tolist()) for span in spans] == [
        ["car"],
        ["traffic", "light"],
        ["v", "##a", "##n"],
    ]


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        (["car", "..."], "cannot read the prompt '...'"),
        (["🚗"], "cannot read"),
        (["x " * 254], "257"),
    ],
)
def test_prompts_that_the_model_cannot_take_are_refused(prompts, message):
    with pytest.raises(CpvizError, match=message):
        build_sentence(tiny.bert_tokenizer(), prompts, 256)


def test_every_box_has_a_score_for_every_class_at_kitti_size(folder):
    adapter = GroundingDinoDetector(folder, PROMPTS, EXACT)
    (found,) = predict(adapter, [tiny.picture(375, 1242)], Mode.VANILLA, [0])
    assert found.scores.shape == (len(found.xyxy), 3)
    assert 1024 < found.xyxy[:, 2].max() <= 1242
    assert found.xyxy[:, 3].max() <= 375


@pytest.mark.weights
def test_real_weights_match_the_stock_forward_pass():
    folder, pictures = real_folder("grounding-dino"), [tiny.picture(402, 1333)]
    (xyxy, scores), (stock_xyxy, stock_scores) = (
        outputs(folder, pictures) for outputs in (own_outputs, stock_outputs)
    )
    # Near ties can reorder the proposals, so the best box of each class is compared.
    best, stock_best = scores[0].max(0), stock_scores[0].max(0)
    torch.testing.assert_close(best.values, stock_best.values, atol=0.01, rtol=0)
    torch.testing.assert_close(
        xyxy[0, best.indices], stock_xyxy[0, stock_best.indices], atol=0.01, rtol=0
    )
