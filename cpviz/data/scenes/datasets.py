"""Generated scenes as datasets."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache

from cpviz.core.choices import Task
from cpviz.core.classes import CITYSCAPES
from cpviz.data.dataset import Dataset, Entry, Frame
from cpviz.data.fingerprints import content_hash
from cpviz.data.scenes.labels import OBJECT_CLASSES

RENDERER_VERSION = 2
"""Part of every fingerprint. Raise it whenever a pixel or a label of any scene changes."""

OPENING_SCENE, OPENING_ALPHA = 34, 0.2
"""Of the dashboard's first screen: a test frame, and an α at which both tasks hold."""

_TASKS = frozenset({Task.SEGMENTATION, Task.DETECTION})
_KITTI_WH = (1242, 375)
_DRIVE_SEED = 7
_FIRST_SCENE_SEED = 1_000_003
_SCENES_IN_ALL_WEATHER = 80
"""So many ship prepared in every weather and mode."""


@dataclass(frozen=True)
class SceneEntry(Entry):
    seed: int
    size_wh: tuple[int, int]

    def load(self) -> Frame:
        return deepcopy(_drawn(self))

    def fingerprint(self) -> str:
        return content_hash("scene", RENDERER_VERSION, self.seed, self.position, self.size_wh)


@lru_cache(maxsize=64)
def _drawn(entry: SceneEntry) -> Frame:
    """Drawing takes 0.2 s, and each task, weather and export asks for the same scenes again."""
    # Imported here, so that listing the scenes does not load OpenCV.
    from cpviz.data.scenes.render import render

    return Frame(entry.name, *render(entry.seed, entry.seconds, entry.size_wh))


def generated_scenes(count: int = 300, size_wh: tuple[int, int] = _KITTI_WH) -> Dataset:
    """Independent draws from one distribution of streets, so they suit calibration."""
    entries = [
        SceneEntry(f"generated-{index:03d}", _TASKS, None, 0, _FIRST_SCENE_SEED + index, size_wh)
        for index in range(count)
    ]
    costly = _SCENES_IN_ALL_WEATHER if count > _SCENES_IN_ALL_WEATHER else None
    return replace(_dataset("Generated scenes", entries), costly_frames=costly)


def generated_drive(count: int = 40, size_wh: tuple[int, int] = _KITTI_WH) -> Dataset:
    """A drive along a further street from the same distribution, at ten frames a second."""
    drive = "generated-drive"
    entries = [
        SceneEntry(f"{drive}-{position:03d}", _TASKS, drive, position, _DRIVE_SEED, size_wh)
        for position in range(count)
    ]
    return _dataset("Generated drive", entries)


def _dataset(name: str, entries: list[SceneEntry]) -> Dataset:
    return Dataset(
        name,
        "generated street scenes",
        tuple(entries),
        mask_classes=CITYSCAPES,
        object_classes=OBJECT_CLASSES,
        generated=True,
    )
