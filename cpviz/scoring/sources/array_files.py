"""A folder with a .npy or .npz file of logits or probabilities for each frame."""

import functools
import zipfile
import zlib
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.predictions import PixelPrediction
from cpviz.data.dataset import Entry, Frame
from cpviz.data.fingerprints import file_stamp
from cpviz.scoring.sources.outside.class_names import ClassNames
from cpviz.scoring.sources.outside.files import FileSource, spread
from cpviz.scoring.sources.outside.finding import ARRAYS, Found, required
from cpviz.scoring.sources.outside.outputs import (
    LOGITS,
    PROBABILITIES,
    class_maps,
    evident_form,
    pixel_prediction,
    unclear_form,
)

_FORM_OF_NAME = {"logits": LOGITS, "probabilities": PROBABILITIES, "probs": PROBABILITIES}
_FILES_LOOKED_AT = {Task.SEGMENTATION: 3, Task.CLASSIFICATION: 100}
_MOST_UNPACKED_BYTES = 2 << 30


class ArrayFiles(FileSource):
    suffixes = ARRAYS
    when_missing = "They are skipped."

    @classmethod
    def task_of(cls, model: Any) -> Task:
        with (found := required(model)).reading():
            sides = [side for side in _first_shape(found) if side > 1]
        return Task.CLASSIFICATION if len(sides) < 2 else Task.SEGMENTATION

    @cached_property
    def classes(self) -> tuple[str, ...]:
        listed = self.beside or ClassNames.of_calibration(self.like)
        return listed.require(self.found.name).channels(_first_shape(self.found))

    @cached_property
    def _form(self) -> str:
        """One for all files, so that no frame is read in another way than the rest."""
        paths, forms = list(self.found.files.values()), set()
        for path in spread(paths, _FILES_LOOKED_AT[self.asked_task]):
            values, stated = _read(path)
            maps = class_maps(values, self.asked_task, len(self.classes), path)
            forms.add(stated or evident_form(maps) or _FORM_OF_NAME.get(path.parent.name.lower()))
        if LOGITS not in forms and None in forms:
            remedy = "call their folder logits, or save them with np.savez(path, logits=scores)"
            raise unclear_form(self.found.name, remedy)
        return LOGITS if LOGITS in forms else PROBABILITIES

    def key(self) -> object:
        return super().key(), self._form

    def frame_key(self, entry: Entry) -> object:
        if (key := self.pairs.get(entry.name)) is None:
            return None
        with self.found.reading():
            return str(path := self.found.files[key]), file_stamp(path)

    def prediction(self, key: str | None, frame: Frame) -> PixelPrediction:
        if key is None:
            raise FrameError(f"{self.found.name} has no prediction for it.")
        values, stated = _read(path := self.found.files[key])
        maps = class_maps(values, self.task, len(self.classes), path)
        is_mixed = self._form == LOGITS and not stated and self.task is Task.SEGMENTATION
        if is_mixed and evident_form(maps) == PROBABILITIES:
            raise CpvizError(f"{path} holds probabilities, and other files logits. Give one kind.")
        return pixel_prediction(maps, stated or self._form, frame.working_wh, path)

    def doubts(self) -> list[str]:
        return [f"{self.found.name} is read as logits."] * (self._form == LOGITS)


@functools.lru_cache(maxsize=16)
def _first_shape(found: Found) -> tuple[int, ...]:
    return _read(next(iter(found.files.values())))[0].shape


def _read(path: Path) -> tuple[NDArray[Any], str | None]:
    """The scores, which stay on the disk if they can, and the form that the file states."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded, None
        with loaded:
            names = [name for name in _FORM_OF_NAME if name in loaded.files][:1] or loaded.files
            if len(names) != 1:
                raise CpvizError(
                    f"{path} holds {len(names)} arrays. Call one 'logits' or 'probabilities'."
                )
            if sum(each.file_size for each in loaded.zip.infolist()) > _MOST_UNPACKED_BYTES:
                raise CpvizError(f"{path} unpacks to over 2 GiB. Save it at a lower resolution.")
            return np.asarray(loaded[names[0]]), _FORM_OF_NAME.get(names[0])
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise CpvizError(
            f"{path} is no whole NumPy array of numbers. Save it again with np.save."
        ) from error
