"""Loading DETR checkpoints, whose ResNet is timm's, into transformers' identical ResNet."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cpviz.models.adapters.pretrained import loading

_DEPTHS = {
    "resnet18": [2, 2, 2, 2],
    "resnet34": [3, 4, 6, 3],
    "resnet50": [3, 4, 6, 3],
    "resnet101": [3, 4, 23, 3],
}
_BASIC_BLOCKS = ("resnet18", "resnet34")


def without_timm(config: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Options for `from_pretrained`; none unless the backbone is a plain timm ResNet."""
    nested = config.get("backbone_config") or {}
    uses_timm = nested.get("model_type", "timm_backbone") == "timm_backbone"
    name = nested.get("backbone") or config.get("backbone")
    if not uses_timm or name not in _DEPTHS or config.get("dilation"):
        return {}

    from transformers import CONFIG_MAPPING

    basic = name in _BASIC_BLOCKS
    first_stage = 2 if config.get("num_feature_levels", 1) > 1 else 4
    backbone = {
        "model_type": "resnet",
        "depths": _DEPTHS[name],
        "layer_type": "basic" if basic else "bottleneck",
        "hidden_sizes": [width * (1 if basic else 4) for width in (64, 128, 256, 512)],
        "out_features": [f"stage{stage}" for stage in range(first_stage, 5)],
    }
    settings = {key: value for key, value in config.items() if "backbone" not in key}
    with loading(folder):
        own = CONFIG_MAPPING[config["model_type"]].from_dict(
            settings | {"backbone_config": backbone}
        )
    return {"config": own, "key_mapping": _renames()}


def _renames() -> dict[str, str]:
    renames = {}
    for short, index, long in (("conv", 0, "convolution"), ("bn", 1, "normalization")):
        renames[rf"\.model\.{short}1\."] = f".model.embedder.embedder.{long}."
        for stage in range(4):
            old, new = rf"\.layer{stage + 1}\.(\d+)\.", rf".encoder.stages.{stage}.layers.\1."
            renames[rf"{old}downsample\.{index}\."] = f"{new}shortcut.{long}."
            renames |= {rf"{old}{short}{n + 1}\.": f"{new}layer.{n}.{long}." for n in range(3)}
    return renames
