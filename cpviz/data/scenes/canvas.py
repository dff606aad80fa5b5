"""The picture in the making: a colour, a nearness and an owner for every pixel."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from cpviz.core.classes import CITYSCAPES_STATIC
from cpviz.data.scenes.camera import NEAR_M, Camera
from cpviz.data.scenes.labels import Owner
from cpviz.data.scenes.textures import Colour, Texture, fill, rgba

SUPERSAMPLING = 2
Window = tuple[slice, slice]
_FRACTION_BITS = 4


def fixed_point(pixels: np.ndarray) -> np.ndarray:
    return (pixels * 2**_FRACTION_BITS).astype(np.int32)


def fill_convex(target: np.ndarray, corners: np.ndarray, value: float | Colour) -> None:
    """Fill a polygon whose corners come from `fixed_point`."""
    cv2.fillConvexPoly(target, corners, value, cv2.LINE_8, _FRACTION_BITS)


def from_window(window: Window) -> np.ndarray:
    """The homography from a window's pixels to the canvas's."""
    return np.array([[1, 0, window[1].start], [0, 1, window[0].start], [0, 0, 1]])


def _lit(pixels: np.ndarray, light: ArrayLike) -> np.ndarray:
    gain = np.empty_like(pixels)
    fill(gain, (*np.multiply(light, 128), 128))
    return cv2.multiply(pixels, gain, scale=1 / 128)


class Canvas:
    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        width, height = camera.size_wh
        self.colour = np.zeros((height, width, 4), np.uint8)
        self.nearness = np.zeros((height, width), np.float32)
        """1 / depth, which is linear across a flat surface."""
        self.owners = [Owner(label) for label in CITYSCAPES_STATIC]
        self.owner_map = np.full((height, width), self.owner("sky"), np.uint8)

    def owner(self, label: str) -> int:
        """The index that a class of the background shares, or a new one for an object."""
        if label in CITYSCAPES_STATIC:
            return CITYSCAPES_STATIC.index(label)
        self.owners.append(Owner(label))
        return len(self.owners) - 1

    def window(self, pixels: np.ndarray) -> Window | None:
        """The part of the canvas that holds these points, if any does."""
        if not len(pixels):
            return None
        left, top, columns, rows = cv2.boundingRect(pixels.astype(np.float32))
        width, height = self.camera.size_wh
        right, bottom = min(left + columns + 1, width), min(top + rows + 1, height)
        left, top = max(left, 0), max(top, 0)
        return (slice(top, bottom), slice(left, right)) if left < right and top < bottom else None

    def hides(self, x: float, z: float, reach: float, height: float) -> bool:
        """Whether nothing can be seen of a thing that stays within `reach` of (x, z)."""
        corners = [
            (x + dx, y, z + dz)
            for dx in (-reach, reach)
            for dz in (-reach, reach)
            for y in (0, height)
        ]
        viewed = self.camera.view(corners)
        if viewed[:, 2].min() < NEAR_M:
            return viewed[:, 2].max() < NEAR_M
        window = self.window(viewed[:, :2] / viewed[:, 2:])
        return window is None or self.nearness[window].min() > 1 / viewed[:, 2].min()

    def claim(
        self, window: Window, covered: np.ndarray, nearness: np.ndarray, label: str
    ) -> np.ndarray:
        """Take the covered pixels that have nothing nearer, and return them as a mask."""
        owner = self.owner(label)
        self.owners[owner].drawn += cv2.countNonZero(covered) / SUPERSAMPLING**2
        won = covered & (nearness > self.nearness[window])
        cv2.copyTo(nearness, won, self.nearness[window])
        cv2.copyTo(np.full_like(won, owner), won, self.owner_map[window])
        return won

    def flat(self, polygon: ArrayLike, colour: Colour, label: str) -> None:
        """Paint a convex polygon over all that is there, as for the layers of the ground."""
        corners = fixed_point(self.camera.outline(polygon))
        if len(corners):
            fill_convex(self.colour, corners, rgba(colour))
            fill_convex(self.owner_map, corners, self.owner(label))

    def card(
        self,
        foot: ArrayLike,
        across: ArrayLike,
        up: ArrayLike,
        texture: Texture,
        light: ArrayLike,
        label: str,
    ) -> None:
        """Hang a texture on the parallelogram that `across` and `up` span from `foot`."""
        foot, across, up = np.array([foot, across, up], float)
        outline = self.camera.outline([foot + up, foot + up + across, foot + across, foot])
        window = self.window(outline)
        if window is None:
            return
        to_card = self.camera.to_plane(foot + up, across, -up)
        nearest = (outline @ to_card[2, :2]).max() + to_card[2, 2]
        if cv2.minMaxLoc(self.nearness[window])[0] > nearest:
            return
        to_card = to_card @ from_window(window)
        rows, columns = self.nearness[window].shape
        pixels = texture.shown_at(*cv2.boundingRect(outline.astype(np.float32))[2:])
        height, width = pixels.shape[:2]
        colour = cv2.warpPerspective(
            _lit(pixels, light),
            np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]]) @ to_card,
            (columns, rows),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        covered = np.zeros((rows, columns), np.uint8)
        fill_convex(covered, fixed_point(outline - (window[1].start, window[0].start)), 1)
        covered &= cv2.extractChannel(colour, 3) > 127
        per_column, per_row, first = to_card[2].astype(np.float32)
        nearness = np.add.outer(
            first + per_row * np.arange(rows, dtype=np.float32),
            per_column * np.arange(columns, dtype=np.float32),
        )
        cv2.copyTo(colour, self.claim(window, covered, nearness, label), self.colour[window])

    def billboard(
        self,
        foot: ArrayLike,
        width: float,
        height: float,
        texture: Texture,
        light: ArrayLike,
        label: str,
    ) -> None:
        """Stand a texture on `foot`, facing the camera. A negative width mirrors it."""
        across = self.camera.right * width
        self.card(foot - across / 2, across, (0, height, 0), texture, light, label)
