"""How hard a frame is, judged from the prediction alone."""

from torch import Tensor

from cpviz.conformal.summary import Summary


def pixel_difficulty(summary: Summary) -> Tensor:
    return 60 * summary["frame.entropy"].clamp(min=0.01).log()


def box_difficulty(summary: Summary) -> Tensor:
    return -20 * summary["frame.entropy"].clamp(min=0.01).log()
