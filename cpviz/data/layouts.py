"""Recognising what a folder or a file holds."""

from pathlib import Path

from cpviz.core.choices import Difficulty
from cpviz.core.classes import CITYSCAPES
from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Dataset
from cpviz.data.file_entries import FrameFiles, file_entries
from cpviz.data.folders import Folder, label_files, pairing_key
from cpviz.data.instances import INSTANCE_CLASSES, KITTI_STEP, InstanceFile
from cpviz.data.kitti_labels import KITTI_CLASSES, KittiRules, ObjectLabels
from cpviz.data.masks import CITYSCAPES_IDS, MASK_SUFFIXES, MaskFile


def open_dataset(path: Path | str, *, difficulty: Difficulty = Difficulty.MODERATE) -> Dataset:
    """List the frames of KITTI semantics, KITTI object or a folder of images."""
    top = Folder(Path(path).resolve())
    root = top.child("training") or top
    images = root.child("image_2") or root
    if not images.images:
        raise CpvizError(f"{path} holds no pictures. Choose another folder.")
    masks = label_files(root.child("semantic"), MASK_SUFFIXES)
    instances = label_files(root.child("instance"), MASK_SUFFIXES)
    labels = label_files(root.child("label_2"), [".txt"])
    boxes = {key: InstanceFile(file, KITTI_STEP, difficulty) for key, file in instances.items()} | {
        key: ObjectLabels(file, KittiRules(difficulty)) for key, file in labels.items()
    }
    found = []
    for image in images.images:
        key = pairing_key(image.stem)
        mask = MaskFile(masks[key], CITYSCAPES_IDS) if key in masks else None
        found.append(FrameFiles(image, mask, boxes.get(key)))
    entries = file_entries(found, images.path)
    if masks:
        return Dataset(top.name, "KITTI semantics", entries, CITYSCAPES, INSTANCE_CLASSES)
    if labels:
        return Dataset(top.name, "KITTI object", entries, object_classes=KITTI_CLASSES)
    return Dataset(top.name, "Images", entries)
