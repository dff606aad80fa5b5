"""Writing the prepared generated scenes: every record, and the pictures that a demo opens with."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cpviz.analysis.failures import Ranking, hunt_failures, placed
from cpviz.analysis.preparing import Preparation, Shots
from cpviz.analysis.tour import plan_tour
from cpviz.core.choices import Mode, Task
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

_CLEAR_STRIDE, _COSTLY_STRIDE = 3, 11
"""Which probe pixels are kept. These strides leave an even lattice."""
_NEIGHBOURS = 3
_WORST_FRAMES = 9


def ship_prepared(experiments: Sequence[Experiment], progress: Progress) -> Path:
    if not (data := experiments[0].data).generated:
        raise CpvizError("Only the generated scenes ship prepared. Leave out --ship.")
    planned = Preparation.of(experiments, progress=progress).shots
    shots = {replace(scorer, uses_prepared=False): own for scorer, own in planned.items()}
    if failures := Preparation(shots).run(progress):
        raise CpvizError(failures[0])
    groups = [*_groups(shots, progress)]
    signatures = {each.fingerprint(): signature_of(each).tobytes() for each in data.entries}
    # The Tour and the report pick their frames from the records as they ship.
    prepared.write_prepared(groups, {}, signatures)
    maps = {}
    for scorer, shot in _showcase(experiments, shots):
        prediction = scorer.scored(shot).prediction
        if isinstance(prediction, PixelPrediction):
            maps[scorer.prepared_key(shot)] = slim_map(prediction)
    prepared.write_prepared(groups, maps, signatures)
    return prepared.PATH


def _groups(shots: Shots, progress: Progress) -> Iterator[tuple[list[str], bytes]]:
    """What one click needs is read together."""
    done, total = 0, sum(map(len, shots.values()))
    for scorer, own in shots.items():
        by_weather = defaultdict(list)
        for index, content in scorer.records(own):
            assert isinstance(content, bytes)
            record = placed(scorer, 1, shot := own[index], Record.from_bytes(content))
            by_weather[shot.weather].append((scorer.prepared_key(shot), record))
            progress("Packing", done := done + 1, total)
        for weather, pairs in by_weather.items():
            keys, records = zip(*pairs, strict=True)
            costly = weather or scorer.identity.mode is not Mode.VANILLA
            stride = _COSTLY_STRIDE if costly else _CLEAR_STRIDE
            yield [*keys], slim_records(Record.join(records), stride)


def _showcase(experiments: Sequence[Experiment], shots: Shots) -> Iterator[tuple[Scorer, Shot]]:
    """Boxes ship for every picture, so these are the segmenter's."""
    evaluations, entries = [evaluate(each) for each in experiments], experiments[0].data.entries
    sides = [side.shot for step in plan_tour(experiments).steps for side in step.sides]
    everywhere = {entries[OPENING_SCENE], *(shot.entry for shot in sides[:1])}
    near = entries[max(OPENING_SCENE - _NEIGHBOURS, 0) : OPENING_SCENE + _NEIGHBOURS + 1]
    plainly = {*sides, *map(Shot, (entries[0], *near))}
    for alpha in (OPENING_ALPHA, 0.1):
        plainly |= {pick.shot for pick in telling_frames(evaluations, alpha)}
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
