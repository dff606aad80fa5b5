"""Merging the candidates of tiles, views and passes into one short list of boxes."""

from torch import Tensor

from cpviz.core.geometry import box_iou

MOST_BOXES = 150
_MOST_CANDIDATES = 1000


def merge_boxes(xyxy: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """At most MOST_BOXES of the (n, 4) boxes and (n, classes) scores, by falling best score.

    Call it once a frame, on the candidates of all tiles, views and passes together.
    """
    if not len(xyxy):
        return xyxy, scores
    order = scores.amax(1).argsort(descending=True, stable=True)[:_MOST_CANDIDATES]
    xyxy, scores = xyxy[order], scores[order]
    kept = box_iou(xyxy, xyxy).triu(1).amax(0) < 0.6
    return xyxy[kept][:MOST_BOXES], scores[kept][:MOST_BOXES]
