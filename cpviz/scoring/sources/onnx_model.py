"""An ONNX segmenter, classifier or Ultralytics-style detector."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.core.predictions import Prediction
from cpviz.data.dataset import Dataset, Entry, Frame, Image
from cpviz.data.fingerprints import content_hash
from cpviz.scoring.sources.outside.class_names import BoxClasses, ClassNames
from cpviz.scoring.sources.outside.finding import ONNX, Found, holds, required
from cpviz.scoring.sources.outside.onnx_graph import Header, loaded_graph, read_header
from cpviz.scoring.sources.outside.onnx_settings import LARGEST_SIDE, OnnxSettings, read_settings
from cpviz.scoring.sources.outside.outputs import (
    box_prediction,
    class_maps,
    require_pixels,
    stated_or_evident,
)
from cpviz.scoring.sources.outside.yolo_outputs import decode
from cpviz.scoring.sources.source import Identity, PredictionSource

_LETTERBOX_GREY = 114


class _Window(NamedTuple):
    """Where the picture lies in the model's input."""

    left: int
    top: int
    width: int
    height: int


@dataclass(frozen=True)
class OnnxSource(PredictionSource):
    own: Identity
    path: Path
    settings: OnnxSettings
    listed: ClassNames
    header: Header = field(compare=False, repr=False)

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return holds(model, ONNX)

    @classmethod
    def task_of(cls, model: Any) -> Task:
        return cls._of(required(model)).task

    @classmethod
    def open(cls, task: Task, model: Any, dataset: Dataset) -> Self:
        if (source := cls._of(required(model))).task is not task:
            raise CpvizError(f"{source.path.name} is a model for {source.task}, not for {task}.")
        return source

    @classmethod
    def _of(cls, found: Found) -> Self:
        path, name = found.path, found.name
        with found.reading():
            header = read_header(path, own_hash := content_hash(path))
            settings = read_settings(path, header.metadata)
            listed = ClassNames.listed(settings.classes, name) or ClassNames.beside(found)
            revision = content_hash(own_hash, header.data_files, settings, listed.pairs)
        if settings.output not in header.outputs and (settings.output or header.outputs[1:]):
            raise CpvizError(
                f"{name} has the outputs {', '.join(header.outputs[:8])}. Name the one with its "
                f'scores in its settings, as in output = "{header.outputs[0]}".'
            )
        sides = zip(header.size_hw, settings.size, strict=False)
        if any(own not in (0, given) for own, given in sides) or max(header.size_hw) > LARGEST_SIDE:
            raise CpvizError(
                f"{name} takes pictures of height and width {list(header.size_hw)}. Its settings "
                f"must give that size, of at most {LARGEST_SIDE}."
            )
        classes = listed.require(name).channels([len(listed.pairs)])
        if settings.task is Task.DETECTION:
            classes = BoxClasses.of(listed, (), None).names
        identity = Identity(settings.task, str(path), revision, classes)
        return cls(identity, path, settings, listed, header)

    @property
    def identity(self) -> Identity:
        return self.own

    def key(self) -> object:
        return type(self).__name__, self.own.revision

    def notes(self) -> list[str]:
        cut = "The model suppresses boxes itself. No threshold can cover what it cuts."
        return [cut] * (self.settings.layout == "nms")

    def predict(
        self, entries: Sequence[Entry], frames: Sequence[Frame], seeds: Sequence[int]
    ) -> Sequence[Prediction]:
        return [self._of_frame(frame) for frame in frames]

    def _of_frame(self, frame: Frame) -> Prediction:
        settings, header, name = self.settings, self.header, self.path.name
        sides = zip(header.size_hw, frame.image.shape, strict=False)
        size_hw = settings.size or tuple(own or pictures for own, pictures in sides)
        picture, window = _fitted(frame.image, size_hw, settings)
        place = header.outputs.index(settings.output) if settings.output else 0
        with required(self.path).reading():
            output = loaded_graph(self.path, self.own.revision)(self._pixels(picture), place)
        if self.task is Task.DETECTION:
            xyxy, scores = decode(output, len(self.listed.pairs), settings.layout, name)
            require_pixels(xyxy, name)
            xyxy = (xyxy - window[:2] * 2) / (window[2:] * 2)
            scores = scores[:, BoxClasses(self.own.classes, self.listed).columns]
            return box_prediction(xyxy.clip(0, 1) * (frame.working_wh * 2), scores, name)
        if self.task is Task.SEGMENTATION:
            output = _inside(
                class_maps(output, self.task, len(self.own.classes), name), window, size_hw
            )
        remedy = 'add outputs = "logits" to its settings'
        return stated_or_evident(output, self.own, settings.outputs, frame.working_wh, remedy)

    def _pixels(self, picture: Image) -> NDArray[Any]:
        settings, kind = self.settings, self.header.input_type
        pixels: NDArray[Any] = picture[..., ::-1] if settings.channels == "bgr" else picture
        if kind != np.uint8:
            mean, std = (np.array(each, np.float32) for each in (settings.mean, settings.std))
            pixels = (pixels * np.float32(settings.range / 255) - mean) / std
        pixels = pixels if self.header.channels_last else pixels.transpose(2, 0, 1)
        return np.ascontiguousarray(pixels[None], kind)


def _fitted(
    image: Image, size_hw: tuple[int, ...], settings: OnnxSettings
) -> tuple[Image, _Window]:
    (height, width), (own_height, own_width) = size_hw, image.shape[:2]
    scales = [width / own_width, height / own_height]
    if settings.resize != "stretch":
        scales = [min(scales) if settings.resize == "letterbox" else max(scales)] * 2
    size_wh = max(1, round(own_width * scales[0])), max(1, round(own_height * scales[1]))
    window = _Window((width - size_wh[0]) // 2, (height - size_wh[1]) // 2, *size_wh)
    # Detectors are trained on OpenCV's resizing, and the others on Pillow's, which smooths.
    if settings.task is Task.DETECTION:
        resized = PIL.Image.fromarray(cv2.resize(image, size_wh))
    else:
        resized = PIL.Image.fromarray(image).resize(size_wh, PIL.Image.Resampling.BILINEAR)
    canvas = PIL.Image.new("RGB", (width, height), (_LETTERBOX_GREY,) * 3)
    canvas.paste(resized, window[:2])
    return np.asarray(canvas), window


def _inside(maps: NDArray[Any], window: _Window, size_hw: tuple[int, ...]) -> NDArray[Any]:
    """The cells that lie on the picture, without a letterbox's bars."""

    def cells(start: int, length: int, whole: int, count: int) -> NDArray[np.intp]:
        kept = max(1, round(length * count / whole))
        centres = start + (np.arange(kept) + 0.5) * length / kept
        return (centres * count / whole).astype(np.intp)

    if (window.height, window.width) == size_hw:
        return maps
    rows = cells(window.top, window.height, size_hw[0], maps.shape[1])
    return maps[:, rows][:, :, cells(window.left, window.width, size_hw[1], maps.shape[2])]
