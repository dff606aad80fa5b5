"""Decoding pictures and label images, upright and within the limits."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
import pillow_heif
from numpy.typing import NDArray
from PIL import ImageOps

from cpviz.core.errors import FrameError
from cpviz.data.dataset import Image
from cpviz.data.io.limits import MAX_PIXELS, WORKING_PIXELS

Size = tuple[int, int]
"""Width, then height."""

_FORMAT_OF_SUFFIX = {
    ".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".jfif": "JPEG", ".webp": "WEBP",
    ".bmp": "BMP", ".tif": "TIFF", ".tiff": "TIFF", ".ppm": "PPM", ".pgm": "PPM", ".gif": "GIF",
    ".heic": "HEIF", ".heif": "HEIF", ".avif": "AVIF",
}  # fmt: skip
IMAGE_SUFFIXES = frozenset(_FORMAT_OF_SUFFIX)
# Pillow goes by content, and some of its other formats start outside programs.
_FORMATS = tuple(dict.fromkeys(_FORMAT_OF_SUFFIX.values()))
pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def working_size(size_wh: Size) -> Size:
    """The size at which cpviz works on a picture.

    >>> working_size((1242, 375)), working_size((6000, 4000))
    ((1242, 375), (1816, 1211))
    """
    width, height = size_wh
    scale = min(1.0, math.sqrt(WORKING_PIXELS / (width * height)))
    return max(1, int(width * scale)), max(1, int(height * scale))


def to_rgb(picture: PIL.Image.Image) -> PIL.Image.Image:
    if picture.mode.startswith("I"):
        picture = PIL.Image.fromarray((np.asarray(picture).clip(0, 65535) >> 8).astype(np.uint8))
    if picture.mode == "P":
        picture = picture.convert("RGBA")
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def to_working_image(picture: PIL.Image.Image) -> Image:
    """8-bit RGB at the working size."""
    picture = to_rgb(picture)
    size_wh = working_size(picture.size)
    if size_wh != picture.size:
        picture = picture.resize(size_wh, PIL.Image.Resampling.BILINEAR)
    return np.array(picture)


def read_image(path: Path) -> tuple[Image, Size]:
    """The working picture, and the file's upright size."""
    with open_upright(path) as picture:
        return to_working_image(picture), picture.size


def check_size(labels: object, labelled_wh: Sequence[float], size_wh: Size) -> None:
    """Refuse labels that were made for another size. Tools write 0 where they do not know it."""
    if all(labelled_wh) and tuple(labelled_wh) != size_wh:
        raise FrameError(
            f"{labels} is for a picture of {labelled_wh[0]:g}×{labelled_wh[1]:g}, but the picture "
            f"is {size_wh[0]}×{size_wh[1]}. Export both at one size, and upright."
        )


def nearest_indices(old_wh: Size, new_wh: Size) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The old row for each new row, and the old column for each new column."""
    columns, rows = (
        ((np.arange(new) + 0.5) * old / new).astype(np.intp)
        for old, new in zip(old_wh, new_wh, strict=True)
    )
    return rows, columns


def resize_labels(labels: NDArray[np.int16], size_wh: Size) -> NDArray[np.int16]:
    """Nearest neighbour, since a blend of two classes is no class."""
    if labels.shape[::-1] == size_wh:
        return labels
    rows, columns = nearest_indices((labels.shape[1], len(labels)), size_wh)
    return labels[rows][:, columns]


@contextmanager
def open_upright(path: Path) -> Iterator[PIL.Image.Image]:
    """The decoded file, turned as its EXIF tag says."""
    too_large = FrameError(f"{path} has more than {MAX_PIXELS // 10**6} megapixels. Scale it down.")
    try:
        with PIL.Image.open(path, formats=_FORMATS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise too_large
            if picture.mode == "F":
                raise FrameError(f"{path} has floating-point pixels. Save it with 8 or 16 bits.")
            picture.load()
            ImageOps.exif_transpose(picture, in_place=True)
            yield picture
    except PIL.Image.DecompressionBombError as error:
        raise too_large from error
    except PIL.UnidentifiedImageError as error:
        raise FrameError(f"{path} is not a picture. Replace or remove it.") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FrameError(f"Cannot read {path}: {reason}. Replace or remove it.") from error
