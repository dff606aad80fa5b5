"""What callers receive: a rule's decision as arrays, with the promise that is made for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from cpviz.conformal.rules.box_sets import BoxDecision
from cpviz.conformal.rules.pixel_rule import PixelDecision
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.core.predictions import BoxPrediction
from cpviz.core.spilling import let_go
from cpviz.data.formats.box_export import FrameBoxes
from cpviz.data.io.images import Size, nearest_indices
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.verdicts import Promise

if TYPE_CHECKING:
    import supervision as sv


@dataclass(frozen=True)
class PixelSets:
    """For classified images, the arrays have an image axis in front and no (h, w).

    >>> output = cpviz.load("streets.cpviz").predict("street.png")  # doctest: +SKIP
    >>> output.sets[output.classes.index("person")]  # doctest: +SKIP
    """

    decision: PixelDecision
    classes: tuple[str, ...]
    promise: Promise
    thresholds: dict[str, float]
    """Overall and by group: a probability, or an entropy in nats."""
    size_wh: Size | None = None
    """To enlarge the decision to. That waits until an array is asked for."""

    @cached_property
    def top(self) -> NDArray[np.int64]:
        """(h, w) the likeliest class.

        >>> import cpviz
        >>> maps = [[[0.9, 0.6]], [[0.1, 0.4]]]  # Two classes, on one row of two pixels.
        >>> output = cpviz.calibrate_probabilities([maps] * 30, [[[0, 1]]] * 30).apply(maps)
        >>> output.top.tolist()
        [[0, 0]]
        """
        return self._sized(self.decision.top)

    @cached_property
    def sets(self) -> NDArray[np.bool_]:
        """(classes, h, w) whether each class is in the pixel's set.

        >>> import cpviz
        >>> maps = [[[0.9, 0.6]], [[0.1, 0.4]]]  # Two classes, on one row of two pixels.
        >>> output = cpviz.calibrate_probabilities([maps] * 30, [[[0, 1]]] * 30).apply(maps)
        >>> output.sets.tolist()
        [[[True, True]], [[False, True]]]
        """
        return self._sized(self.decision.sets)

    @cached_property
    def abstained(self) -> NDArray[np.bool_]:
        """(h, w) whether the pixel gets no single class.

        >>> import cpviz
        >>> maps = [[[0.9, 0.6]], [[0.1, 0.4]]]  # Two classes, on one row of two pixels.
        >>> output = cpviz.calibrate_probabilities([maps] * 30, [[[0, 1]]] * 30).apply(maps)
        >>> output.abstained.tolist()
        [[False, True]]
        """
        return self._sized(self.decision.abstained)

    def planes(self) -> Iterator[NDArray[np.bool_]]:
        """`sets`, a class at a time.

        >>> import cpviz
        >>> maps = [[[0.9, 0.6]], [[0.1, 0.4]]]  # Two classes, on one row of two pixels.
        >>> output = cpviz.calibrate_probabilities([maps] * 30, [[[0, 1]]] * 30).apply(maps)
        >>> [int(plane.sum()) for plane in output.planes()]
        [2, 1]
        """
        for plane in self.decision.sets:
            yield self._sized(plane)
            let_go(plane)

    def to_detections(self) -> "sv.Detections":
        """A mask for each class, of the pixels that were kept.

        >>> import cpviz
        >>> maps = [[[0.9, 0.6]], [[0.1, 0.4]]]  # Two classes, on one row of two pixels.
        >>> output = cpviz.calibrate_probabilities([maps] * 30, [[[0, 1]]] * 30).apply(maps)
        >>> output.to_detections().mask.tolist()
        [[[True, False]]]
        """
        import supervision as sv

        if self.top.ndim != 2:
            raise CpvizError("Classified images have no masks. Use `top` and `sets`.")
        class_id = np.unique(self.top[~self.abstained])
        masks = (self.top == class_id[:, None, None]) & ~self.abstained
        names = np.array(self.classes)[class_id]
        return sv.Detections(
            sv.mask_to_xyxy(masks), masks, class_id=class_id, data={"class_name": names}
        )

    def _sized(self, values: Tensor) -> NDArray[Any]:
        array = values.cpu().numpy()
        if self.size_wh in (None, array.shape[:-3:-1]):
            return array
        rows, columns = nearest_indices((array.shape[-1], array.shape[-2]), self.size_wh)
        return array[..., rows, :].take(columns, -1)


def one_pixel_each(decision: PixelDecision) -> PixelDecision:
    return PixelDecision(*(each[..., 0, 0] for each in vars(decision).values()))


def detections(
    xyxy: Tensor,
    scores: Tensor,
    decision: BoxDecision,
    classes: tuple[str, ...],
    metadata: dict[str, Any],
    scale: Any = 1,
) -> "sv.Detections":
    """A row for each class in each box's set, since the promise is about all of them."""
    import supervision as sv

    sets, confidence = decision.sets.cpu().numpy(), scores.cpu().numpy()
    box, class_id = sets.nonzero()
    order = np.lexsort((-confidence[box, class_id], box))
    box, class_id = box[order], class_id[order]
    data: dict[str, Any] = {
        "class_name": np.array(classes)[class_id],
        "class_set": sets[box],
        "box_id": box,
    }
    if decision.outer_xyxy is not None:
        data["outer_xyxy"] = decision.outer_xyxy.cpu().numpy()[box] * scale
    corners = xyxy.cpu().numpy()[box] * scale
    return sv.Detections(
        corners, None, confidence[box, class_id], class_id, data=data, metadata=metadata
    )


def output_of(inspection: Inspection, alpha: float) -> "sv.Detections | PixelSets":
    """An inspected frame's result, in the pixels of its file."""
    frame, prediction, rule = inspection.frame, inspection.prediction, inspection.calibration.rule
    decision, promise = inspection.decide(alpha), inspection.promise(alpha)
    thresholds = rule.named_thresholds(inspection.levels([alpha])[0])
    if isinstance(decision, BoxDecision):
        assert isinstance(prediction, BoxPrediction)
        scale = np.divide(frame.file_wh * 2, frame.working_wh * 2, dtype=np.float32)
        about = {"promise": promise, "thresholds": thresholds}
        return detections(prediction.xyxy, prediction.scores, decision, rule.classes, about, scale)
    if rule.task is Task.CLASSIFICATION:
        return PixelSets(one_pixel_each(decision), rule.classes, promise, thresholds)
    return PixelSets(decision, rule.classes, promise, thresholds, frame.file_wh)


def boxes_to_export(inspection: Inspection, retained: "sv.Detections") -> FrameBoxes:
    """What `output_of` gave for this frame, ready for `kitti_text` and `coco_json`."""
    file_name, size_wh = inspection.shot.entry.file_name, inspection.frame.file_wh
    names, outer = list(retained.data["class_name"]), retained.data.get("outer_xyxy")
    return FrameBoxes(file_name, size_wh, retained.xyxy, names, retained.confidence, outer)
