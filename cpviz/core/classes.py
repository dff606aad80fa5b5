"""Class lists, and matching one list to another by name."""

import functools
import re
import unicodedata
from collections.abc import Mapping, Sequence

from cpviz.core.errors import CpvizError, quoted

VOID = -1
"""The class of a pixel or an object that is not judged."""
USUAL_VOID_ID = 255
"""What most masks hold in its place."""

CITYSCAPES_STATIC = (
    "road", "sidewalk", "building", "wall", "fence", "pole", "traffic light", "traffic sign",
    "vegetation", "terrain", "sky",
)  # fmt: skip
CITYSCAPES_DYNAMIC = ("person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle")
CITYSCAPES = CITYSCAPES_STATIC + CITYSCAPES_DYNAMIC
_ROAD_USERS = {
    **dict.fromkeys(("car", "van", "truck", "bus", "train"), "vehicles"),
    **dict.fromkeys(("person", "rider", "motorcycle", "bicycle"), "people"),
}

_SYNONYMS = {
    "pedestrian": "person",
    "cyclist": "rider",
    "bicyclist": "rider",
    "tram": "train",
    "motorbike": "motorcycle",
    "bike": "bicycle",
    "lorry": "truck",
    "pavement": "sidewalk",
    "tree": "vegetation",
    "sign": "traffic sign",
}


def spelling(name: str) -> str:
    """What two ways of typing one name have in common.

    >>> spelling("Traffic_Light ")
    'traffic light'
    """
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def _plain(name: str) -> str:
    return re.sub(r"^(a photo of )?(an? |the )?", "", spelling(name))


@functools.lru_cache(maxsize=4096)
def _meaning(name: str) -> str:
    return _SYNONYMS.get(_plain(name), _plain(name))


def is_dynamic(name: str) -> bool:
    """Whether a class is a road user, unless the data says otherwise."""
    return _meaning(name) in _ROAD_USERS


def group_of(name: str, dynamic: bool) -> str:
    """The narrowest group of a class that gets a guarantee of its own.

    >>> group_of("Cyclist", True), group_of("cow", True), group_of("car", False)
    ('people', 'dynamic', 'static')
    """
    return _ROAD_USERS.get(_meaning(name), "dynamic") if dynamic else "static"


def match_classes(
    data_classes: Sequence[str],
    model_classes: Sequence[str],
    renames: Mapping[str, str | None] | None = None,
) -> list[int]:
    """The model's index for each class of the data, or VOID where it has none.

    `renames` maps a class of the data to one of the model, or to None to leave it out.

    >>> match_classes(["Pedestrian", "Car", "Misc"], ["a car", "person"])
    [1, 0, -1]
    """
    numbered = list(enumerate(model_classes))[::-1]
    by_name = {_plain(name): index for index, name in numbered}
    by_meaning = {_meaning(name): index for index, name in numbered}
    chosen = {_plain(name): target for name, target in (renames or {}).items()}

    def find(name: str) -> int:
        return by_name.get(_plain(name), by_meaning.get(_meaning(name), VOID))

    def match(name: str) -> int:
        if _plain(name) not in chosen:
            return find(name)
        target = chosen[_plain(name)]
        if target is not None and find(target) == VOID:
            raise CpvizError(
                f"{quoted(name)} is mapped to {quoted(target)}, which the model does not have. "
                f"Its classes are: {', '.join(model_classes[:40])}."
            )
        return VOID if target is None else find(target)

    return [match(name) for name in data_classes]
