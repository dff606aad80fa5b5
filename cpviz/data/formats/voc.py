"""Pascal VOC's XML boxes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from cpviz.core.errors import FrameError
from cpviz.data.boxes import Box, BoxSource, checked_corners
from cpviz.data.io.images import Size, check_size
from cpviz.data.io.label_text import parse_xml, read_text, xml_numbers

_CORNER_TAGS = ("bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax")


def _annotation(path: Path) -> Element:
    root = parse_xml(read_text(path), path)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise FrameError(f"{path} is not a VOC <annotation>. Export the labels as Pascal VOC.")
    return root


def _name(item: Element) -> str:
    return " ".join(item.findtext("name", "").split()).lower()


def voc_classes(paths: Iterable[Path]) -> tuple[str, ...]:
    """Every name in these files, in lower case. A bad file is reported when its frame loads."""
    names: set[str] = set()
    for path in paths:
        with suppress(FrameError):
            names.update(map(_name, _annotation(path).iterfind("object")))
    return tuple(sorted(names - {""}))


@dataclass(frozen=True)
class VocLabels(BoxSource):
    path: Path
    classes: tuple[str, ...]

    def read(self, size_wh: Size) -> Iterator[Box]:
        root = _annotation(self.path)
        if root.findtext("size/width", "").strip():
            width, height = xml_numbers(root, ("size/width", "size/height"), self.path)
            check_size(self.path, (width, height), size_wh)
        for item in root.iterfind("object"):
            if _name(item) not in self.classes:
                raise FrameError(
                    f"{self.path} has an object with the new or empty name '{_name(item)}'. "
                    "Name it, and open the dataset again."
                )
            corners = checked_corners(xml_numbers(item, _CORNER_TAGS, self.path), str(self.path))
            left, top, right, bottom = corners
            difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
            # VOC counts pixels from 1 and includes the last.
            yield Box(
                (left - 1, top - 1, right, bottom), self.classes.index(_name(item)), difficult
            )
