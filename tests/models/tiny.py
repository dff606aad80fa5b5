"""Tiny checkpoints of each family with random weights, saved as a user's folder would be.

Each `save_*` function takes a folder and returns the path to give to `find_weights`.
"""

import string

import numpy as np
import torch
import transformers
from transformers.utils import logging

from cpviz.core.choices import Task
from cpviz.core.classes import CITYSCAPES
from cpviz.data.signature import image_signature
from cpviz.models.adapters.dinov2_encoder import TAPS
from cpviz.models.adapters.pictures import IMAGENET_MEAN, IMAGENET_STD
from cpviz.models.training.head import Head, save_head
from cpviz.models.training.head_network import HeadNetwork

_IMAGENET = {"image_mean": list(IMAGENET_MEAN), "image_std": list(IMAGENET_STD)}
_LAYERS = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
_RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 32], "depths": [1, 1, 1, 1]}
_WORDS = sorted({word for name in (*CITYSCAPES, "cyclist") for word in name.split()})


def picture(height=48, width=64, seed=0):
    """Smooth blobs of colour, as uint8 RGB."""
    coarse = torch.rand(1, 3, 5, 7, generator=torch.Generator().manual_seed(seed))
    smooth = torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear")
    return np.ascontiguousarray((smooth[0] * 255).byte().permute(1, 2, 0).numpy())


def ellipse(size_hw, xyxy):
    """A mask of the ellipse that fills a box."""
    left, top, right, bottom = xyxy
    y = (2 * torch.arange(size_hw[0]) + 1 - top - bottom) / (bottom - top)
    x = (2 * torch.arange(size_hw[1]) + 1 - left - right) / (right - left)
    return y[:, None] ** 2 + x**2 <= 1


def save_model(folder, model_class, config, *companions):
    """Weights are drawn afresh: the default ones are too small to let a mistake show."""
    logging.disable_progress_bar()
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = model_class(config)
        for name, weight in model.named_parameters():
            if weight.ndim > 1:
                weight.normal_(std=weight[0].numel() ** -0.5)
            else:
                weight.normal_(mean=float(name.endswith("weight")), std=0.1)
            if "decoder.layer_norm." in name:
                weight *= 0.2  # Or all of Grounding DINO's scores would be near 0 or 1.
    for part in (model, *companions):
        part.save_pretrained(folder)
    return folder


def _labels(classes):
    return {"id2label": dict(enumerate(classes))}


def clip_tokenizer():
    """Spells out every word but the street's."""
    letters = [chr(code) for code in range(33, 127)]
    merges = {}
    for word in _WORDS:
        pieces = [*word[:-1], word[-1] + "</w>"]
        merges |= {("".join(pieces[:end]), pieces[end]): None for end in range(1, len(pieces))}
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), *map("".join, merges)]
    tokens = [*dict.fromkeys(tokens), "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    return transformers.CLIPTokenizer(vocab=vocabulary, merges=list(merges))


def bert_tokenizer():
    """Keeps the ids of the delimiters, which Grounding DINO has built in."""
    fixed = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]"}
    fixed |= {1012: ".", 1029: "?"}
    letters = string.ascii_lowercase + string.digits
    tokens = [fixed.get(index, f"[unused{index}]") for index in range(1030)]
    tokens += [*letters, *(f"##{letter}" for letter in letters), *_WORDS]
    return transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


def _clip_text(tokenizer, **more):
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos")}
    return {**_LAYERS, "num_hidden_layers": 1, "vocab_size": len(tokenizer), **ids, **more}


def save_clipseg(folder, refined=True):
    tokenizer = clip_tokenizer()
    config = transformers.CLIPSegConfig(
        text_config=_clip_text(tokenizer),
        vision_config={**_LAYERS, "num_hidden_layers": 4, "image_size": 32, "patch_size": 16},
        projection_dim=16,
        extract_layers=[0, 1, 2],
        reduce_dim=16,
        decoder_intermediate_size=32,
        use_complex_transposed_convolution=refined,
    )
    processor = transformers.ViTImageProcessorPil(size={"height": 64, "width": 64}, **_IMAGENET)
    return save_model(
        folder, transformers.CLIPSegForImageSegmentation, config, tokenizer, processor
    )


def save_grounding_dino(folder):
    tokenizer = bert_tokenizer()
    config = transformers.GroundingDinoConfig(
        backbone_config={
            "model_type": "swin",
            "embed_dim": 8,
            "depths": [1, 2, 1, 1],
            "num_heads": [1, 2, 2, 2],
            "out_indices": [2, 3, 4],
        },
        text_config={
            "model_type": "bert",
            "num_hidden_layers": 1,
            "vocab_size": len(tokenizer),
            **_LAYERS,
        },
        d_model=64,
        num_queries=20,
        **{f"{part}_layers": 2 for part in ("encoder", "decoder")},
        **{f"{part}_ffn_dim": 64 for part in ("encoder", "decoder")},
        **{f"{part}_attention_heads": 4 for part in ("encoder", "decoder")},
    )
    processor = transformers.GroundingDinoImageProcessorPil(
        size={"shortest_edge": 96, "longest_edge": 160}
    )
    return save_model(
        folder, transformers.GroundingDinoForObjectDetection, config, tokenizer, processor
    )


def save_owlvit(folder):
    tokenizer = clip_tokenizer()
    config = transformers.OwlViTConfig(
        text_config=_clip_text(tokenizer, max_position_embeddings=16),
        vision_config={**_LAYERS, "num_hidden_layers": 2, "image_size": 64, "patch_size": 16},
        projection_dim=32,
    )
    processor = transformers.OwlViTImageProcessorPil(size={"height": 64, "width": 64})
    return save_model(folder, transformers.OwlViTForObjectDetection, config, tokenizer, processor)


def save_dinov2(folder, classes=CITYSCAPES):
    """Returns a head's file, which names the backbone beside it and was "fitted" on `picture()`."""
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=4, num_attention_heads=2, image_size=56, patch_size=14
    )
    backbone = save_model(folder / "backbone", transformers.Dinov2Model, config)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = HeadNetwork(TAPS * config.hidden_size, len(classes))
    head = Head(network, tuple(classes), image_signature(picture())[None], str(backbone))
    save_head(head, folder / "head.safetensors")
    return folder / "head.safetensors"


def save_classifier(folder, classes=("cat", "dog", "fox")):
    config = transformers.ResNetConfig(**_RESNET, **_labels(classes))
    processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 64}, **_IMAGENET)
    return save_model(folder, transformers.ResNetForImageClassification, config, processor)


def save_segmenter(folder, classes=CITYSCAPES):
    config = transformers.SegformerConfig(
        depths=[1, 1, 1, 1],
        hidden_sizes=[8, 8, 16, 16],
        num_attention_heads=[1, 1, 2, 2],
        decoder_hidden_size=16,
        **_labels(classes),
    )
    processor = transformers.SegformerImageProcessorPil(size={"height": 64, "width": 64})
    return save_model(folder, transformers.SegformerForSemanticSegmentation, config, processor)


def save_detector(folder, classes=("N/A", "car", "truck", "person", "cyclist")):
    config = transformers.DetrConfig(
        backbone_config={"model_type": "resnet", "out_features": ["stage4"], **_RESNET},
        d_model=32,
        num_queries=12,
        **{f"{part}_layers": 1 for part in ("encoder", "decoder")},
        **{f"{part}_ffn_dim": 32 for part in ("encoder", "decoder")},
        **_labels(classes),
    )
    processor = transformers.DetrImageProcessorPil(size={"shortest_edge": 96, "longest_edge": 160})
    return save_model(folder, transformers.DetrForObjectDetection, config, processor)


FAMILIES = {
    "clipseg": (Task.SEGMENTATION, save_clipseg),
    "dinov2": (Task.SEGMENTATION, save_dinov2),
    "grounding-dino": (Task.DETECTION, save_grounding_dino),
    "owlvit": (Task.DETECTION, save_owlvit),
    "classifier": (Task.CLASSIFICATION, save_classifier),
    "segmenter": (Task.SEGMENTATION, save_segmenter),
    "detector": (Task.DETECTION, save_detector),
}
