"""A Python function or a `torch.nn.Module`."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor, nn

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, quoted
from cpviz.core.predictions import BoxPrediction, Prediction
from cpviz.data.dataset import Dataset, Entry, Frame, Image
from cpviz.scoring.sources.outside.class_names import BoxClasses, ClassNames
from cpviz.scoring.sources.outside.outputs import (
    FORMS,
    Rows,
    box_prediction,
    cut_notes,
    require_pixels,
    stated_or_evident,
)
from cpviz.scoring.sources.source import Identity, PredictionSource

PYTHON = " (Python)"
"""Ends the name of a model that is an object in somebody's program."""


@dataclass
class _Scores:
    lowest: float = 1.0
    boxes: int = 0


@dataclass(frozen=True, eq=False)
class FunctionSource(PredictionSource):
    model: Any = field(repr=False)
    own: Identity
    box_classes: BoxClasses
    run: str = field(default_factory=secrets.token_hex)
    """Code may depend on anything, so nothing that an earlier opening cached is used."""
    seen: _Scores = field(default_factory=_Scores)

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return callable(model) and not isinstance(model, type)

    @classmethod
    def task_of(cls, model: Any) -> None:
        return None

    @classmethod
    def open(cls, task: Task, model: Any, dataset: Dataset, like: Identity | None = None) -> Self:
        name = getattr(model, "__name__", type(model).__name__) + PYTHON
        listed = _class_names(model, name) or ClassNames.of_calibration(like)
        if not listed:
            example = list(dataset.classes(task)[:2]) or ["car", "person"]
            raise CpvizError(
                f"Nothing names the classes of {name}. List them in the order of its outputs, as "
                f"in `model.classes = {str(example)[:-1]}, …]`."
            )
        boxes, is_module = BoxClasses.of(listed, (), like), isinstance(model, nn.Module)
        identity = Identity(
            task,
            name,
            _weights_hash(model) if is_module else name,
            boxes.names if task is Task.DETECTION else listed.channels([len(listed.pairs)]),
            knows_weights=is_module,
            class_ids=boxes.ids if task is Task.DETECTION else (),
        )
        return cls(model, identity, boxes)

    @classmethod
    def reopen(cls, like: Identity, model: Any, dataset: Dataset) -> Self:
        return cls.open(like.task, model, dataset, like)

    @property
    def identity(self) -> Identity:
        return self.own

    def key(self) -> object:
        return self.run

    def notes(self) -> list[str]:
        return cut_notes(self.seen.lowest, self.seen.boxes, self.own.model)

    def predict(
        self, entries: Sequence[Entry], frames: Sequence[Frame], seeds: Sequence[int]
    ) -> Sequence[Prediction]:
        return [self.of_picture(frame.image) for frame in frames]

    def of_picture(self, image: Image) -> Prediction:
        output, name = _call(self.model, image), self.own.model
        if _is_boxes(output) != (self.task is Task.DETECTION):
            raise _unreadable(output, self.task, name)
        if self.task is Task.DETECTION:
            return self._boxes(output)
        if (stated := getattr(self.model, "outputs", None)) not in (None, *FORMS):
            raise CpvizError(f"`outputs` of {name} is {quoted(stated)}, not {' or '.join(FORMS)}.")
        values, size_wh = _scores(output, self.task, name), (image.shape[1], len(image))
        remedy = 'set `model.outputs = "logits"`'
        return stated_or_evident(values, self.own, stated, size_wh, remedy)

    def _boxes(self, output: Any) -> BoxPrediction:
        name, classes = self.own.model, len(self.own.classes)
        try:
            if isinstance(output, tuple):
                xyxy, columns = _array(output[0]).reshape(-1, 4), self.box_classes.columns
                scores = _array(output[1]).reshape(len(xyxy), len(self.box_classes.listed.pairs))
                scores = scores[:, columns]
            else:
                xyxy, scores = self._rows(output).by_box(classes)
        except (LookupError, TypeError, ValueError) as error:
            raise _unreadable(output, self.task, name) from error
        prediction = box_prediction(xyxy, scores, name)
        # A lone box may well be a speck in the corner.
        if len(xyxy) > 1:
            require_pixels(xyxy, name)
        self.seen.boxes += len(xyxy)
        self.seen.lowest = float(scores.max(1).min(initial=self.seen.lowest))
        return prediction

    def _rows(self, output: Any) -> Rows:
        names = None
        if isinstance(output, Mapping):
            xyxy, class_id, score = output["boxes"], output["labels"], output["scores"]
        else:
            xyxy, class_id, score = output.xyxy, output.class_id, output.confidence
            names = getattr(output, "data", {}).get("class_name")
        if not len(xyxy):
            return Rows.none()
        if names is None:
            kinds = [f"{each:g}" for each in _array(class_id).tolist()]
            index = self.box_classes.by_id(kinds, self.own.model)
        else:
            index = self.box_classes.by_name(kinds := list(map(str, names)))
        class_id = np.array([index[kind] for kind in kinds])
        return Rows(_array(xyxy), class_id, _array(score).reshape(len(xyxy)))


def task_shown_by(model: Any, image: Image) -> Task:
    """From what it returns for a picture."""
    if _is_boxes(output := _call(model, image)):
        return Task.DETECTION
    values = _scores(output, Task.SEGMENTATION, "The model")
    return Task.SEGMENTATION if values.ndim >= 3 else Task.CLASSIFICATION


def _class_names(model: Any, name: str) -> ClassNames:
    classes = getattr(model, "classes", None)
    if classes is None:
        classes = getattr(getattr(model, "config", None), "id2label", {})
    if isinstance(classes, Mapping):
        return ClassNames(tuple((str(at), str(each)) for at, each in classes.items()), "`classes`")
    if not isinstance(classes, list | tuple | np.ndarray):
        raise CpvizError(f"`classes` of {name} must be a list of names, not {quoted(classes)}.")
    return ClassNames.listed(map(str, classes), "`classes`")


def _call(model: Any, image: Image) -> Any:
    """Each gets a copy, since the picture is drawn later."""
    if not isinstance(model, nn.Module):
        with torch.no_grad():
            return model(image.copy())
    tensors = chain(model.parameters(), model.buffers())
    first = next((each for each in tensors if each.is_floating_point()), torch.zeros(0))
    pixels = (torch.tensor(image).permute(2, 0, 1)[None] / 255).to(first)
    training = {layer: layer.training for layer in model.modules()}
    try:
        with torch.no_grad():
            output = model.eval()(pixels)
    finally:
        for layer, was_training in training.items():
            layer.training = was_training
    return output[0] if isinstance(output, list) and len(output) == 1 else output


def _is_boxes(output: Any) -> bool:
    if isinstance(output, Mapping):
        return "boxes" in output
    return hasattr(output, "xyxy") or (isinstance(output, tuple) and len(output) == 2)


def _scores(output: Any, task: Task, name: str) -> NDArray[Any]:
    named = isinstance(output, Mapping)
    values = _array(output.get("logits", output.get("out")) if named else output)
    if values.dtype.kind not in "fiub":
        raise _unreadable(output, task, name)
    return values


def _array(values: Any) -> NDArray[Any]:
    if not isinstance(values, Tensor):
        return np.asarray(values)
    return (values.float() if values.is_floating_point() else values).numpy(force=True)


def _unreadable(output: Any, task: Task, name: str) -> CpvizError:
    wanted = {
        Task.DETECTION: "`supervision.Detections` with `class_id` and `confidence`, a dict of "
        "boxes, labels and scores, or a tuple of (n, 4) boxes and (n, classes) scores",
        Task.SEGMENTATION: "(classes, h, w) logits or probabilities",
        Task.CLASSIFICATION: "(classes,) logits or probabilities",
    }[task]
    return CpvizError(f"{name} returned this {type(output).__name__}. For {task}, return {wanted}.")


def _weights_hash(module: nn.Module) -> str:
    digest = xxhash.xxh3_128()
    for name, value in module.state_dict().items():
        if isinstance(value, Tensor):
            plain = value.dequantize() if value.is_quantized else value
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(_array(plain)).data)
    return digest.hexdigest()
