"""Building the adapter for some weights. None is imported, nor is transformers, until then."""

from cpviz.models.adapter import Adapter, Runtime
from cpviz.models.checkpoints import explaining_failure
from cpviz.models.recipe import Recipe
from cpviz.models.registry import Weights


def load_adapter(weights: Weights, runtime: Runtime, recipe: Recipe) -> Adapter:
    weights.checkpoint.require_unchanged()
    with explaining_failure(weights.checkpoint.folder):
        return _build(weights, runtime)


def _build(weights: Weights, runtime: Runtime) -> Adapter:
    folder = weights.checkpoint.folder
    if weights.head:
        from cpviz.models.adapters.dinov2 import Dinov2Segmenter

        return Dinov2Segmenter(folder, weights.head, runtime)
    if weights.family == "clipseg":
        from cpviz.models.adapters.clipseg import ClipSegSegmenter

        return ClipSegSegmenter(folder, weights.classes, runtime)
    if weights.family == "owlvit":
        from cpviz.models.adapters.owlvit import OwlVitDetector

        return OwlVitDetector(folder, weights.classes, runtime)
    if weights.family == "grounding-dino":
        from cpviz.models.adapters.grounding_dino import GroundingDinoDetector

        return GroundingDinoDetector(folder, weights.classes, runtime)
    from cpviz.models.adapters.stock import STOCK_ADAPTERS

    return STOCK_ADAPTERS[weights.task](folder, runtime)
