"""Any transformers classifier, semantic segmenter or detector, run through its own forward pass.

MC dropout acts on the input of the layer that scores the classes, so a pass reruns only that layer.
"""

import copy
import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.models.adapter import Adapter, BoxAdapter, Encoding, PixelAdapter, Runtime
from cpviz.models.adapters.boxes import corners
from cpviz.models.adapters.pretrained import load_pretrained, loading
from cpviz.models.adapters.timm_resnet import without_timm
from cpviz.models.checkpoints import PROCESSOR_FILES, has_any, read_config
from cpviz.models.inference.dropout import drop
from cpviz.models.stock_config import MASK_CLASSIFIERS, label_count, named_labels

_DROPOUT = 0.1
_TRIAL_SIZE_HW = (64, 256)


@dataclass(frozen=True)
class _Scoring:
    """The last call of a layer that scores classes."""

    layer: nn.Module
    """A float32 copy."""
    features: Tensor
    output: Tensor

    def embedding(self) -> Tensor:
        features = self.features.float()
        if isinstance(self.layer, nn.Conv2d):
            return features.mean((2, 3))
        return features.reshape(len(features), -1, features.shape[-1]).mean(1)

    def rescore(self, logits: Tensor, dropout: torch.Generator | None) -> Tensor:
        """The model's `logits` with this layer run again, in float32 and with dropout."""
        change = self.layer(drop(self.features.float(), _DROPOUT, dropout)) - self.output
        if logits.ndim == 4 and change.shape != logits.shape:
            change = interpolate(change, logits.shape[2:], mode="bilinear")
        return logits + change.reshape(logits.shape)


class _StockModel(Adapter):
    def __init__(self, auto_class: str, folder: Path, runtime: Runtime) -> None:
        import transformers

        config = read_config(folder)
        labels = named_labels(config, self.task)
        self.classes = tuple(labels.values())
        self.runtime = runtime
        self._columns = torch.tensor(list(labels), device=runtime.device)
        self._label_count = label_count(config)
        self._processor = _load_processor(folder, whole=self.task != Task.CLASSIFICATION)
        model_class, options = getattr(transformers, auto_class), without_timm(config, folder)
        self._model = load_pretrained(model_class, folder, runtime.device, runtime.dtype, **options)
        for layer in self._model.modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight.data = layer.weight.to(memory_format=torch.channels_last)
        self._calls = threading.local()
        if not (layers := _scoring_layers(self._model, self._label_count)):
            raise CpvizError(f"The model in {folder} has no layer that scores its classes.")
        for layer in layers:
            self._watch(layer)
        # A model that needs more than pixels, or answers in another form, is refused here.
        with loading(folder), torch.inference_mode():
            self.decode(self.encode(torch.zeros(1, 3, *_TRIAL_SIZE_HW, device=runtime.device)))

    @abstractmethod
    def decode(self, encoding: Encoding, dropout: torch.Generator | None = None) -> Any: ...

    def _watch(self, layer: nn.Module) -> None:
        exact, calls = copy.deepcopy(layer).float(), self._calls

        def record(_: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            calls.last = _Scoring(exact, inputs[0], output)

        layer.register_forward_hook(record)

    def encode(self, images: Tensor) -> Encoding:
        # Only a model's own processor knows all its habits, and that runs on the CPU.
        pictures = list((images * 255).round_().byte().cpu().numpy())
        inputs = self._processor(pictures, return_tensors="pt", input_data_format="channels_first")
        pixels = inputs["pixel_values"].to(
            self.runtime.device, self.runtime.dtype, memory_format=torch.channels_last
        )
        outputs = self._model(pixel_values=pixels)
        scoring, self._calls.last = self._calls.last, None
        return Encoding(scoring.embedding(), (outputs, scoring))


class StockClassifier(_StockModel, PixelAdapter):
    task = Task.CLASSIFICATION

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        super().__init__("AutoModelForImageClassification", folder, runtime)

    def decode(self, encoding: Encoding, dropout: torch.Generator | None = None) -> Tensor:
        outputs, scoring = encoding.state
        return scoring.rescore(outputs.logits, dropout)[:, :, None, None]


class StockSegmenter(_StockModel, PixelAdapter):
    task = Task.SEGMENTATION

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self._scores_masks = read_config(folder).get("model_type") in MASK_CLASSIFIERS
        kind = "Universal" if self._scores_masks else "Semantic"
        super().__init__(f"AutoModelFor{kind}Segmentation", folder, runtime)

    def decode(self, encoding: Encoding, dropout: torch.Generator | None = None) -> Tensor:
        outputs, scoring = encoding.state
        if not self._scores_masks:
            return scoring.rescore(outputs.logits, dropout)
        shares = scoring.rescore(outputs.class_queries_logits, dropout).softmax(-1)[..., :-1]
        masks = outputs.masks_queries_logits.float().sigmoid()
        return torch.einsum("bqc,bqhw->bchw", shares, masks).clamp(min=1e-30).log()


class StockDetector(_StockModel, BoxAdapter):
    task = Task.DETECTION

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        # In half precision a box's edges would move in steps of several pixels.
        super().__init__(
            "AutoModelForObjectDetection", folder, replace(runtime, dtype=torch.float32)
        )

    def decode(
        self, encoding: Encoding, dropout: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        outputs, scoring = encoding.state
        logits = scoring.rescore(outputs.logits, dropout)
        has_no_object_class = logits.shape[-1] > self._label_count
        scores = logits.softmax(-1) if has_no_object_class else logits.sigmoid()
        return corners(outputs.pred_boxes), scores[..., self._columns]


STOCK_ADAPTERS: dict[Task, Callable[[Path, Runtime], Adapter]] = {
    Task.CLASSIFICATION: StockClassifier,
    Task.SEGMENTATION: StockSegmenter,
    Task.DETECTION: StockDetector,
}


def _scoring_layers(model: nn.Module, labels: int) -> Sequence[nn.Module]:
    """Layers with an output for each class, and perhaps one for "no object"."""
    return [
        layer
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d)
        and len(layer.weight) in (labels, labels + 1)
        and any(word in name for word in ("class", "score", "head"))
        and not any(word in name for word in ("aux", "box"))
    ]


def _load_processor(folder: Path, *, whole: bool) -> Any:
    """With `whole` it neither crops nor pads, so that the output spans the picture."""
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    if not has_any(folder, PROCESSOR_FILES):
        raise CpvizError(
            f"{folder} has no {PROCESSOR_FILES[0]}. Save the model's image processor into it too."
        )
    with loading(folder):
        processor = AutoImageProcessor.from_pretrained(
            folder, backend="pil", local_files_only=True, trust_remote_code=False
        )
    if whole:
        if getattr(processor, "do_center_crop", False):
            processor.size = processor.crop_size
        processor.do_center_crop = processor.do_pad = False
    return processor
