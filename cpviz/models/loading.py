"""Building the adapter for some weights. None is imported, nor is transformers, until then."""

import torch
from torch.nn.functional import interpolate

from cpviz.models.adapter import Adapter, Runtime
from cpviz.models.checkpoints import explaining_failure
from cpviz.models.inference.tracing import trial_input
from cpviz.models.recipe import Recipe
from cpviz.models.registry import STOCK, Weights

_TRIAL_SIZE_HW = (252, 840)


def load_adapter(weights: Weights, runtime: Runtime, recipe: Recipe) -> Adapter:
    weights.checkpoint.require_unchanged()
    with explaining_failure(weights.checkpoint.folder):
        adapter = _build(weights, runtime, recipe)
        if runtime.openvino and weights.family != STOCK:
            # The first picture compiles, and is what the compiled layers are checked on.
            with torch.inference_mode():
                adapter.encode(
                    interpolate(trial_input(3, 9, 30).sigmoid(), _TRIAL_SIZE_HW, mode="bilinear")
                )
    return adapter


def _build(weights: Weights, runtime: Runtime, recipe: Recipe) -> Adapter:
    folder = weights.checkpoint.folder
    if weights.head:
        from cpviz.models.adapters.dinov2 import Dinov2Segmenter

        return Dinov2Segmenter(folder, weights.head, runtime, recipe)
    if weights.family == "clipseg":
        from cpviz.models.adapters.clipseg import ClipSegSegmenter

        return ClipSegSegmenter(folder, weights.classes, runtime)
    if weights.family == "owlvit":
        from cpviz.models.adapters.owlvit import OwlVitDetector

        return OwlVitDetector(folder, weights.classes, runtime, recipe)
    if weights.family == "grounding-dino":
        from cpviz.models.adapters.grounding_dino import GroundingDinoDetector

        return GroundingDinoDetector(folder, weights.classes, runtime)
    from cpviz.models.adapters.stock import STOCK_ADAPTERS

    return STOCK_ADAPTERS[weights.task](folder, runtime)
