"""Having the prepared scenes' results at hand before a click asks for them."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from cpviz.core.choices import Mode
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.running import evaluate
from cpviz.evaluation.sample import Sample
from cpviz.evaluation.setting import Setting
from cpviz.render.layers import ALPHAS
from cpviz.scoring.scorer import Shot
from cpviz.weather import KINDS, SEVERITIES, Weather

DEFAULT_SEVERITY = 3
_EVALUATIONS_KEPT = 30
"""Each holds some 5 MB."""


@functools.lru_cache(maxsize=256)
def is_prepared(experiment: Experiment) -> bool:
    """Whether all its records ship with cpviz."""
    if not experiment.data.costly_frames or experiment.test_data:
        return False
    sample = Sample.of(experiment)
    shots = (Shot(sample.entries[frame], weather) for frame, weather in sample.shots(experiment))
    return all(map(sample.scorers[0].is_prepared, shots))


@functools.lru_cache(maxsize=_EVALUATIONS_KEPT)
def prepared_evaluation(experiment: Experiment) -> Evaluation:
    return worked_out(evaluate(experiment))


def worked_out(evaluation: Evaluation) -> Evaluation:
    """In the background, as a page would wait for it and miss its errors."""
    _ = evaluation.calibration, evaluation.has_results and evaluation.results(ALPHAS)
    return evaluation


def one_click_from(setting: Setting) -> Iterator[Setting]:
    """The likeliest first."""
    now = setting.weather
    severity = now.severity if now else DEFAULT_SEVERITY
    near = (each for each in SEVERITIES if abs(each - severity) == 1)
    weathers: list[Weather | None] = [Weather(now.kind, each) for each in near] if now else []
    weathers += [None, *(Weather(kind, severity) for kind in KINDS)]
    yield from (replace(setting, weather=each) for each in weathers if each != now)
    yield from (replace(setting, mode=each) for each in Mode if each is not setting.mode)
