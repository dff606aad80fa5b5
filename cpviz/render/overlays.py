"""The viewer's layers drawn in Python, for thumbnails, saved pictures and video."""

import functools
from collections.abc import Collection, Mapping, Sequence
from importlib.metadata import distribution

import cv2
import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray
from PIL import ImageDraw, ImageFont
from torch import Tensor

from cpviz.conformal.grid import LEVELS, entropy_level
from cpviz.conformal.rules.pixel_rule import PixelDecision, PixelRule
from cpviz.conformal.summaries.scores import pixel_entropy
from cpviz.core.choices import Task
from cpviz.core.classes import VOID
from cpviz.core.predictions import PixelPrediction, bands
from cpviz.data.dataset import Frame, Image
from cpviz.evaluation.inspection import Inspection
from cpviz.render import palette
from cpviz.render.box_marks import (
    FAINTNESS,
    STRONGEST_FEW,
    box_label,
    boxes_of,
    crowd_note,
    missed_objects,
)
from cpviz.render.layers import DEFAULT_LAYERS, DEFAULT_OPACITIES, FILLS, Layer

_NARROWEST_WITH_LABELS = 480
_FONT = "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"
"""It also covers Greek and Cyrillic prompts. Asking Matplotlib for it would scan all fonts."""
_HALO_OPACITY = 0.4


def draw_overlay(
    inspections: Sequence[Inspection],
    alpha: float,
    layers: Collection[Layer] = DEFAULT_LAYERS,
    width: int | None = None,
    opacities: Mapping[Layer, float] = DEFAULT_OPACITIES,
) -> Image:
    """Draw inspections of one shot, at most one a task, on its picture.

    With `width`, pixels are decided at that size, which is quicker for a thumbnail.
    """
    shown = {layer: opacities[layer] for layer in layers}
    picture = resized(inspections[0].frame.image, width)
    by_task = {each.scorer.task: each for each in inspections}
    if pixels := by_task.get(Task.SEGMENTATION):
        picture = _draw_pixels(picture, pixels, alpha, shown)
    sheet = _Sheet(picture, inspections[0].frame.image.shape[1])
    if boxes := by_task.get(Task.DETECTION):
        _draw_boxes(sheet, boxes, alpha, shown)
    if whole := by_task.get(Task.CLASSIFICATION):
        sheet.note(class_set_text(whole, alpha))
    return np.array(sheet.image)


def to_jpeg(picture: Image, quality: int = 85) -> bytes:
    bgr = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def class_set_text(inspection: Inspection, alpha: float) -> str:
    """A classifier's output, in words."""
    decision, prediction = inspection.decide(alpha), inspection.prediction
    assert isinstance(decision, PixelDecision) and isinstance(prediction, PixelPrediction)
    classes, probabilities = inspection.scorer.labelling.classes, prediction.at((1, 1)).flatten()
    return box_label(classes, probabilities, decision.sets.flatten()) or "Abstained"


def entropy_shade(probabilities: Tensor) -> NDArray[np.uint8]:
    """An index into the ramp. It follows the square root, as most pixels have little entropy."""
    entropy = pixel_entropy(probabilities[None])[0]
    return entropy_level(entropy, len(probabilities)).floor_divide_(LEVELS // 256).byte().numpy()


def resized(picture: Image, width: int | None) -> Image:
    if width is None or width == picture.shape[1]:
        return picture
    height = max(1, round(picture.shape[0] * width / picture.shape[1]))
    return np.asarray(cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def truth_at(frame: Frame, height: int, width: int) -> NDArray[np.int16]:
    """The frame's mask at another size; all VOID if it has none."""
    truth = np.full((height, width), VOID, np.int16)
    if frame.mask is not None:
        cv2.resize(frame.mask, (width, height), truth, interpolation=cv2.INTER_NEAREST_EXACT)
    return truth


def _draw_pixels(
    picture: Image, inspection: Inspection, alpha: float, layers: Mapping[Layer, float]
) -> Image:
    """`layers` holds the opacity of each layer that shows."""
    prediction, rule = inspection.prediction, inspection.calibration.rule
    assert isinstance(prediction, PixelPrediction) and isinstance(rule, PixelRule)
    height, width = picture.shape[:2]
    decision = rule.decide_at(
        prediction.probabilities, (height, width), inspection.levels([alpha])[0]
    )
    top, abstained = decision.top.numpy(), decision.abstained.numpy()
    truth = truth_at(inspection.frame, height, width)

    colours = palette.class_colours(rule.classes)
    fill = next((each for each in FILLS if each in layers), None)
    opacity = layers[fill] if fill else 0
    if fill is Layer.PREDICTION:
        picture = _blend(picture, colours, top, opacity)
    elif fill is Layer.TRUTH:
        picture = _blend(picture, colours, truth, opacity, truth != VOID)
    elif fill is Layer.ENTROPY:
        parts = bands(prediction.probabilities, (height, width))
        shade = np.concatenate([entropy_shade(band.flatten(1)) for _, band in parts])
        picture = _blend(picture, palette.ramp(), shade.reshape(height, width), opacity)
    elif fill is Layer.SET_SIZE and rule.cost == "set_size":
        sizes = decision.sets.sum(0, dtype=torch.int16).numpy()
        shade = np.minimum(sizes, len(palette.SET_SIZES)) - 1
        picture = _blend(picture, palette.SET_SIZES, shade, opacity)
    if Layer.ABSTAINED in layers:
        hatch, stripes = (palette.INK, palette.PAPER), _stripes(height, width)
        picture = _blend(picture, hatch, stripes, layers[Layer.ABSTAINED], abstained)
    if Layer.SILENT_ERRORS in layers:
        wrong = ~abstained & (truth != VOID) & (top != truth)
        picture = _blend(picture, [palette.ERROR], top * 0, layers[Layer.SILENT_ERRORS], wrong)
    return picture


@functools.lru_cache(maxsize=4)
def _stripes(height: int, width: int) -> NDArray[np.uint8]:
    diagonal = np.add.outer(np.arange(height), np.arange(width))
    return (diagonal % palette.HATCH_PERIOD < palette.HATCH_STRIPE).astype(np.uint8)


def _blend(
    picture: Image,
    colours: Sequence[str],
    index: NDArray[np.integer],
    opacity: float,
    where: NDArray[np.bool_] | None = None,
) -> Image:
    fill = np.array([palette.rgb(each) for each in colours], np.uint8).take(index, axis=0)
    blended = cv2.addWeighted(picture, 1 - opacity, fill, opacity, 0)
    if where is not None:
        blended = cv2.copyTo(blended, where.view(np.uint8), picture.copy())
    return np.asarray(blended, np.uint8)


def _draw_boxes(
    sheet: "_Sheet", inspection: Inspection, alpha: float, layers: Mapping[Layer, float]
) -> None:
    boxes, decision = boxes_of(inspection), inspection.decide(alpha)
    assert not isinstance(decision, PixelDecision)
    classes, summary = inspection.scorer.labelling.classes, inspection.record.summary
    colours, levels = palette.class_colours(classes), inspection.levels([alpha])
    labels: list[tuple[Tensor, str, str, float]] = []
    if opacity := layers.get(Layer.DROPPED):
        for xyxy in boxes.xyxy[~decision.retained]:
            sheet.outline(xyxy, palette.DROPPED, 1, opacity)
    if opacity := layers.get(Layer.TRUE_BOXES):
        for xyxy in summary["object.xyxy"]:
            sheet.outline(xyxy, palette.PAPER, 2, opacity)
    if opacity := layers.get(Layer.BOXES):
        retained, top = decision.retained.nonzero()[:, 0].tolist(), boxes.scores.argmax(1).tolist()
        for index in retained[STRONGEST_FEW:]:
            sheet.outline(boxes.xyxy[index], colours[top[index]], 1, opacity * FAINTNESS)
        for index in reversed(retained[:STRONGEST_FEW]):
            colour = colours[top[index]]
            if decision.outer_xyxy is not None:
                sheet.outline(decision.outer_xyxy[index], colour, 1, opacity)
            sheet.outline(boxes.xyxy[index], colour, 2, opacity)
            text = box_label(classes, boxes.scores[index], decision.sets[index])
            labels.append((boxes.xyxy[index], text, colour, opacity))
    if opacity := layers.get(Layer.MISSED):
        for index in missed_objects(inspection, levels)[0].nonzero()[:, 0].tolist():
            xyxy, name = summary["object.xyxy"][index], classes[summary["object.class"][index]]
            sheet.outline(xyxy, palette.ERROR, 3, opacity)
            labels.append((xyxy, f"missed {name}", palette.ERROR, opacity))
    if layers.get(Layer.BOXES):
        sheet.note(crowd_note(decision.retained))
    for label in reversed(labels):
        sheet.label(*label)


@functools.lru_cache(maxsize=8)
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(distribution("matplotlib").locate_file(_FONT)), size)


class _Sheet:
    """Outlines and text on a picture, placed in the pixels of the frame."""

    def __init__(self, picture: Image, frame_width: int) -> None:
        self.image = PIL.Image.fromarray(picture)
        self._pen = ImageDraw.Draw(self.image, "RGBA")
        self._scale = self.image.width / frame_width
        self._font = _font(max(11, self.image.width // 100))
        self._taken: list[tuple[float, float, float, float]] = []

    def outline(self, xyxy: Tensor, colour: str, weight: int, opacity: float) -> None:
        """A bold line gets a dark halo where there is room, so that it shows on its own colour."""
        corners = (xyxy * self._scale).round().numpy()
        corners[2:] = np.maximum(corners[:2], corners[2:])
        width = max(1, round(weight * max(0.7, self.image.width / 1242)))
        if weight > 1 and self.image.width >= _NARROWEST_WITH_LABELS:
            self._line(corners + np.array([-1, -1, 1, 1]), palette.INK, 1, opacity * _HALO_OPACITY)
        self._line(corners, colour, width, opacity)

    def label(self, xyxy: Tensor, text: str, colour: str, opacity: float) -> None:
        if self.image.width >= _NARROWEST_WITH_LABELS:
            left, top = (xyxy[:2] * self._scale).tolist()
            self._tag(left, top, text, colour, opacity)

    def note(self, text: str) -> None:
        if text:
            self._tag(0, self.image.height, text, palette.INK, 1)

    def _line(self, corners: NDArray[np.floating], colour: str, width: int, opacity: float) -> None:
        ink = (*palette.rgb(colour), round(255 * opacity))
        self._pen.rectangle(corners.tolist(), outline=ink, width=width)

    def _tag(self, left: float, bottom: float, text: str, colour: str, opacity: float) -> None:
        """Write above a point, unless that would cover earlier text."""
        width, height = self._font.getlength(text) + 6, self._font.size + 4
        left, top = max(0, min(left, self.image.width - width)), max(0, bottom - height)
        right, bottom = left + width, top + height
        if any(left < r and x < right and top < b and y < bottom for x, y, r, b in self._taken):
            return
        self._taken.append((left, top, right, bottom))
        tag = PIL.Image.new("RGB", (round(width), round(height)), colour)
        ImageDraw.Draw(tag).text((3, 1), text, palette.text_on(colour), self._font)
        cover = PIL.Image.new("L", tag.size, round(255 * opacity))
        self.image.paste(tag, (round(left), round(top)), cover)
