"""Which reason is given where several stand in the way of a guarantee."""

import pytest

from cpviz.core.choices import Task
from cpviz.evaluation.references import default_reference
from cpviz.evaluation.verdicts import Ceiling, Situation, Standing
from cpviz.weather import Weather


@pytest.mark.parametrize(
    ("weather", "ceiling", "standing", "words"),
    [
        (None, 0.99, Standing.GUARANTEED, "for new frames"),
        (None, 0.91, Standing.TOO_FEW, "too near the aim"),
        (Weather("fog", 5), 0.91, Standing.NO_GUARANTEE, "At severity 5"),
        (Weather("fog", 5), 0.6, Standing.UNREACHABLE, "covers 60.0%"),
    ],
)
def test_more_frames_are_advised_only_where_they_could_help(weather, ceiling, standing, words):
    situation = Situation(own_frames=True, weather=weather, ceiling=Ceiling(ceiling, ceiling, 90))
    found = default_reference(Task.DETECTION).promise(0.1, situation)
    assert found.standing is standing and words in found.reason


@pytest.mark.parametrize(
    ("ceiling", "standing"),
    [
        (Ceiling(tested=0.94, scored=0.95, frames=92), Standing.GUARANTEED),
        (Ceiling(tested=0.95, scored=0.95, frames=20), Standing.TOO_FEW),
        (Ceiling(tested=1.0, scored=0.91, frames=92), Standing.TOO_FEW),
        (Ceiling(tested=0.89, scored=0.96, frames=92), Standing.UNREACHABLE),
    ],
)
def test_a_ceiling_is_trusted_as_far_as_the_frames_that_measured_it(ceiling, standing):
    found = default_reference(Task.DETECTION).promise(0.1, Situation(True, ceiling=ceiling))
    assert found.standing is standing
