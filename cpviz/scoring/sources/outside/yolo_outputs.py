"""The output layouts of Ultralytics' detectors."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from cpviz.core.errors import CpvizError
from cpviz.scoring.sources.outside.outputs import Rows, check_boxes

# As in Ultralytics' validation.
_LEAST_SCORE, _NMS_IOU, _MOST_BOXES, _MOST_CANDIDATES = 0.001, 0.7, 300, 30_000


def decode(
    output: NDArray[Any], classes: int, stated: str | None, name: str
) -> tuple[NDArray[Any], NDArray[Any]]:
    """(n, 4) corners in the input's pixels, and (n, classes) scores."""
    layout, rows = _layout(output.shape, classes, stated, name), output.astype(np.float32)
    rows = rows[0] if rows.ndim == 3 else rows
    if not np.isfinite(rows).all():
        raise CpvizError(f"{name} gives a NaN or an infinite number. Check the model.")
    if layout == "nms":
        rows = rows[rows[:, 4] != 0]
        if not np.isin(rows[:, 5], range(classes)).all():
            raise CpvizError(f"{name} gives a class id beyond its {classes} classes. Check them.")
        return Rows(rows[:, :4], rows[:, 5].astype(int), rows[:, 4]).by_box(classes)
    rows = rows.T if layout == "v8" else rows
    scores = rows[:, 4:] if layout == "v8" else rows[:, 5:] * rows[:, 4:5]
    corner, sides = rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]
    check_boxes(xyxy := np.hstack([corner, corner + sides]), scores, name)
    xywh, best, top = np.hstack([corner, sides]), scores.max(1), scores.argmax(1).astype(np.int32)
    found = cv2.dnn.NMSBoxesBatched(xywh, best, top, _LEAST_SCORE, _NMS_IOU, 1, _MOST_CANDIDATES)  # type: ignore[arg-type]
    kept = np.array(found, int)[:_MOST_BOXES]
    return xyxy[kept], scores[kept]


def _layout(shape: tuple[int, ...], classes: int, stated: str | None, name: str) -> str:
    sides = shape[1:] if shape[:1] == (1,) and len(shape) == 3 else shape
    rows, columns = sides if len(sides) == 2 else (-1, -1)
    fits = {"v8": rows == 4 + classes, "v5": columns == 5 + classes, "nms": columns == 6}
    fitting = [layout for layout, fit in fits.items() if fit and stated in (None, layout)]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise CpvizError(
            f"The output of {name}, {shape}, fits two layouts. In its settings, give layout = "
            f'"{fitting[0]}" or "{fitting[1]}".'
        )
    raise CpvizError(
        f"The output of {name} is {shape}. With {classes} classes, the layout v8 is (1, "
        f"{4 + classes}, n), v5 is (1, n, {5 + classes}) and nms is (1, n, 6). Check its classes."
    )
