"""Any transformers classifier, semantic segmenter or detector, run through its own forward pass.

MC dropout acts on the input of the layer that scores the classes, so a pass reruns only that layer.
"""

import copy
import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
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
from cpviz.models.checkpoints import PROCESSOR_FILES, Checkpoint, has_any, read_config
from cpviz.models.inference.dropout import drop
from cpviz.models.inference.tracing import accelerated, trial_input, trial_pictures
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
        features = self.features
        if isinstance(self.layer, nn.Conv2d):
            return features.mean((2, 3))
        return features.reshape(len(features), -1, features.shape[-1]).mean(1)

    def rescore(self, logits: Tensor, dropout: torch.Generator | None) -> Tensor:
        """The model's `logits` with this layer run again, in float32 and with dropout."""
        change = self.layer(drop(self.features, _DROPOUT, dropout)) - self.output
        if logits.ndim == 4 and change.shape != logits.shape:
            change = interpolate(change, logits.shape[2:], mode="bilinear")
        return logits + change.reshape(logits.shape)


class _Watched(nn.Module):
    """A model's named outputs; then the number, input and output of its last scoring layer."""

    def __init__(self, model: nn.Module, names: Sequence[str], layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.model, self._names, self._calls = model, names, threading.local()
        for number, layer in enumerate(layers):
            layer.register_forward_hook(partial(_record, self._calls, number))
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight.data = layer.weight.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        outputs = self.model(pixel_values=pixels)
        (number, *call), self._calls.last = self._calls.last, None
        return *(outputs[name] for name in self._names), torch.full((1,), float(number)), *call


def _record(calls: Any, number: int, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
    calls.last = number, inputs[0], output


class _StockModel(Adapter):
    def __init__(
        self, auto_class: str, outputs: Sequence[str], folder: Path, runtime: Runtime
    ) -> None:
        import transformers

        config = read_config(folder)
        labels = named_labels(config, self.task)
        self.classes = tuple(labels.values())
        self.runtime = runtime
        self._columns = torch.tensor(list(labels), device=runtime.device)
        self._label_count = label_count(config)
        self._processor = _load_processor(folder, whole=self.task != Task.CLASSIFICATION)
        model_class, options = getattr(transformers, auto_class), without_timm(config, folder)
        model = load_pretrained(model_class, folder, runtime.device, **options)
        if not (layers := _scoring_layers(model, self._label_count)):
            raise CpvizError(f"The model in {folder} has no layer that scores its classes.")
        self._scoring_layers = copy.deepcopy(layers)
        # A model that needs more than pixels, or answers in another form, is refused here.
        with loading(folder), torch.inference_mode():
            blank = torch.zeros(1, 3, *_TRIAL_SIZE_HW, device=runtime.device)
            shapes = {self._pixels(each).shape[1:] for each in (blank, blank.mT)}
            trials = [[trial_input(*shapes.pop())]] if len(shapes) == 1 else trial_pictures()
            watched, identity = _Watched(model, outputs, layers), Checkpoint.of(folder).revision
            self._network = accelerated(watched, identity, runtime, trials)
            self.decode(self.encode(blank))

    @abstractmethod
    def decode(self, encoding: Encoding, dropout: torch.Generator | None = None) -> Any: ...

    def _pixels(self, images: Tensor) -> Tensor:
        # Only a model's own processor knows all its habits, and that runs on the CPU.
        pictures = list((images * 255).round_().byte().cpu().numpy())
        inputs = self._processor(pictures, return_tensors="pt", input_data_format="channels_first")
        return inputs["pixel_values"].to(self.runtime.device, torch.float32)

    def encode(self, images: Tensor) -> Encoding:
        *outputs, number, features, scored = self._network(self._pixels(images))
        scoring = _Scoring(self._scoring_layers[int(number[0])], features, scored)
        return Encoding(scoring.embedding(), (*outputs, scoring))


class StockClassifier(_StockModel, PixelAdapter):
    task = Task.CLASSIFICATION

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        super().__init__("AutoModelForImageClassification", ["logits"], folder, runtime)

    def decode(self, encoding: Encoding, dropout: torch.Generator | None = None) -> Tensor:
        logits, scoring = encoding.state
        return scoring.rescore(logits, dropout)[:, :, None, None]


class StockSegmenter(_StockModel, PixelAdapter):
    task = Task.SEGMENTATION

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        if read_config(folder).get("model_type") in MASK_CLASSIFIERS:
            kind, outputs = "Universal", ["class_queries_logits", "masks_queries_logits"]
        else:
            kind, outputs = "Semantic", ["logits"]
        super().__init__(f"AutoModelFor{kind}Segmentation", outputs, folder, runtime)

    def decode(self, encoding: Encoding, dropout: torch.Generator | None = None) -> Tensor:
        logits, *masks, scoring = encoding.state
        logits = scoring.rescore(logits, dropout)
        if not masks:
            return logits
        shares = logits.softmax(-1)[..., :-1]
        return torch.einsum("bqc,bqhw->bchw", shares, masks[0].sigmoid()).clamp(min=1e-30).log()


class StockDetector(_StockModel, BoxAdapter):
    task = Task.DETECTION

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        # In half precision a box's edges would move in steps of several pixels.
        exact = replace(runtime, dtype=torch.float32)
        super().__init__("AutoModelForObjectDetection", ["logits", "pred_boxes"], folder, exact)

    def decode(
        self, encoding: Encoding, dropout: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        logits, boxes, scoring = encoding.state
        logits = scoring.rescore(logits, dropout)
        has_no_object_class = logits.shape[-1] > self._label_count
        scores = logits.softmax(-1) if has_no_object_class else logits.sigmoid()
        return corners(boxes), scores[..., self._columns]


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
