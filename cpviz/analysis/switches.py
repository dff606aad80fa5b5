"""Which other weathers and modes can be shown beside a setting without a long wait."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import product

from cpviz.analysis.tour import tour_shots
from cpviz.analysis.weather_grid import CELLS
from cpviz.core.choices import Mode
from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Dataset, Entry
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.sample import Sample
from cpviz.evaluation.sample_records import Records
from cpviz.evaluation.setting import Setting
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.weather import KINDS, Weather

Switch = Weather | Mode | None
"""None is clear weather."""
EVERY_SWITCH: tuple[Switch, ...] = (*CELLS, *Mode)
ONE_OF_EACH_KIND = (None, *map(Weather.parse, KINDS))
_FRAMES_TO_GLANCE_AT = 32
_HOW_TO_GET_MORE = (
    "The switches leave out weathers and modes that are not scored yet. Add some, as in "
    "`--switch fog:3 --switch tta`, or run `cpviz prepare DATA` first."
)


@dataclass(frozen=True)
class Position:
    settings: tuple[Setting, ...]
    """One for each task, all in the same weather and mode."""
    scorers: tuple[Scorer, ...]

    def predictions_of(self, entry: Entry) -> int:
        shot = Shot(entry, self.settings[0].weather)
        return sum(each.has_prediction(shot) for each in self.scorers)


def parse_switch(text: str) -> tuple[Switch, ...]:
    """
    >>> parse_switch("tta"), parse_switch("fog:2")
    ((<Mode.TTA: 'tta'>,), (Weather(kind='fog', severity=2.0),))
    """
    if text == "all":
        return EVERY_SWITCH
    try:
        return (Mode(text),) if text in tuple(Mode) else (Weather.parse(text),)
    except CpvizError as error:
        raise CpvizError(f"{error} A switch may also be {', '.join(Mode)} or all.") from error


def positions_beside(
    shown: Sequence[Setting],
    weathers: Sequence[Weather | None],
    wanted: Collection[Switch],
    last_resort: Dataset,
) -> tuple[list[Position], list[str]]:
    """The `wanted` ones, and those in `weathers` that are scored; and why others are left out.

    A wanted weather comes in the opening mode, and a wanted mode in the opening weather.
    """
    opening, found, remarks = shown[0], [], []
    named = (each for each in wanted if not isinstance(each, Mode))
    for weather, mode in product(dict.fromkeys((opening.weather, *weathers, *named)), Mode):
        changes = {weather, mode} - {opening.weather, opening.mode}
        asked = len(changes) == 1 and changes <= {*wanted}
        settings = [replace(each, weather=weather, mode=mode) for each in shown]
        try:
            cheap = (_is_cheap(each, opening.mode, last_resort) for each in settings)
            if changes and (asked or all(cheap)):
                scorers = (each.usable_selection(last_resort).scorer for each in settings)
                found.append(Position(tuple(settings), tuple(scorers)))
            elif len(changes) == 1:
                remarks.append(_HOW_TO_GET_MORE)
        except CpvizError as error:
            remarks += [f"A switch is left out. {error}"] * asked
    return found, list(dict.fromkeys(remarks))


def has_scored_tour(experiments: Sequence[Experiment]) -> bool:
    return all(
        _is_begun(each.data, each, None)
        and all(map(Scorer.of(each.source, each.data, seed=each.seed).has_record, tour_shots(each)))
        for each in experiments
    )


def _is_cheap(setting: Setting, usual: Mode, last_resort: Dataset) -> bool:
    selection = setting.usable_selection(last_resort)
    experiment, scorer = selection.experiment, selection.scorer
    if experiment is None or experiment.splits == 0:
        # Nothing is measured, so each position costs a picture.
        few = setting.mode is usual and setting.weather in ONE_OF_EACH_KIND
        if not (few or scorer.has_prediction(Shot(setting.data.entries[0], setting.weather))):
            return False
    if experiment is None:
        return True
    if not _is_begun(experiment.test_data or experiment.data, experiment, experiment.weather):
        return False
    sample = Sample.of(experiment)
    return Records(sample).are_cached(sample.shots(experiment))


def _is_begun(data: Dataset, experiment: Experiment, weather: Weather | None) -> bool:
    """Spares drawing a sample, which reads every frame."""
    scorer = Scorer.of(experiment.source, data, seed=experiment.seed)
    first = data.labelled(experiment.task)[:_FRAMES_TO_GLANCE_AT]
    return any(scorer.has_record(Shot(entry, weather)) for entry in first)
