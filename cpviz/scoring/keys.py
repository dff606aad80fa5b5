"""The names under which the cache keeps a shot's prediction and record."""

from typing import NamedTuple

from cpviz.core.choices import Mode
from cpviz.data.dataset import DRIVE_RATE, Entry
from cpviz.scoring.labelling import Labelling
from cpviz.scoring.sources.source import PredictionSource
from cpviz.scoring.store import cache_key
from cpviz.weather import RENDERER_VERSION, Weather

_CACHE_VERSION = 3
"""Raise it when the same source and frame would give another record. It only empties the cache."""
_RECORD_VERSION = 1
"""Raise this one instead when only records change, so that no model has to run again."""


def weather_position(entry: Entry, weather: Weather | None) -> float:
    """Rain and snow fall by the clock, at any frame rate. Grain changes with each frame."""
    falls = weather is not None and weather.kind in ("rain", "snow")
    return entry.seconds * DRIVE_RATE if falls and entry.timing else entry.position


class Keys(NamedTuple):
    prediction: str
    """Does not depend on labels, so that new labels run no model."""
    record: str


class KeyMaker:
    def __init__(
        self, source: PredictionSource, labelling: Labelling, seed: int, any_machine: bool = False
    ) -> None:
        self._source, self._task, self._seed = source, labelling.task, seed
        self._of_source = cache_key(
            _CACHE_VERSION, source.identity if any_machine else source.key()
        )
        self._of_labelling = cache_key(_RECORD_VERSION, labelling.class_map, labelling.subset)
        self._drops_out = source.identity.mode in (Mode.MC_DROPOUT, Mode.HYBRID)

    def prediction(self, entry: Entry, weather: Weather | None) -> str:
        picture = (entry.picture_fingerprint(), self._source.frame_key(entry))
        position = weather_position(entry, weather)
        drawn = weather and (str(weather), RENDERER_VERSION, entry.sequence, position)
        seeds = (weather or self._drops_out) and (self._seed, entry.name)
        return cache_key(self._of_source, picture, drawn, seeds)

    def both(self, entry: Entry, weather: Weather | None) -> Keys:
        prediction, labels = self.prediction(entry, weather), entry.for_task(self._task)
        return Keys(prediction, cache_key(prediction, self._of_labelling, labels.fingerprint()))
