import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from cpviz.core.choices import Mode, Task
from cpviz.core.errors import CpvizError
from cpviz.core.geometry import box_iou
from cpviz.models.adapters.boxes import corners
from cpviz.models.inference.modes import predict
from cpviz.models.loading import load_adapter
from cpviz.models.recipe import Recipe
from cpviz.models.registry import find_weights
from tests.models import tiny
from tests.models.real import EXACT, HALF, as_batch, real_adapter

PICTURE = tiny.picture(60, 90)
VIT = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "patch_size": 16}
RESNET = {"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [8] * 4, "depths": [1] * 4}
LABELS = {"id2label": dict(enumerate(["car", "person", "sky"]))}
SQUARE = {"height": 64, "width": 64}


def save_vit(folder):
    config = transformers.ViTConfig(**VIT, num_hidden_layers=1, image_size=64)
    processor = transformers.ViTImageProcessorPil(size=SQUARE)
    return tiny.save_model(folder, transformers.ViTForImageClassification, config, processor)


def save_upernet(folder):
    backbone = RESNET | {"out_indices": [1, 2, 3, 4]}
    config = transformers.UperNetConfig(
        backbone_config=backbone, hidden_size=8, auxiliary_in_channels=8, **LABELS
    )
    processor = transformers.SegformerImageProcessorPil(size=SQUARE)
    return tiny.save_model(folder, transformers.UperNetForSemanticSegmentation, config, processor)


def save_mask2former(folder):
    config = transformers.Mask2FormerConfig(
        backbone_config=RESNET | {"out_indices": [1, 2, 3, 4]},
        **dict.fromkeys(("feature_size", "mask_feature_size", "hidden_dim"), 64),
        **dict.fromkeys(("encoder_feedforward_dim", "dim_feedforward", "num_queries"), 8),
        **dict.fromkeys(("encoder_layers", "decoder_layers"), 2),
        **LABELS,
    )
    processor = transformers.Mask2FormerImageProcessorPil(size=SQUARE)
    model_class = transformers.Mask2FormerForUniversalSegmentation
    return tiny.save_model(folder, model_class, config, processor)


def save_yolos(folder):
    config = transformers.YolosConfig(**VIT, num_hidden_layers=2, image_size=[64, 64], **LABELS)
    processor = transformers.YolosImageProcessorPil(size={"shortest_edge": 64, "longest_edge": 128})
    return tiny.save_model(folder, transformers.YolosForObjectDetection, config, processor)


def save_rt_detr(folder):
    config = transformers.RTDetrConfig(
        backbone_config=RESNET | {"model_type": "rt_detr_resnet", "out_indices": [2, 3, 4]},
        encoder_in_channels=[8] * 3,
        decoder_in_channels=[32] * 3,
        **dict.fromkeys(("d_model", "encoder_hidden_dim", "encoder_ffn_dim", "num_queries"), 32),
        decoder_layers=2,
        **LABELS,
    )
    processor = transformers.RTDetrImageProcessorPil(size=SQUARE)
    return tiny.save_model(folder, transformers.RTDetrForObjectDetection, config, processor)


def stock_outputs(folder):
    name = json.loads((folder / "config.json").read_text())["architectures"][0]
    model = getattr(transformers, name).from_pretrained(folder, use_kernels=False)
    processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
    with torch.inference_mode():
        return model(**processor(PICTURE, return_tensors="pt")), processor


def own_outputs(task, folder, runtime=EXACT):
    """The plain pass, after checking that a dropout pass is another."""
    adapter = load_adapter(find_weights(task, str(folder)), runtime, Recipe())
    with torch.inference_mode():
        encoding = adapter.encode(as_batch(PICTURE))
        plain, noisy = (adapter.decode(encoding, noise) for noise in (None, torch.Generator()))
    assert not torch.equal(plain[-1], noisy[-1])
    return plain


@pytest.mark.parametrize("save", [tiny.save_classifier, save_vit])
def test_classifiers_match_the_stock_pipeline(tmp_path, save):
    expected = stock_outputs(save(tmp_path))[0].logits[..., None, None]
    torch.testing.assert_close(own_outputs(Task.CLASSIFICATION, tmp_path), expected)
    half = own_outputs(Task.CLASSIFICATION, tmp_path, HALF)
    torch.testing.assert_close(half, expected, atol=0.05, rtol=0.05)


@pytest.mark.parametrize("save", [tiny.save_segmenter, save_upernet])
def test_segmenters_match_the_stock_pipeline(tmp_path, save):
    expected = stock_outputs(save(tmp_path))[0].logits
    found = own_outputs(Task.SEGMENTATION, tmp_path)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_a_mask_classifier_gives_the_stock_pixel_scores(tmp_path):
    outputs, _ = stock_outputs(save_mask2former(tmp_path))
    shares = outputs.class_queries_logits.softmax(-1)[0, :, :-1, None, None]
    expected = (shares * outputs.masks_queries_logits[0, :, None].sigmoid()).sum(0)
    found = own_outputs(Task.SEGMENTATION, tmp_path)[0].softmax(0)
    torch.testing.assert_close(found, expected / expected.sum(0), atol=1e-4, rtol=0)


def test_a_segmenter_sees_the_edges_that_its_processor_would_crop(tmp_path):
    config = transformers.MobileNetV2Config(depth_multiplier=0.25, output_stride=8, **LABELS)
    processor = transformers.MobileNetV2ImageProcessorPil(
        size={"shortest_edge": 80}, crop_size=SQUARE
    )
    tiny.save_model(tmp_path, transformers.MobileNetV2ForSemanticSegmentation, config, processor)
    adapter = load_adapter(find_weights(Task.SEGMENTATION, str(tmp_path)), EXACT, Recipe())
    wide = tiny.picture(60, 240)
    marked = wide.copy()
    marked[:, :30] = 255
    first, second = predict(adapter, [wide, marked], Mode.VANILLA, [0, 0])
    assert not torch.equal(first.embedding, second.embedding)


@pytest.mark.parametrize("save", [tiny.save_detector, save_yolos, save_rt_detr])
def test_detectors_match_the_stock_pipeline_in_any_precision(tmp_path, save):
    outputs, processor = stock_outputs(save(tmp_path))
    xyxy, scores = own_outputs(Task.DETECTION, tmp_path, HALF)
    torch.testing.assert_close(xyxy, corners(outputs.pred_boxes), atol=1e-4, rtol=0)
    (stock,) = processor.post_process_object_detection(outputs, threshold=0)
    config = json.loads((tmp_path / "config.json").read_text())
    named = torch.tensor([config["id2label"][str(int(n))] != "N/A" for n in stock["labels"]])
    torch.testing.assert_close(scores.max(), stock["scores"][named].max(), atol=1e-4, rtol=0)


def test_a_model_that_cannot_run_is_refused_on_loading(tmp_path):
    transformers.ViTImageProcessorPil().save_pretrained(save_vit(tmp_path))
    with pytest.raises(CpvizError, match=r"Cannot load the model.*image size"):
        load_adapter(find_weights(Task.CLASSIFICATION, str(tmp_path)), EXACT, Recipe())


@pytest.mark.weights
def test_detr_loads_without_timm_and_finds_a_real_car(real_data):
    adapter = real_adapter(Task.DETECTION, "facebook/detr-resnet-50")
    path = min((real_data / "kitti_semantics").rglob("image_2/*"))
    picture = np.array(Image.open(path).convert("RGB"))
    instances = np.array(Image.open(path.parents[1] / "instance" / f"{path.stem}.png"))
    places = (np.argwhere(instances == n) for n in np.unique(instances[instances >> 8 == 26]))
    cars = torch.tensor([[*yx.min(0)[::-1], *yx.max(0)[::-1]] for yx in places]).float()
    (found,) = predict(adapter, [picture], Mode.VANILLA, [0], tiled=False)
    assert adapter.classes[found.scores[0].argmax()] == "car"
    assert box_iou(found.xyxy[:1], cars).max() > 0.8


@pytest.mark.weights
@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_real_classifiers_name_real_photographs(real_data, name):
    adapter = real_adapter(Task.CLASSIFICATION, name)
    paths = sorted((real_data / "imagenet_sample").glob("*/*"))[:3]
    pictures = [np.array(Image.open(path).convert("RGB")) for path in paths]
    found = predict(adapter, pictures, Mode.VANILLA, range(3))
    assert [int(one.probabilities.argmax()) for one in found] == [0, 1, 2]
