"""Reading one label file for each picture, and choosing the class list for each kind."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.class_file import ClassQuestion
from cpviz.data.class_search import ClassList
from cpviz.data.dataset import Dataset
from cpviz.data.file_entries import FrameFiles, file_entries
from cpviz.data.formats.kitti_labels import KittiRules, ObjectLabels, has_kitti_rows
from cpviz.data.formats.label_kinds import LABELME, MASKS, ROWS, VOC, LabelKind
from cpviz.data.formats.labelme import LabelMeShapes, survey_labelme
from cpviz.data.formats.outlines import NoObjects, OutlineMask, mask_classes
from cpviz.data.formats.voc import VocLabels, voc_classes
from cpviz.data.formats.yolo import YoloLabels, YoloSurvey, survey_yolo
from cpviz.data.found import Request
from cpviz.data.masks import CITYSCAPES_TRAIN_IDS, Legend, MaskFile, read_values
from cpviz.data.questions import legend_for_boxes, legend_for_masks, spread

_FRAMES_COMPARED = 12
_AGREEING_SHARE = 0.7


@dataclass(frozen=True)
class Sources:
    """A dataset's masks, or its boxes."""

    layout: str = ""
    classes: tuple[str, ...] = ()
    of: Mapping[Path, Any] = field(default_factory=dict)
    """Each labelled picture's MaskSource or BoxSource."""
    outlined: Collection[Path] = ()
    """The pictures whose box source can also paint a mask."""
    notes: tuple[str, ...] = ()
    question: ClassQuestion | None = None
    only_outlines: bool = False

    def painted(self) -> "Sources":
        if not self.outlined:
            return Sources()
        classes, background = mask_classes(self.classes)
        masks = {image: OutlineMask(self.of[image], background) for image in self.outlined}
        return Sources("", classes, masks)


@dataclass(frozen=True)
class Paired:
    kinds: Sequence[LabelKind]
    files: Mapping[Path, Path]
    """Each labelled picture's file."""

    @property
    def folder(self) -> Path:
        return self.kinds[0].folder.path

    def holds(self, listed: ClassList) -> bool:
        inside = (kind.folder.path for kind in self.kinds if not kind.is_beside)
        return any(map(listed.path.is_relative_to, inside))


def pair_all(kinds: Sequence[LabelKind], images: Sequence[Path], suffixes: object) -> Paired | None:
    found = {k: pairs for k in kinds if k.suffixes == suffixes and (pairs := k.pair(images))}
    files = {image: file for pairs in found.values() for image, file in pairs.items()}
    if len({kind.pictures for kind in found}) < len(found):
        listed = ", ".join(str(kind.folder.path) for kind in found)
        raise CpvizError(f"Several folders label the same pictures. Open one of them: {listed}.")
    return Paired(list(found), files) if found else None


def assemble(
    name: str, images: Sequence[Path], top: Path, masks: Sources, boxes: Sources
) -> Dataset:
    """Mask files win over the masks that outlines give."""
    used = masks if masks.of else boxes.painted()
    judged = {} if boxes.only_outlines else boxes.of
    found = [FrameFiles(image, used.of.get(image), judged.get(image)) for image in images]
    return Dataset(
        name,
        ", ".join(filter(None, (masks.layout, boxes.layout))) or "Images",
        file_entries(found, top),
        used.classes,
        boxes.classes,
        notes=masks.notes + boxes.notes,
        question=masks.question or boxes.question,
    )


def read_labels(
    offered: Sequence[LabelKind], images: Sequence[Path], request: Request, has_masks: bool
) -> tuple[Sources, Sources]:
    """The masks and the boxes. The dataset `has_masks` even if they are not offered."""
    masks = pair_all(offered, images, MASKS)
    # VOC and LabelMe name their classes, so they need no question where YOLO is there too.
    if paired := pair_all(offered, images, VOC):
        classes = voc_classes(paired.files.values())
        named = {image: VocLabels(file, classes) for image, file in paired.files.items()}
        boxes = Sources("Pascal VOC", classes, named)
    elif paired := pair_all(offered, images, LABELME):
        boxes = _labelme(paired)
    elif paired := pair_all(offered, images, ROWS):
        survey = survey_yolo(paired.files)
        if survey.ids or not has_kitti_rows(paired.files.values()):
            if masks and survey.ids:
                return _masks_and_yolo(masks, paired, survey, images, request)
            legend = request.classes.box_legend or request.legend
            if has_masks and not request.classes.named:
                legend = _yolos_own(paired, request) or legend
            boxes = _yolo(paired, survey, legend, images)
        else:
            rules = KittiRules.asked_for(request)
            rows = {image: ObjectLabels(file, rules) for image, file in paired.files.items()}
            boxes = Sources("KITTI object", rules.classes, rows)
    else:
        boxes = Sources()
    try:
        return read_masks(masks, request.legend), boxes
    except ClassQuestion as question:
        if paired and not paired.kinds[0].is_beside:
            question.args = (f"{question} For the boxes alone, open {paired.folder}.",)
        raise


def read_masks(paired: Paired | None, legend: Legend | None) -> Sources:
    if paired is None:
        return Sources()
    files = list(paired.files.values())
    # BDD100K's masks say in their names what they hold.
    legend = legend or (CITYSCAPES_TRAIN_IDS if files[0].stem.endswith("_train_id") else None)
    legend = legend_for_masks(files, legend, paired.folder)
    masks = {image: MaskFile(file, legend) for image, file in paired.files.items()}
    return Sources("Images and masks", legend.classes, masks)


def unread(question: ClassQuestion, what: str) -> Sources:
    """Labels that lack names, where the data's other labels open without them."""
    note = f"The {what} are not read, as no class list of their own names their values."
    return Sources(notes=(note,), question=question)


def _labelme(paired: Paired) -> Sources:
    classes, outlined, without_area = survey_labelme(paired.files)
    shapes = {image: LabelMeShapes(file, classes) for image, file in paired.files.items()}
    note = f"LabelMe's points and lines have no area, so {without_area:,} are left out."
    return Sources("LabelMe", classes, shapes, outlined, (note,) if without_area else ())


def _yolo(
    paired: Paired, survey: YoloSurvey, legend: Legend | None, images: Sequence[Path]
) -> Sources:
    legend = legend_for_boxes(survey.ids, legend, paired.folder)
    of: dict[Path, Any] = {image: YoloLabels(file, legend) for image, file in paired.files.items()}
    # A label file that may not be read does not make a picture empty.
    is_whole = all(folder.is_whole for kind in paired.kinds for folder in kind.folder.walk())
    empty = [image for image in images if image not in of] if legend.classes and is_whole else []
    of |= dict.fromkeys(empty, NoObjects())
    note = (
        f"No label file is there for {len(empty):,} of the pictures. As in Ultralytics, they count "
        "as backgrounds without objects."
    )
    outlined = [image for image in of if image not in survey.boxed] if survey.has_polygons else []
    return Sources("YOLO", legend.classes, of, outlined, (note,) if empty else ())


def _yolos_own(rows: Paired, request: Request) -> Legend | None:
    own = (each.legend for each in request.classes.lists if each.is_yolos or rows.holds(each))
    return request.classes.box_legend or next(own, None)


def _masks_and_yolo(
    masks: Paired, rows: Paired, survey: YoloSurvey, images: Sequence[Path], request: Request
) -> tuple[Sources, Sources]:
    """Masks and boxes count their classes apart. One list serves both only if the labels agree."""
    lists = request.classes.lists
    listed = next((each for each in lists if not each.is_yolos and not rows.holds(each)), None)
    for_masks, for_boxes = listed.legend if listed else None, _yolos_own(rows, request)
    if bool(for_masks) != bool(for_boxes) and _ids_agree(masks, rows, survey):
        for_masks = for_boxes = for_masks or for_boxes
    elif listed and not for_boxes and _may_be_either(listed, masks, survey, request):
        for_masks = None
    try:
        boxes = _yolo(rows, survey, for_boxes, images)
    except ClassQuestion as question:
        boxes = unread(question.beside_masks(), "YOLO boxes")
    try:
        return read_masks(masks, for_masks), boxes
    except ClassQuestion as question:
        if for_masks or boxes.question:
            doubt = f" {listed.path} may be the boxes' list." if listed and not for_masks else ""
            question.args = (f"{question}{doubt} For the boxes alone, open {rows.folder}.",)
            raise
        return unread(question, "masks"), replace(boxes, outlined=())


def _may_be_either(listed: ClassList, masks: Paired, survey: YoloSurvey, request: Request) -> bool:
    is_plain = listed.path.name.lower() == "classes.txt" and listed.path != request.classes.named
    return is_plain and not masks.holds(listed) and listed.legend.lists(survey.ids, colours=False)


def _ids_agree(masks: Paired, rows: Paired, survey: YoloSurvey) -> bool:
    """Whether the middle of most boxes has the box's own id in the mask."""
    bare_ids = Legend((), tuple((each, each) for each in survey.ids))
    agrees = []
    for image in spread([image for image in rows.files if image in masks.files], _FRAMES_COMPARED):
        with suppress(FrameError):
            values, _ = read_values(masks.files[image], colours=False)
            for box in YoloLabels(rows.files[image], bare_ids).read((values.shape[1], len(values))):
                start, end = np.reshape(box.xyxy, (2, 2))
                left, top = np.maximum(0.75 * start + 0.25 * end, 0).astype(int)
                right, bottom = np.maximum(0.25 * start + 0.75 * end, 0).astype(int) + 1
                middle = values[top:bottom, left:right]
                agrees.append(2 * np.sum(middle == box.class_id) > middle.size)
    return bool(agrees) and float(np.mean(agrees)) >= _AGREEING_SHARE
