"""Finding the files that label one picture each, and pairing them with their pictures."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cpviz.data.formats.kitti_labels import has_kitti_rows
from cpviz.data.formats.labelme import has_labelme_shapes
from cpviz.data.formats.yolo import has_yolo_rows
from cpviz.data.io.folders import Folder, pairing_key
from cpviz.data.io.images import IMAGE_SUFFIXES

IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img", "img_dir", "rgb", "frames")
MASKS, VOC, ROWS, LABELME = IMAGE_SUFFIXES, (".xml",), (".txt",), (".json",)
_LABEL_WORD = (
    r"(label|ann(ot(ation)?)?|mask|gt|truth|seg(mentation(class(png)?)?)?|semantic|voc|xml|yolo"
    r"|labelme|json)s?"
)
_LABEL_FOLDER = re.compile(rf"(^|[^a-z]){_LABEL_WORD}($|[^a-z])", re.IGNORECASE)
_LABEL_ENDING = re.compile(rf"[_.-]({_LABEL_WORD}|l|train_id)$", re.IGNORECASE)
_MASK_NAME = re.compile(r"[_-](mask|label|gt|seg)\.png$", re.IGNORECASE)


@dataclass(frozen=True)
class LabelKind:
    """The files of one format in one folder."""

    folder: Folder
    suffixes: Collection[str]
    pictures: Path
    """The folder whose subfolders it repeats."""

    @property
    def files(self) -> list[Path]:
        return self.folder.all_files(self.suffixes)

    @property
    def is_beside(self) -> bool:
        return self.folder.path == self.pictures

    def pair(self, images: Sequence[Path]) -> dict[Path, Path]:
        """Each picture's label file: at the same place below its folder, under the same name."""
        own = set(images) if self.suffixes == MASKS else set()
        depth, steps = len(self.folder.path.parts), self.pictures.parts
        stems = [(file, file.stem) for file in self.files if not own or file not in own]
        by_key = {
            _key(file, depth, stem[: ending.start()]): file
            for file, stem in stems
            if (ending := _LABEL_ENDING.search(stem))
        }
        by_key |= {_key(file, depth, stem): file for file, stem in stems}
        return {
            image: file
            for image in images
            if image.parts[: len(steps)] == steps
            and (
                file := by_key.get(_key(image, len(steps), image.stem))
                or by_key.get(_key(image, len(steps), image.name))
            )
        }


def _key(path: Path, depth: int, stem: str) -> tuple[str, ...]:
    return (*path.parts[depth:-1], pairing_key(stem))


def names_labels(name: str) -> bool:
    return bool(_LABEL_FOLDER.search(name))


def label_folders(root: Folder) -> list[Folder]:
    return [folder for folder in root.folders if names_labels(folder.name)]


def masks_beside(folder: Folder) -> set[Path]:
    """Such as a_mask.png beside a.jpg."""
    named = [file for file in folder.images if _MASK_NAME.search(file.name)]
    stems = {image.stem for image in folder.images} if named else set()
    return {file for file in named if _MASK_NAME.sub("", file.name) in stems}


def label_kinds(images: Folder, folders: Iterable[Folder]) -> list[LabelKind]:
    """What these label folders hold, and what lies beside the pictures."""
    offered = [
        LabelKind(folder, suffixes, images.path)
        for folder in folders
        for suffixes in (MASKS, VOC, ROWS, LABELME)
    ]
    kinds = [
        kind
        for kind in offered
        if (has_labelme_shapes(kind.files) if kind.suffixes == LABELME else kind.files)
    ]
    # Beside pictures, text files may as well be captions.
    notes = _beside(images, ROWS)
    beside = {
        MASKS: masks_beside(images),
        VOC: _beside(images, VOC),
        ROWS: has_yolo_rows(notes) or has_kitti_rows(notes),
        LABELME: has_labelme_shapes(_beside(images, LABELME)),
    }
    return kinds + [LabelKind(images, kind, images.path) for kind in beside if beside[kind]]


def _beside(images: Folder, suffixes: Collection[str]) -> list[Path]:
    files = images.files(suffixes)
    stems = {pairing_key(image.stem) for image in images.images} if files else set()
    return [file for file in files if pairing_key(file.stem) in stems]
