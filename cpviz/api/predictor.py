"""Applying a calibration to new pictures, or to outputs that the caller brings."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray
from PIL.ImageOps import exif_transpose
from torch import Tensor

from cpviz.api.arguments import as_tensor, checked_boxes, checked_probabilities, choice
from cpviz.conformal.bounds import check_share
from cpviz.conformal.rules.box_sets import BoxDecision, BoxSets
from cpviz.conformal.rules.pixel_sets import PixelDecision, PixelRule
from cpviz.conformal.shift.methods import Signals
from cpviz.core.choices import Method, Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.pipelining import map_ahead, surviving
from cpviz.core.predictions import BoxPrediction
from cpviz.data.dataset import Dataset, Entry, Frame
from cpviz.data.formats.box_export import FrameBoxes
from cpviz.data.io.images import nearest_indices, to_rgb
from cpviz.data.layouts import open_pictures
from cpviz.data.memory import dataset_from_frames
from cpviz.evaluation.calibration import StoredCalibration
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.scope import Scope
from cpviz.evaluation.verdicts import Promise, Situation
from cpviz.scoring.scorer import READERS, Scorer, Shot

if TYPE_CHECKING:
    import supervision as sv

OWN_MODEL = "your own model"


@dataclass(frozen=True)
class PixelSets:
    """For classified images, the arrays have an image axis in front and no (h, w)."""

    top: NDArray[np.int64]
    """(h, w) the likeliest class."""
    sets: NDArray[np.bool_]
    """(classes, h, w) whether each class is in the pixel's set."""
    abstained: NDArray[np.bool_]
    """(h, w)"""
    classes: tuple[str, ...]
    promise: Promise

    def to_detections(self) -> "sv.Detections":
        """A mask for each class, of the pixels that were kept."""
        import supervision as sv

        if self.top.ndim != 2:
            raise CpvizError("Classified images have no masks. Use `top` and `sets`.")
        class_id = np.unique(self.top[~self.abstained])
        masks = (self.top == class_id[:, None, None]) & ~self.abstained
        names = np.array(self.classes)[class_id]
        return sv.Detections(
            sv.mask_to_xyxy(masks), masks, class_id=class_id, data={"class_name": names}
        )


@dataclass(frozen=True)
class Predictor:
    stored: StoredCalibration
    notes: Sequence[str] = ()
    """What the calibration left out."""

    def save(self, path: str | Path) -> None:
        self.stored.save(Path(path))

    def using(self, method: str) -> "Predictor":
        """The same calibration frames under another rule."""
        return replace(self, stored=self.stored.using(choice(Method, method)))

    def promise(self, alpha: float | None = None) -> Promise:
        """What holds for new frames drawn like those that calibrated."""
        return self.stored.promise(self._alpha(alpha), Situation.like(self.stored.source))

    def predict(self, image: Any, alpha: float | None = None) -> "sv.Detections | PixelSets":
        """Run the calibrated model on a file, a PIL image or a uint8 (h, w, 3) RGB array."""
        if isinstance(image, str | Path):
            dataset = open_pictures(image)
            if len(dataset) != 1:
                raise CpvizError(f"{image} holds {len(dataset)} frames. Pass one picture.")
        elif isinstance(image, list | tuple):
            raise CpvizError(f"Pass one picture at a time, not a {type(image).__name__}.")
        else:
            if isinstance(image, PIL.Image.Image):
                image = to_rgb(exif_transpose(image))
            dataset = dataset_from_frames([Frame("image", np.asarray(image))])
        [inspection] = self.inspect(dataset)
        if isinstance(inspection, FrameError):
            raise inspection
        return self.output(inspection, alpha)

    def inspect(self, dataset: Dataset) -> Iterator[Inspection | FrameError]:
        """Run the calibrated model on every frame."""
        scope = self.stored.scope
        if scope.model == OWN_MODEL:
            raise CpvizError("This calibration is for your own model. Pass its outputs to `apply`.")
        scorer = Scorer.of(scope.setup(), replace(dataset, renames={}, dynamic=None), scope.subset)
        self.stored.require(Scope.of(scorer))

        def inspect_one(entry: Entry) -> Inspection:
            return Inspection(scorer, Shot(entry), scorer.view(Shot(entry)), self.stored)

        with ThreadPoolExecutor(READERS) as readers:
            yield from map_ahead(readers, partial(surviving, inspect_one), dataset.entries, READERS)

    def output(
        self, inspection: Inspection, alpha: float | None = None
    ) -> "sv.Detections | PixelSets":
        """An inspected frame's result, in the pixels of its file."""
        alpha = self._alpha(alpha)
        frame, prediction = inspection.view.frame, inspection.view.prediction
        decision, promise = inspection.decide(alpha), inspection.promise(alpha)
        working_wh, size_wh = frame.working_wh, frame.file_wh
        if isinstance(decision, BoxDecision):
            assert isinstance(prediction, BoxPrediction)
            scale = np.divide(size_wh * 2, working_wh * 2, dtype=np.float32)
            return self._detections(prediction.xyxy, prediction.scores, decision, promise, scale)
        if self.stored.scope.task is Task.CLASSIFICATION:
            return self._pixel_sets(decision, promise, lambda array: array[..., 0, 0])
        if size_wh == working_wh:
            return self._pixel_sets(decision, promise)
        rows, columns = nearest_indices(working_wh, size_wh)
        return self._pixel_sets(decision, promise, lambda array: array[..., rows, :][..., columns])

    def apply(self, output: Any, alpha: float | None = None) -> "sv.Detections | PixelSets":
        """Threshold one frame's output, or a batch of classified images."""
        scope, calibration = self.stored.scope, self.stored.calibration
        if scope.model != OWN_MODEL:
            raise CpvizError(f"This calibration is for {scope.model}. Pass a picture to `predict`.")
        levels = calibration.levels([self._alpha(alpha)], Signals(torch.zeros(1)))[0, 0]
        rule, promise, classes = calibration.rule, self.promise(alpha), len(scope.classes)
        if isinstance(rule, BoxSets):
            xyxy, scores = checked_boxes(output, classes)
            return self._detections(
                xyxy, scores, rule.decide(xyxy, scores, levels.to(xyxy.device)), promise
            )
        assert isinstance(rule, PixelRule)
        images, output = scope.task is Task.CLASSIFICATION, as_tensor(output)
        if output.ndim != (2 if images else 3):
            wanted = "(images, classes)" if images else "(classes, h, w)"
            raise CpvizError(f"Pass {wanted} probabilities, not shape {tuple(output.shape)}.")
        maps = checked_probabilities(output, classes, int(images))
        decision = rule.decide(maps[..., None, None] if images else maps, levels.to(maps.device))
        return self._pixel_sets(
            decision, promise, (lambda array: array[..., 0, 0]) if images else np.asarray
        )

    def _alpha(self, alpha: float | None) -> float:
        return check_share("α", self.stored.alpha if alpha is None else alpha)

    def _pixel_sets(
        self, decision: PixelDecision, promise: Promise, shaped: Any = np.asarray
    ) -> PixelSets:
        top, sets, abstained = (shaped(each.cpu().numpy()) for each in vars(decision).values())
        return PixelSets(top, sets, abstained, self.stored.scope.classes, promise)

    def _detections(
        self, xyxy: Tensor, scores: Tensor, decision: BoxDecision, promise: Promise, scale: Any = 1
    ) -> "sv.Detections":
        import supervision as sv

        def retained(values: Tensor) -> NDArray[Any]:
            return values[decision.retained].cpu().numpy()

        confidence, class_id = map(retained, scores.max(1))
        data = {
            "class_name": np.array(self.stored.scope.classes)[class_id],
            "class_set": retained(decision.sets),
        }
        if decision.outer_xyxy is not None:
            data["outer_xyxy"] = retained(decision.outer_xyxy) * scale
        return sv.Detections(
            retained(xyxy) * scale,
            None,
            confidence,
            class_id,
            data=data,
            metadata={"promise": promise},
        )


def boxes_to_export(inspection: Inspection, retained: "sv.Detections") -> FrameBoxes:
    """What `Predictor.output` gave for this frame, ready for `kitti_text` and `coco_json`."""
    file_name, size_wh = inspection.shot.entry.file_name, inspection.view.frame.file_wh
    names = list(retained.data["class_name"])
    return FrameBoxes(file_name, size_wh, retained.xyxy, names, retained.confidence)


def load(path: str | Path) -> Predictor:
    """Open a file written by `Predictor.save` or `cpviz calibrate`."""
    return Predictor(StoredCalibration.load(Path(path)))
