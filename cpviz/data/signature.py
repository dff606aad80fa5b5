"""Telling that two files show one picture, after re-encoding or resizing."""

import numpy as np
from numpy.typing import NDArray

from cpviz.data.dataset import Image

# Shipped weights store signatures, so `image_signature` must never change.
_FREQUENCIES = 16
SIGNATURE_BYTES = _FREQUENCIES**2 // 8
NO_SIGNATURES = np.zeros((0, SIGNATURE_BYTES), np.uint8)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_MAX_DIFFERING_BITS = 10
_ROWS_AT_ONCE = 64


def _cosines(length: int) -> NDArray[np.float32]:
    centres = (np.arange(length) + 0.5) / length
    frequencies = np.arange(1, _FREQUENCIES + 1)
    return (np.cos(np.pi * np.outer(frequencies, centres)) / length).astype(np.float32)


def image_signature(image: Image) -> NDArray[np.uint8]:
    """(SIGNATURE_BYTES,) the signs of the picture's lowest cosine frequencies."""
    height, width, _ = image.shape
    rows = _cosines(height) @ image.reshape(height, -1).astype(np.float32)
    spectrum = rows.reshape(-1, width, 3) @ _LUMA @ _cosines(width).T
    # Not zero, where rounding would decide the bits of a flat picture.
    return np.packbits(spectrum > 1e-3)


def same_picture(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """(n, m) whether each of n signatures shows the same picture as each of m others."""
    first_words, second_words = (
        np.ascontiguousarray(signatures, np.uint8).reshape(-1, SIGNATURE_BYTES).view(np.uint64)
        for signatures in (first, second)
    )
    columns = second_words.T.copy()
    same = np.empty((len(first_words), len(second_words)), np.bool_)
    for start in range(0, len(same), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        differing = np.bitwise_count(first_words[rows, :, None] ^ columns)
        same[rows] = differing.sum(1, dtype=np.uint16) <= _MAX_DIFFERING_BITS
    return same
