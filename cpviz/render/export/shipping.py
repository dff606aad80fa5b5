"""Writing the prepared generated scenes: every record, and the pictures that a demo opens with."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cpviz.analysis.failures import Ranking, hunt_failures, placed
from cpviz.analysis.grid_cell import cells_as_json, grid_key
from cpviz.analysis.preparing import Preparation, Shots
from cpviz.analysis.tour import plan_tour
from cpviz.analysis.weather_grid import USUAL_ALPHAS, WeatherGrid
from cpviz.core.choices import Mode, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.core.predictions import PixelPrediction
from cpviz.core.progress import Progress
from cpviz.data.scenes.datasets import OPENING_ALPHA, OPENING_SCENE
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.running import evaluate
from cpviz.evaluation.sample import signature_of
from cpviz.render.export.report_frames import telling_frames
from cpviz.scoring import prepared
from cpviz.scoring.records import Record
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.scoring.slimming import slim_map, slim_records
from cpviz.weather import Weather

_CLEAR_STRIDE, _COSTLY_STRIDE = 5, 11
"""Which probe pixels are kept. These strides leave an even lattice."""
_NEIGHBOURS = 3
_WORST_FRAMES = 9


def ship_prepared(experiments: Sequence[Experiment], progress: Progress) -> Path:
    if not (data := experiments[0].data).generated:
        raise CpvizError("Only the generated scenes ship prepared. Leave out --ship.")
    planned = Preparation.of(experiments, progress=progress).shots
    shots = {replace(scorer, uses_prepared=False): own for scorer, own in planned.items()}
    groups = [*_groups(shots, progress)]
    signatures = {each.fingerprint(): signature_of(each).tobytes() for each in data.entries}
    # All that follows is worked out from the records as they ship.
    prepared.write_prepared(groups, signatures, {}, {})
    maps = {}
    for scorer, shot in _showcase(experiments, shots):
        prediction = scorer.scored(shot).prediction
        if isinstance(prediction, PixelPrediction):
            maps[scorer.prepared_key(shot)] = slim_map(prediction)
    grids = {}
    for each in experiments:
        grid = WeatherGrid(each)
        grid.fill(list(dict.fromkeys((OPENING_ALPHA, *USUAL_ALPHAS))), progress)
        grids[grid_key(grid.variants[Shift.NONE])] = cells_as_json(grid.cells)
    prepared.write_prepared(groups, signatures, maps, grids)
    return prepared.PATH


def _groups(shots: Shots, progress: Progress) -> Iterator[tuple[list[str], bytes]]:
    """What one click needs is read together. A group that ships already is not scored again."""
    groups: dict[tuple[Scorer, Weather | None], list[Shot]] = defaultdict(list)
    for scorer, own in shots.items():
        for shot in own:
            groups[scorer, shot.weather].append(shot)
    keys = {group: [*map(group[0].prepared_key, own)] for group, own in groups.items()}
    kept = {group: prepared.prepared().group_of(own) for group, own in keys.items()}
    stale = {at: [one for one in own if not kept[at, one.weather]] for at, own in shots.items()}
    if failures := Preparation(stale).run(progress):
        raise CpvizError(failures[0])
    for done, (group, own) in enumerate(groups.items(), 1):
        yield keys[group], kept[group] or _slim(group[0], own)
        progress("Packing", done, len(groups))


def _slim(scorer: Scorer, shots: Sequence[Shot]) -> bytes:
    records = []
    for index, content in sorted(scorer.records(shots)):
        assert isinstance(content, bytes)
        records.append(placed(scorer, 1, shots[index], Record.from_bytes(content)))
    costly = shots[0].weather or scorer.identity.mode is not Mode.VANILLA
    return slim_records(Record.join(records), _COSTLY_STRIDE if costly else _CLEAR_STRIDE)


def _showcase(experiments: Sequence[Experiment], shots: Shots) -> Iterator[tuple[Scorer, Shot]]:
    """Boxes ship for every picture, so these are the segmenter's."""
    evaluations, entries = [evaluate(each) for each in experiments], experiments[0].data.entries
    tours = (plan_tour(experiments), plan_tour(experiments[:1]))
    sides = [side.shot for tour in tours for step in tour.steps for side in step.sides]
    everywhere = {entries[OPENING_SCENE], *(shot.entry for shot in sides[:1])}
    near = entries[max(OPENING_SCENE - _NEIGHBOURS, 0) : OPENING_SCENE + _NEIGHBOURS + 1]
    plainly = {*sides, *map(Shot, (entries[0], *near))}
    plainly |= {pick.shot for pick in telling_frames(evaluations, OPENING_ALPHA)}
    for each in evaluations:
        if each.experiment.task is Task.SEGMENTATION:
            hunt = (each.sample.scorers[0], each.experiment.data, None, None, each.calibration)
            [failures] = deque(hunt_failures(*hunt, OPENING_ALPHA), 1)
            plainly |= {Shot(at) for at, _ in failures.ranked(Ranking.SILENT)[:_WORST_FRAMES]}
    for scorer, own in shots.items():
        plain = scorer.identity.mode is Mode.VANILLA
        for shot in own if scorer.task is Task.SEGMENTATION else ():
            if shot.entry in everywhere or (plain and shot in plainly):
                yield scorer, shot
