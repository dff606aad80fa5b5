"""Retained boxes as KITTI label text and as COCO JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cpviz.core.classes import VOID, match_classes
from cpviz.data.formats.kitti_labels import KITTI_CLASSES
from cpviz.data.io.images import Size

# The devkit's values for "not known": truncation, occlusion and angle, then the 3D box.
_UNKNOWN_VIEW = "-1 -1 -10"
_UNKNOWN_3D = "-1 -1 -1 -1000 -1000 -1000 -10"


@dataclass(frozen=True)
class FrameBoxes:
    """One picture's boxes, in the pixels of its file."""

    file_name: str
    size_wh: Size
    xyxy: ArrayLike
    class_names: Sequence[str]
    """One for each row. A box with several classes has a row for each."""
    scores: ArrayLike | None = None
    """Predictions have them; true boxes do not."""
    outer_xyxy: ArrayLike | None = None

    def rows(self) -> Iterator[tuple[str, list[float], float | None, list[float] | None]]:
        corners = np.asarray(self.xyxy, np.float64).reshape(-1, 4).clip(0, self.size_wh * 2)
        scores, outer = (
            [None] * len(corners) if each is None else np.asarray(each).tolist()
            for each in (self.scores, self.outer_xyxy)
        )
        return zip(map(str, self.class_names), corners.tolist(), scores, outer, strict=True)


def kitti_text(boxes: FrameBoxes) -> str:
    """A label file. Classes take KITTI's name where it has one.

    >>> print(kitti_text(FrameBoxes("a", (99, 99), [[1, 2, 30, 40]], ["a person"], [0.5])), end="")
    Pedestrian -1 -1 -10 1.00 2.00 30.00 40.00 -1 -1 -1 -1000 -1000 -1000 -10 0.500000
    """
    lines = []
    for name, corners, score, _ in boxes.rows():
        [index] = match_classes([name], KITTI_CLASSES)
        kind = "_".join(name.split()) if index == VOID else KITTI_CLASSES[index]
        fields = [kind, _UNKNOWN_VIEW, *(f"{corner:.2f}" for corner in corners), _UNKNOWN_3D]
        lines.append(" ".join(fields if score is None else [*fields, f"{score:.6f}"]) + "\n")
    return "".join(lines)


def coco_json(frames: Iterable[FrameBoxes], classes: Sequence[str]) -> str:
    """One annotation file. Category ids follow `classes`, from 1."""
    category = {name: number for number, name in enumerate(classes, 1)}
    images = []
    annotations: list[dict[str, object]] = []
    for image_id, boxes in enumerate(frames, 1):
        width, height = boxes.size_wh
        images.append(
            {"id": image_id, "file_name": boxes.file_name, "width": width, "height": height}
        )
        for name, (left, top, right, bottom), score, outer in boxes.rows():
            bbox = [round(number, 2) for number in (left, top, right - left, bottom - top)]
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": category[name],
                    "bbox": bbox,
                    "area": round(bbox[2] * bbox[3], 2),
                    "iscrowd": 0,
                    **({} if score is None else {"score": round(score, 6)}),
                    **({} if outer is None else {"outer_xyxy": outer}),
                }
            )
    categories = [{"id": number, "name": name} for name, number in category.items()]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})
