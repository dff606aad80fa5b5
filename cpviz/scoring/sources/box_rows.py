"""A folder with a text file for each frame, of YOLO or KITTI rows that end in a score."""

import functools
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.dataset import Entry
from cpviz.data.fingerprints import content_hash
from cpviz.data.formats.kitti_labels import parse_row
from cpviz.data.formats.yolo import point_shares
from cpviz.data.io.images import Size
from cpviz.data.io.label_text import read_text, readable_rows, split_rows, to_numbers
from cpviz.scoring.sources.outside.box_files import BoxFiles, Sampled
from cpviz.scoring.sources.outside.class_names import BoxClasses, ClassNames
from cpviz.scoring.sources.outside.files import spread
from cpviz.scoring.sources.outside.finding import ROWS, Found
from cpviz.scoring.sources.outside.outputs import Rows, check_boxes, cut_notes

_YOLO_COLUMNS, _KITTI_COLUMNS = 6, 16
_FILES_LOOKED_AT = 200


class BoxRows(BoxFiles):
    suffixes = ROWS

    @cached_property
    def _survey(self) -> "_Survey":
        return _survey(self.found)

    @cached_property
    def box_classes(self) -> BoxClasses:
        if self._survey.columns == _KITTI_COLUMNS:
            return BoxClasses.of(self.beside, _kitti_types(self.found), self.like)
        listed = self.beside or ClassNames.of_calibration(self.like)
        return BoxClasses.of(listed.require(self.found.name), (), self.like)

    @cached_property
    def class_ids(self) -> tuple[str, ...]:
        return self.box_classes.ids if self._survey.columns == _YOLO_COLUMNS else ()

    @cached_property
    def _class_of_type(self) -> dict[str, int]:
        return self.box_classes.by_name(_kitti_types(self.found))

    def key(self) -> object:
        return super().key(), self.box_classes.listed.pairs

    def frame_key(self, entry: Entry) -> object:
        key = self.pairs.get(entry.name)
        with self.found.reading():
            return None if key is None else content_hash(self.found.files[key])

    def rows(self, key: str, size_wh: Size) -> Rows:
        path, columns = self.found.files[key], self._survey.columns
        kinds, numbers = _read(path, columns)
        if columns == _YOLO_COLUMNS:
            xyxy, index = numbers[:, :4] * (size_wh * 2), self.box_classes.by_id(kinds, path)
        else:
            xyxy, index = numbers[:, :4], self._class_of_type
            if not index.keys() >= set(kinds):
                raise CpvizError(f"{path} changed while it was read. Run again.")
        return Rows(xyxy, np.array([index[kind] for kind in kinds], int), numbers[:, 4])

    def own_doubts(self, sampled: Sampled) -> list[str]:
        return cut_notes(self._survey.lowest, self._survey.boxes, self.found.name)


@dataclass(frozen=True)
class _Survey:
    """Of some of the files."""

    columns: int
    lowest: float
    boxes: int


@functools.lru_cache(maxsize=8)
def _survey(found: Found) -> _Survey:
    filled = [path for path in found.files.values() if path.stat().st_size]
    widths = {
        path: {len(fields) for _, fields in readable_rows([path])}
        for path in spread(filled, _FILES_LOOKED_AT)
    }
    seen = set().union(*widths.values())
    for columns in (_YOLO_COLUMNS, _KITTI_COLUMNS):
        # Other text, such as a README, may lie among them. It is no frame's, and is never read.
        if own := [path for path, each in widths.items() if each == {columns}]:
            scores = np.concatenate([_read(path, columns)[1][:, 4] for path in own])
            return _Survey(columns, float(scores.min()), len(scores))
    if not seen & {_YOLO_COLUMNS, _KITTI_COLUMNS} and seen & {5, 15, 17}:
        raise CpvizError(
            f"The rows in {found.name} have no scores, as labels do. Give labels as the data, and "
            "the detector's results as the model. Ultralytics adds scores with save_conf=True."
        )
    columns = _KITTI_COLUMNS if max(seen, default=0) >= _KITTI_COLUMNS - 1 else _YOLO_COLUMNS
    for path in widths:
        _read(path, columns)
    raise CpvizError(f"{found.name} holds no detections: its text files are empty.")


@functools.lru_cache(maxsize=8)
def _kitti_types(found: Found) -> frozenset[str]:
    rows = readable_rows(found.files.values())
    return frozenset(fields[0] for _, fields in rows if len(fields) == _KITTI_COLUMNS)


def _read(path: Path, columns: int) -> tuple[list[str], np.ndarray]:
    """Each row's id or type, and its corners and score."""
    kinds, rows = [], []
    try:
        for place, fields in split_rows(read_text(path), path):
            if len(fields) != columns:
                raise CpvizError(
                    f"{place} has {len(fields)} columns. With its score, a YOLO row has "
                    f"{_YOLO_COLUMNS} and a KITTI row {_KITTI_COLUMNS}, with spaces between them."
                )
            if columns == _YOLO_COLUMNS:
                class_id, *numbers = to_numbers(fields, place)
                kinds.append(f"{class_id:g}")
                rows.append([*point_shares(numbers, place), numbers[-1]])
            else:
                kinds.append(fields[0])
                rows.append([*parse_row((place, fields))[1], *to_numbers(fields[-1:], place)])
    except FrameError as error:
        # Skipping the frame would hide the detector's failure on it.
        raise CpvizError(str(error)) from error
    values = np.array(rows).reshape(-1, 5)
    check_boxes(values[:, :4], values[:, 4], path)
    return kinds, values
