"""A COCO results file, or an annotation file whose boxes have scores."""

import functools
import json
from array import array
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from cpviz.core.errors import CpvizError, quoted
from cpviz.core.file_hashes import file_hash
from cpviz.data.dataset import Entry
from cpviz.data.io.folders import pairing_key
from cpviz.data.io.images import Size
from cpviz.data.io.label_text import json_form, read_text
from cpviz.scoring.sources.outside.box_files import (
    ENOUGH_BOXES,
    BoxFiles,
    Sampled,
    objects_hit,
    share_outside,
)
from cpviz.scoring.sources.outside.class_names import BoxClasses, ClassNames, counted_as
from cpviz.scoring.sources.outside.finding import JSON
from cpviz.scoring.sources.outside.outputs import Rows, check_boxes, cut_notes
from cpviz.scoring.sources.outside.pairing import pair_by_name

_FORM = "a COCO results file, a list of image_id, category_id, bbox and score"


@dataclass(frozen=True)
class _Table:
    """The rows as columns, sorted by picture."""

    spans: dict[str, slice]
    """By `image_id`, or by file name if the file lists its pictures."""
    xyxy: NDArray[np.float32]
    score: NDArray[np.float32]
    category: NDArray[np.int32]
    """An index into `categories`."""
    categories: list[tuple[str, str]]
    """Each `category_id` and `category_name` that rows have. Either may be empty."""
    listed: ClassNames
    names_files: bool


class CocoResults(BoxFiles):
    suffixes = JSON

    @cached_property
    def _table(self) -> _Table:
        return _read(self.found.path, file_hash(self.found.path))

    @property
    def keys(self) -> Collection[str]:
        return self._table.spans

    def pair(self) -> dict[str, str]:
        if not (ids := self.dataset.coco_ids) or self._table.names_files:
            return super().pair()
        key_of = {pairing_key(key): key for key in self.keys}
        named = ((name, key_of.get(pairing_key(id_))) for id_, name in ids.images)
        pairs = {name: key for name, key in named if key is not None}
        # A number is the data's id. Other text can only be a name.
        texts = [key for key in self.keys if not key.isdecimal()]
        return pairs or pair_by_name(texts, self.dataset.entries, self.found.name)

    @property
    def frame_example(self) -> str:
        ids = self.dataset.coco_ids
        return f"the id {quoted(ids.images[0][0])}" if ids and ids.images else super().frame_example

    @cached_property
    def box_classes(self) -> BoxClasses:
        table, ids, name = self._table, self.dataset.coco_ids, self.found.name
        of_data = (
            ids and not self.beside.is_own and ClassNames(ids.categories, "the data's COCO file")
        )
        listed = table.listed or of_data or self.beside
        if unnamed := {id_ for id_, spelled in table.categories if not spelled}:
            listed = (listed or ClassNames.of_calibration(self.like)).require(name)
            listed = counted_as(listed, unnamed, name, self.like)
        return BoxClasses.of(listed, (each for _, each in table.categories if each), self.like)

    @cached_property
    def class_ids(self) -> tuple[str, ...]:
        """Where rows name their classes, nothing has checked the ids."""
        return () if any(name for _, name in self._table.categories) else self.box_classes.ids

    @cached_property
    def _class_of_category(self) -> NDArray[np.int64]:
        used, classes = self._table.categories, self.box_classes
        by_name = classes.by_name(name for _, name in used if name)
        by_id = classes.by_id((id_ for id_, name in used if not name), self.found.name)
        return np.array([by_name[name] if name else by_id[id_] for id_, name in used], np.int64)

    def rows(self, key: str, size_wh: Size) -> Rows:
        table, span = self._table, self._table.spans[key]
        class_id = self._class_of_category[table.category[span]]
        return Rows(table.xyxy[span], class_id, table.score[span])

    def frame_key(self, entry: Entry) -> object:
        if (key := self.pairs.get(entry.name)) is None:
            return None
        return xxhash.xxh3_128_hexdigest(b"".join(map(np.ndarray.tobytes, self.rows(key, (0, 0)))))

    def own_doubts(self, sampled: Sampled) -> list[str]:
        table, name = self._table, self.found.name
        notes = cut_notes(float(table.score.min()), len(table.score), name)
        hit, form = objects_hit(sampled), "COCO's bbox is left, top, width and height"
        as_corners = [(frame, _as_written(xyxy)) for frame, xyxy in sampled]
        as_centres = [
            (frame, xyxy - np.tile(_as_written(xyxy)[:, 2:], 2) / 2) for frame, xyxy in sampled
        ]
        written = _as_written(table.xyxy)
        if len(written) >= ENOUGH_BOXES and (written[:, 2:] >= written[:, :2]).all():
            overflows = share_outside(sampled) > 0.1 + share_outside(as_corners)
            if overflows or objects_hit(as_corners) >= 2 * hit + ENOUGH_BOXES:
                raise CpvizError(f"The boxes of {name} are two corners each. {form}: convert them.")
            if objects_hit(as_corners) >= hit:
                notes.append(f"The boxes of {name} may be two corners each. {form}.")
        if objects_hit(as_centres) >= 2 * hit + ENOUGH_BOXES:
            raise CpvizError(f"The boxes of {name} start with their centre. {form}: convert them.")
        return notes


def _as_written(xyxy: NDArray[Any]) -> NDArray[Any]:
    return np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])


@functools.lru_cache(maxsize=4)
def _read(path: Path, content_hash: str) -> _Table:
    """Rows go into columns as they are parsed: as dictionaries they take ten times the file."""
    images: dict[object, int] = {}
    categories: dict[tuple[object, object], int] = {}
    numbers, indices = array("f"), array("i")

    def take(item: dict[str, Any]) -> dict[str, Any] | None:
        if "image_id" not in item:
            return item
        if "score" not in item:
            raise CpvizError(
                f"{path} has a box without a score, as labels do. Give labels as the data, and "
                "the detector's results as the model."
            )
        try:
            left, top, width, height, score = map(float, (*item["bbox"], item["score"]))
        except (TypeError, ValueError):
            raise CpvizError(
                f"{path}, image {quoted(item['image_id'])}: a bbox is four numbers and a score is "
                f"one, not {quoted(item['bbox'])} and {quoted(item['score'])}."
            ) from None
        numbers.extend((left, top, left + width, top + height, score))
        spelled = item.get("category_name")
        category = (item.get("category_id") if spelled else item["category_id"], spelled)
        indices.append(images.setdefault(item["image_id"], len(images)))
        indices.append(categories.setdefault(category, len(categories)))
        return None

    with json_form(path, _FORM):
        try:
            document = json.loads(read_text(path), object_hook=take)
        except (json.JSONDecodeError, RecursionError, OverflowError) as error:
            raise CpvizError(f"{path} is not valid JSON: {error}. Correct it.") from error
        own = document if isinstance(document, dict) else {}
        file_of = {_text(each["id"]): str(each["file_name"]) for each in own.get("images", ())}
        listed = tuple((_text(each["id"]), str(each["name"])) for each in own.get("categories", ()))
        keys = [file_of[_text(id_)] if file_of else _text(id_) for id_ in images]
        if isinstance(document, list) and any(document):
            raise KeyError("image_id")
    if not numbers:
        raise CpvizError(f"{path} holds no detections. Give {_FORM}.")
    # A picture that the file lists without a box has a prediction: nothing.
    place = {key: at for at, key in enumerate(dict.fromkeys((*keys, *file_of.values())))}
    image, category = np.frombuffer(indices, np.int32).reshape(-1, 2).T
    image = np.array([place[key] for key in keys], np.int32)[image]
    order, counts = image.argsort(kind="stable"), np.bincount(image, minlength=len(place))
    values = np.frombuffer(numbers, np.float32).reshape(-1, 5)[order]
    check_boxes(values[:, :4], values[:, 4], path)
    ends = zip(place, counts.tolist(), counts.cumsum().tolist(), strict=True)
    return _Table(
        {key: slice(end - count, end) for key, count, end in ends},
        values[:, :4],
        values[:, 4],
        category[order],
        [(_text(id_), str(name or "")) for id_, name in categories],
        ClassNames(listed, path.name),
        bool(file_of),
    )


def _text(id_: object) -> str:
    """Tools mix 1, 1.0 and "1"."""
    return str(int(id_) if isinstance(id_, float) and id_.is_integer() else id_)
