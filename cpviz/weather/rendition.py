"""A picture redrawn in ink lines and flat colours, as in ImageNet-R's cartoons and sketches."""

import cv2
import numpy as np
from numpy.random import Generator

from cpviz.data.dataset import Image
from cpviz.weather.conditions import at_severity, drawing_tones
from cpviz.weather.light import paint

_SHORT_SIDE = 256
"""Lengths below are pixels of a picture of this size."""
_BRUSH, _PEN = 5, 0.9
_FAINTEST_LINE = 3
"""In grey levels below its surroundings."""


def redraw(image: Image, severity: float, rng: Generator) -> np.ndarray:
    """Colours flatten first and then fade into the paper, until only the lines are left."""
    scale = min(image.shape[:2]) / _SHORT_SIDE
    ink, paper = rng.uniform(0, 0.15, 3), 255 * rng.uniform(0.95, 1, 3)
    flat = cv2.medianBlur(image, min(2 * round(_BRUSH * scale / 2) + 1, 31))
    steps = drawing_tones(severity) - 1
    tones = np.round(np.linspace(0, steps, 256)) * 255 / steps
    wash = at_severity(severity, 0, 0, 0, 0.15, 0.5, 1)
    curve = (1 - wash) * tones[:, None, None] + wash * paper
    colours: np.ndarray = cv2.LUT(flat, curve.round().astype(np.uint8))
    drawn = paint(colours, ink, _lines(image, scale), 1)
    share = at_severity(severity, 0, 0.5, 0.8, 1, 1, 1)
    return cv2.addWeighted(image, 1 - share, drawn, share, 0)


def _lines(image: Image, scale: float) -> np.ndarray:
    """The uint8 cover of ink: the dark side of each edge, by a difference of Gaussians."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    near, far = (cv2.GaussianBlur(grey, (0, 0), _PEN * scale * wider) for wider in (1, 1.6))
    return (255 * np.clip((far - near) / _FAINTEST_LINE - 0.5, 0, 1)).astype(np.uint8)
