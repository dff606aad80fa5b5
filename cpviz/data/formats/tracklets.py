"""KITTI raw's 3D tracklets, projected to boxes in the picture."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cpviz.core.errors import FrameError
from cpviz.data.boxes import Box
from cpviz.data.formats.kitti_labels import KittiRules, KittiSource
from cpviz.data.io.images import Size
from cpviz.data.io.label_text import parse_xml, read_text, split_rows, to_numbers, xml_numbers

_UNIT_BOX = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0.0, 1.0))))
_CORNER_PAIRS = np.array(list(combinations(range(8), 2)))
_NEAREST_METRES = 0.1


@dataclass(frozen=True)
class _Cuboid:
    kind: str
    corners: NDArray[np.float64]
    """(8, 3) in the laser scanner's frame."""
    occlusion: float


@dataclass(frozen=True)
class TrackletLabels(KittiSource):
    path: Path
    camera_calibration: Path
    scanner_calibration: Path
    camera: str
    rules: KittiRules
    frame: int

    def read(self, size_wh: Size) -> Iterator[Box]:
        to_camera = self._to_camera()
        projection = _matrix(self.camera_calibration, f"P_rect_{self.camera}", 4) @ to_camera
        for cuboid in _cuboids_by_frame(read_text(self.path), self.path).get(self.frame, ()):
            points = _in_front(cuboid.corners @ projection[:, :3].T + projection[:, 3])
            if len(points):
                pixels = points[:, :2] / points[:, 2:]
                whole = np.array([pixels.min(0), pixels.max(0)])
                seen = whole.clip(0, size_wh)
                truncation = 1 - np.ptp(seen, 0).prod() / max(np.ptp(whole, 0).prod(), 1)
                xyxy = tuple(seen.ravel().tolist())
                metres = np.hypot(*to_camera[::2] @ [*cuboid.corners.mean(0), 1])
                yield self.rules.box(
                    cuboid.kind, xyxy, cuboid.occlusion, float(truncation), metres, str(self.path)
                )

    def _to_camera(self) -> NDArray[np.float64]:
        """(4, 4) from the scanner's frame to the rectified camera's."""
        rectify = _matrix(self.camera_calibration, "R_rect_00", columns=3)
        to_camera = np.eye(4)
        to_camera[:3, :3] = rectify @ _matrix(self.scanner_calibration, "R", columns=3)
        to_camera[:3, 3:] = rectify @ _matrix(self.scanner_calibration, "T", columns=1)
        return to_camera


def _matrix(path: Path, key: str, columns: int) -> NDArray[np.float64]:
    for place, (name, *fields) in split_rows(read_text(path), path):
        if name == f"{key}:" and len(fields) == 3 * columns:
            return np.reshape(to_numbers(fields, place), (3, columns))
    raise FrameError(f"{path} has no line '{key}:' with {3 * columns} numbers. Restore the file.")


def _in_front(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Cut a cuboid off at the camera, since a corner behind it would project mirrored."""
    ahead = points[:, 2] >= _NEAREST_METRES
    first, second = _CORNER_PAIRS[ahead[_CORNER_PAIRS].sum(1) == 1].T
    step = points[second] - points[first]
    cuts = points[first] + step * (_NEAREST_METRES - points[first, 2:]) / step[:, 2:]
    return np.concatenate([points[ahead], cuts])


@lru_cache(maxsize=4)
def _cuboids_by_frame(text: str, path: Path) -> dict[int, list[_Cuboid]]:
    """Cached by the text itself, so an edited file is never stale."""
    cuboids = defaultdict(list)
    for tracklet in parse_xml(text, path).iterfind("tracklets/item"):
        kind = tracklet.findtext("objectType", "").strip()
        *extent, first_frame = xml_numbers(tracklet, ("l", "w", "h", "first_frame"), path)
        for frame, pose in enumerate(tracklet.iterfind("poses/item"), int(first_frame)):
            *base, yaw, occlusion = xml_numbers(pose, ("tx", "ty", "tz", "rz", "occlusion"), path)
            cos, sin = np.cos(yaw), np.sin(yaw)
            turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
            cuboids[frame].append(_Cuboid(kind, _UNIT_BOX * extent @ turn + base, occlusion))
    return cuboids
