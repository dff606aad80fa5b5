"""Telling that two files show one picture, after re-encoding or resizing."""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cpviz.data.dataset import Image

# Shipped weights store signatures, so `image_signature` must never change.
_FREQUENCIES = 16
SIGNATURE_BYTES = _FREQUENCIES**2 // 8
NO_SIGNATURES = np.zeros((0, SIGNATURE_BYTES), np.uint8)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
COPY_BITS = 10
"""Two copies of a picture differ in this many bits at most."""
_ROWS_AT_ONCE = 64
# Mirroring a picture turns the signs of its odd frequencies along that axis.
_SIDEWAYS = np.full(SIGNATURE_BYTES, 0b10101010, np.uint8)
_UPSIDE_DOWN = np.resize(np.array([255, 255, 0, 0], np.uint8), SIGNATURE_BYTES)
_MIRRORS = (np.zeros_like(_SIDEWAYS), _SIDEWAYS, _UPSIDE_DOWN, _SIDEWAYS ^ _UPSIDE_DOWN)
_PIECE_BYTES = 3
"""This cuts a signature in more than COPY_BITS pieces, so two copies agree in a whole one."""
_COMPARISONS = 400_000

Signatures = NDArray[np.uint8]
"""(n, SIGNATURE_BYTES)"""
Pairs = tuple[NDArray[np.intp], NDArray[np.intp]]


@functools.lru_cache(maxsize=16)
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


def same_picture(first: Signatures, second: Signatures) -> NDArray[np.bool_]:
    """(n, m) whether each of n signatures shows the same picture as each of m others."""
    first_words, columns = _words(first), _words(second).T.copy()
    same = np.empty((len(first_words), columns.shape[1]), np.bool_)
    for start in range(0, len(same), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        differing = np.bitwise_count(first_words[rows, :, None] ^ columns)
        same[rows] = differing.sum(1, dtype=np.uint16) <= COPY_BITS
    return same


def among(signatures: Signatures, known: Signatures) -> NDArray[np.bool_]:
    """(n,) whether each shows one of the known pictures or its mirror image. Near-linear."""
    found = np.zeros(len(_rows(signatures)), np.bool_)
    for rows, _ in copy_pairs(signatures, known):
        found[rows] = True
    return found


def copy_pairs(first: Signatures, second: Signatures) -> Iterator[Pairs]:
    """Batches of the rows of `first` and of `second` that show one picture, mirrored or not.

    Only signatures that agree in a piece are compared. Where very many do, as with a long
    recording from a fixed camera, each is compared with the nearest in sorted order.
    """
    first, second = _rows(first), _rows(second)
    reach = max(4, _COMPARISONS // max(len(first), 1))
    for mirror in _MIRRORS:
        mirrored = first ^ mirror
        for start in range(0, SIGNATURE_BYTES, _PIECE_BYTES):
            rows, others = _agreeing(mirrored, second, start, reach)
            same = _differing(mirrored.take(rows, 0), second.take(others, 0)) <= COPY_BITS
            yield rows[same], others[same]


def distances(first: Signatures, second: Signatures) -> NDArray[np.uint16]:
    """(n,) the bits in which each pair of rows differs, mirrored or not. Strangers: near 120."""
    return np.min([_differing(first ^ mirror, second) for mirror in _MIRRORS], axis=0)


def _agreeing(first: Signatures, second: Signatures, start: int, reach: int) -> Pairs:
    """The rows that agree in the piece from byte `start`, up to `reach` to either side."""
    key_bytes = np.arange(start, start + 8) % SIGNATURE_BYTES
    keys, other_keys = (
        each.take(key_bytes, 1).view(">u8").ravel().astype(np.uint64) for each in (first, second)
    )
    order, other_order = keys.argsort(), other_keys.argsort()
    keys, other_keys = keys[order], other_keys[other_order]
    rest = np.uint64((1 << 64 - 8 * min(_PIECE_BYTES, SIGNATURE_BYTES - start)) - 1)
    nearest = other_keys.searchsorted(keys)
    low = np.maximum(other_keys.searchsorted(keys & ~rest), nearest - reach)
    counts = np.minimum(other_keys.searchsorted(keys | rest, "right"), nearest + reach) - low
    places = np.arange(counts.sum()) + np.repeat(low - counts.cumsum() + counts, counts)
    return np.repeat(order, counts), other_order[places]


def _differing(first: Signatures, second: Signatures) -> NDArray[np.uint16]:
    return np.bitwise_count(_words(first) ^ _words(second)) @ np.ones(4, np.uint16)


def _rows(signatures: Signatures) -> Signatures:
    return np.ascontiguousarray(signatures, np.uint8).reshape(-1, SIGNATURE_BYTES)


def _words(signatures: Signatures) -> NDArray[np.uint64]:
    return _rows(signatures).view(np.uint64)
